"""What commands write: tables on standard output, and words on standard error."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from calibrant.results import Result
    from calibrant.results.prediction import Predictions

NOT_CONVERGED = 3


def say(*lines: str) -> None:
    sys.stderr.writelines(f"{line}\n" for line in lines)


def print_columns(columns: Mapping[str, Any]) -> None:
    from calibrant.formats.csv_writer import write_csv

    write_csv(sys.stdout, columns)


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    print_columns({column: [row[column] for row in rows] for column in rows[0]})


def print_predictions(made: Predictions) -> None:
    print_columns(made.columns)
    say(*(f"{finding.code}: {finding.message}" for finding in made.findings))


def exit_if_unconverged(result: Result) -> None:
    """The last step of a command that draws on a saved posterior."""
    if not result.summary["converged"]:
        say("The calibration did NOT converge, so do not rely on this. See its findings.")
        raise typer.Exit(NOT_CONVERGED)
