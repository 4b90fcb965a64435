"""From a study to results, and from results to predictions."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.arguments import (
    At,
    Dataset,
    Noise,
    Out,
    Report,
    Results,
    StudyFile,
    app,
    results_folder,
)
from calibrant.cli.output import (
    NOT_CONVERGED,
    exit_if_unconverged,
    print_columns,
    print_predictions,
    say,
)


@app.command()
def run(study_file: StudyFile, out: Out = None, report: Report = True) -> None:
    """Calibrate, validate and save the results."""
    from calibrant.cli.display import show_summary
    from calibrant.cli.progress import terminal_progress
    from calibrant.results.files import possible_files
    from calibrant.results.folder import check_replaceable
    from calibrant.results.report import REPORT
    from calibrant.study import Study
    from calibrant.workflow import calibrate
    from calibrant.workflow.running import store_beside

    study = Study.from_file(study_file)
    folder = results_folder(study_file, out)
    study.check_destination(folder)
    check_replaceable(folder, possible_files(study) + [REPORT] * report)
    with terminal_progress() as progress:
        result = calibrate(study, store=store_beside(folder), progress=progress)
        progress.start("Saving the results")
        result.save(folder, report=report)
    show_summary(result.summary, folder)
    if not result.summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def predict(
    folder: Results,
    at: At,
    noise: Noise = True,
    at_map: Annotated[bool, typer.Option("--map", help="At the joint maximum alone.")] = False,
    dataset: Dataset = None,
) -> None:
    """Predict at new inputs, as CSV on standard output."""
    from calibrant.results import load

    with redirect_stdout(sys.stderr):  # whatever the simulator prints is not part of the table
        result = load(folder)
        made = result.predictions(at, noise=noise, at_map=at_map, dataset=dataset)
    print_predictions(made)
    exit_if_unconverged(result)


@app.command()
def allocate(study_file: StudyFile) -> None:
    """Split the tests by Wu's method, as CSV on standard output."""
    from calibrant.study import Study
    from calibrant.study.allocation import allocation_table

    columns, notes = allocation_table(Study.from_file(study_file))
    say(*notes)
    print_columns(columns)


@app.command()
def example(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as cooling.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
) -> None:
    """Write a working example."""
    from calibrant.examples import write_example

    write_example(name, folder)
    say(f"Next: calibrant run {folder / 'study.toml'}")
