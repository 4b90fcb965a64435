"""Which parameters are worth calibrating."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from calibrant.cli.arguments import StudyFile, app
from calibrant.cli.output import print_rows


@app.command()
def screen(
    study_file: StudyFile,
    method: Annotated[
        Literal["local", "morris", "sobol"] | None,
        typer.Option(help="Default: sobol if runs are quick, else morris."),
    ] = None,
    runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most runs to make.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Share stored runs with `run --out DIR`."),
    ] = None,
) -> None:
    """Rank the parameters and say which to keep, as CSV on standard output."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.study import Study
    from calibrant.workflow import screening
    from calibrant.workflow.running import store_beside

    study, store = Study.from_file(study_file), out and store_beside(out)
    with terminal_progress() as progress:
        rows = screening.screen(study, method=method, runs=runs, store=store, progress=progress)
    print_rows(rows)
