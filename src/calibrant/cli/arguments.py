"""The application, and the arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Calibrate a simulator against experiments when the simulator is wrong.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's .toml file.")]
Results = Annotated[Path, typer.Argument(metavar="DIR", help="A folder of results.")]
At = Annotated[Path, typer.Option(metavar="FILE", help="A table of inputs.")]
Dataset = Annotated[str | None, typer.Option(help="Which, if the study has several.")]
Noise = Annotated[bool, typer.Option(help="Predict a new measurement, or else the true value.")]
Report = Annotated[bool, typer.Option(help="Write report.html too.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The results folder. Default: results/ beside the study."),
]


def results_folder(study_file: Path, out: Path | None) -> Path:
    return out or study_file.parent / "results"
