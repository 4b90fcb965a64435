"""A first study file."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.arguments import app
from calibrant.cli.output import say
from calibrant.errors import InputError


@app.command()
def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of measurements.")],
    function: Annotated[
        str | None, typer.Option(metavar="FILE:NAME", help="The simulator, as model.py:name.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: study.toml beside the data.")
    ] = None,
) -> None:
    """Draft a study from a data file."""
    from calibrant.study.draft import draft_study

    file = out or data.with_name("study.toml")
    text = draft_study(data, function, file.parent, sheet)
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Name another file with --out.", file) from None
    say(f"Wrote {file}. Check its lines marked EDIT, then: calibrant check {file}")
