"""Before a study is run: what it will cost, and which runs to make elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.arguments import Dataset, Out, StudyFile, app, results_folder
from calibrant.cli.output import print_columns
from calibrant.errors import InputError


@app.command()
def check(study_file: StudyFile, out: Out = None) -> None:
    """Read everything, make one nominal run and estimate the cost."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.results.files import possible_files
    from calibrant.results.folder import check_replaceable
    from calibrant.study import Study
    from calibrant.workflow import cost
    from calibrant.workflow.running import store_beside

    study, folder = Study.from_file(study_file), results_folder(study_file, out)
    study.check_destination(folder)
    check_replaceable(folder, possible_files(study))
    with terminal_progress() as progress:
        cost.check(study, store_beside(folder), progress)
        progress.say("The study is ready to run.")


@app.command()
def simulate(
    study_file: StudyFile,
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="A parameter. Default: its nominal value."
        ),
    ] = None,
    at: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of inputs. Default: the tests.")
    ] = None,
    dataset: Dataset = None,
    out: Out = None,
) -> None:
    """Run the simulator at given parameters, as CSV on standard output."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.study import Study
    from calibrant.workflow.running import store_beside
    from calibrant.workflow.simulation import simulated

    parameters = dict(map(_assignment, values or ()))
    study, store = Study.from_file(study_file), store_beside(results_folder(study_file, out))
    with terminal_progress() as progress:
        columns = simulated(study, study.source(dataset), parameters, at, store, progress)
    print_columns(columns)


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        remedy = "Give a name and a number, as in --set drag=1.5."
        raise InputError(f"Found {text!r}.", remedy, place="--set") from None


@app.command()
def design(
    study_file: StudyFile,
    count: Annotated[
        int | None, typer.Option("-n", metavar="N", help="How many runs. Default: emulator.runs.")
    ] = None,
    dataset: Dataset = None,
    out: Out = None,
) -> None:
    """List runs to make elsewhere, as CSV on standard output."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.study import Study
    from calibrant.workflow import listing
    from calibrant.workflow.running import store_beside

    study, store = Study.from_file(study_file), store_beside(results_folder(study_file, out))
    with terminal_progress() as progress:
        columns = listing.design(study, count, dataset=dataset, store=store, progress=progress)
    print_columns(columns)
