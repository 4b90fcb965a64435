"""From a study to results, and from results to predictions."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.arguments import Out, Report, Results, StudyFile, app

NOT_CONVERGED = 3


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
    folder = out or study_file.parent / "results"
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
    at: Annotated[Path, typer.Option(metavar="FILE", help="A table of inputs.")],
    noise: Annotated[
        bool, typer.Option(help="Predict a new measurement, or else the true value.")
    ] = True,
    at_map: Annotated[bool, typer.Option("--map", help="At the joint maximum alone.")] = False,
    dataset: Annotated[str | None, typer.Option(help="Which, if the study has several.")] = None,
) -> None:
    """Predict at new inputs, as CSV on standard output."""
    from contextlib import redirect_stdout

    from calibrant.formats.csv_writer import write_csv
    from calibrant.results import load

    with redirect_stdout(sys.stderr):  # whatever the simulator prints is not part of the table
        made = load(folder).predictions(at, noise=noise, at_map=at_map, dataset=dataset)
    write_csv(sys.stdout, made.columns)
    sys.stderr.writelines(f"{finding.code}: {finding.message}\n" for finding in made.findings)


@app.command()
def allocate(study_file: StudyFile) -> None:
    """Split the tests by Wu's method, as CSV on standard output."""
    from calibrant.formats.csv_writer import write_csv
    from calibrant.study import Study
    from calibrant.study.allocation import allocation_table

    columns, notes = allocation_table(Study.from_file(study_file))
    sys.stderr.writelines(f"{note}\n" for note in notes)
    write_csv(sys.stdout, columns)


@app.command()
def example(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as cooling.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")],
) -> None:
    """Write a working example."""
    from calibrant.examples import write_example

    write_example(name, folder)
    sys.stderr.write(f"Next: calibrant run {folder / 'study.toml'}\n")
