"""How the answer moves with the split of the tests."""

from typing import Annotated

import typer

from calibrant.cli.arguments import Out, StudyFile, app
from calibrant.cli.output import print_rows


@app.command()
def sensitivity(
    study_file: StudyFile,
    share: Annotated[
        list[float] | None,
        typer.Option(help="A share to try; repeat for more. Default: 0.15, 0.35 and 0.5."),
    ] = None,
    out: Out = None,
) -> None:
    """Redo a modular study at other calibration shares, as CSV."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.study import Study
    from calibrant.workflow.running import store_beside
    from calibrant.workflow.sensitivity import SHARES, share_sensitivity

    study, store = Study.from_file(study_file), out and store_beside(out)
    with terminal_progress() as progress:
        rows = share_sensitivity(study, share or SHARES, store=store, progress=progress)
    print_rows(rows)
