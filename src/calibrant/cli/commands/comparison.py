"""Treatments of model error, or rival simulators, side by side."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import typer

from calibrant.cli.arguments import At, Dataset, Noise, Report, app
from calibrant.cli.output import NOT_CONVERGED, print_predictions, say


@app.command()
def compare(
    study_files: Annotated[
        list[Path],
        typer.Argument(metavar="STUDY...", help="One study, or one for each rival simulator."),
    ],
    kinds: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND,...", help="Such as koh,none. Default: all that apply."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to save. Default: comparison/ beside the study."),
    ] = None,
    report: Report = True,
) -> None:
    """Rank the treatments of model error, or rival simulators."""
    from calibrant.cli.comparison_display import show_comparison
    from calibrant.cli.progress import terminal_progress
    from calibrant.study import Study
    from calibrant.workflow import comparison
    from calibrant.workflow.running import store_beside

    studies = [Study.from_file(file) for file in study_files]
    folder = out or study_files[0].parent / "comparison"
    with terminal_progress() as progress:
        summary = comparison.compare(
            studies if len(studies) > 1 else studies[0],
            kinds=kinds or None,
            out=folder,
            report=report,
            store=out and store_beside(out),
            progress=progress,
        ).summary
    show_comparison(summary, folder)
    if any(row["verdict"] == "unconverged" for row in summary["candidates"].values()):
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def average(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A comparison's folder.")],
    at: At,
    weights: Annotated[
        Literal["stacking", "evidence"], typer.Option(help="How to weigh the candidates.")
    ] = "stacking",
    noise: Noise = True,
    dataset: Dataset = None,
) -> None:
    """Predict from all of a comparison's candidates, as CSV on standard output."""
    from calibrant.workflow.comparison.result import load_comparison

    comparison = load_comparison(folder)
    shares = (f"{name} {share:.1%}" for name, share in comparison.weights(weights).items())
    say(f"Weights by {weights}: {', '.join(shares)}.")
    with redirect_stdout(sys.stderr):
        made = comparison.predictions(at, weights=weights, noise=noise, dataset=dataset)
    print_predictions(made)
