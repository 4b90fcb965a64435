"""From results to the next code, and to the next experiment."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from calibrant.cli.arguments import At, Dataset, Results, app
from calibrant.cli.output import exit_if_unconverged, print_columns, say
from calibrant.errors import InputError, SimulatorError

if TYPE_CHECKING:
    from calibrant.analysis.wilks import Wilks

Seed = Annotated[int | None, typer.Option(help="Default: the study's.")]
Coverage = Annotated[float | None, typer.Option(help="The share to bound. Default: 0.95.")]
Confidence = Annotated[float | None, typer.Option(help="That it is bounded. Default: 0.95.")]
Order = Annotated[int | None, typer.Option(help="Which run from the end is a limit. Default: 1.")]
Side = Annotated[Literal["upper", "lower", "both"] | None, typer.Option(help="Default: upper.")]


@app.command()
def sample(
    folder: Results,
    count: Annotated[int | None, typer.Option("-n", metavar="N", help="How many draws.")] = None,
    design: Annotated[
        Literal["random", "lhs"], typer.Option(help="Independent, or a Latin hypercube.")
    ] = "random",
    wilks: Annotated[bool, typer.Option("--wilks", help="As many as Wilks' limits need.")] = False,
    coverage: Coverage = None,
    confidence: Confidence = None,
    order: Order = None,
    side: Side = None,
    seed: Seed = None,
) -> None:
    """Draw parameters for the next code, as CSV on standard output."""
    from calibrant.results import handover, load

    wilks = wilks or any(each is not None for each in (coverage, confidence, order, side))
    if wilks == (count is not None):
        raise InputError(
            "Say how many draws, in one way.", "Give -n N, or --wilks and its options."
        )
    size = _wilks(coverage, confidence, order, side) if count is None else count
    result = load(folder)
    print_columns(handover.sample(result, size, design=design, seed=seed))
    if not isinstance(size, int):
        say(_statement(size))
    elif size > (stored := len(result.fit.values)):
        say(f"There are {stored:,} posterior draws, so some repeat. Raise `sampler.ess` for more.")
    exit_if_unconverged(result)


@app.command()
def export(
    folder: Results,
    form: Annotated[
        Literal["csv", "json", "dakota"], typer.Option("--format", help="What to write.")
    ] = "csv",
) -> None:
    """Write fitted distributions and their correlations to standard output."""
    from calibrant.results import export, load
    from calibrant.results.handover import distributions

    result = load(folder)
    joint = distributions(result)
    sys.stdout.write(export.export(joint, form))
    say(*joint.warnings)
    exit_if_unconverged(result)


@app.command()
def tolerance(
    folder: Results,
    at: At,
    coverage: Coverage = None,
    confidence: Confidence = None,
    order: Order = None,
    side: Side = None,
    model_error: Annotated[bool, typer.Option(help="Include it, if there is any.")] = True,
    study_file: Annotated[
        Path | None,
        typer.Option("--study", metavar="FILE", help="If emulated. Default: DIR/../study.toml."),
    ] = None,
    dataset: Dataset = None,
    seed: Seed = None,
) -> None:
    """Tolerance limits from real runs at new inputs, as CSV on standard output."""
    from calibrant.cli.progress import terminal_progress
    from calibrant.results import load
    from calibrant.study import Study
    from calibrant.workflow.running import store_beside
    from calibrant.workflow.tolerance import tolerance_limits

    wilks, result = _wilks(coverage, confidence, order, side), load(folder)
    if result.fit.emulations and (usual := folder.resolve().parent / "study.toml").exists():
        study_file = study_file or usual
    with terminal_progress() as progress:
        columns = tolerance_limits(
            result,
            at,
            wilks,
            model_error=model_error,
            study=Study.from_file(study_file) if study_file else None,
            dataset=dataset,
            seed=seed,
            store=store_beside(folder),
            progress=progress,
        )
    print_columns(columns)
    say(_statement(wilks), f"Model error: {'; '.join(dict.fromkeys(columns['model_error']))}.")
    if columns["extrapolated"].any():
        say("Rows marked `extrapolated` lie outside the tested inputs: nothing checks them.")
    if (most := columns["failed"].max()) >= wilks.order:
        raise SimulatorError(
            f"Up to {most} runs failed at one set of inputs, so its limits are infinite.",
            "Make the simulator work there. --order N, chosen beforehand, bears N - 1 failures.",
        )
    exit_if_unconverged(result)


@app.command("next")
def next_experiment(folder: Results, at: At, dataset: Dataset = None) -> None:
    """Rank candidate experiments by expected information, as CSV on standard output."""
    from calibrant.results import load
    from calibrant.results.next_experiment import rank_experiments

    with redirect_stdout(sys.stderr):
        columns = rank_experiments(result := load(folder), at, dataset=dataset)
    print_columns(columns)
    exit_if_unconverged(result)


def _wilks(
    coverage: float | None,
    confidence: float | None,
    order: int | None,
    side: Literal["upper", "lower", "both"] | None,
) -> Wilks:
    from calibrant.analysis.wilks import Wilks

    return Wilks(
        Wilks.coverage if coverage is None else coverage,
        Wilks.confidence if confidence is None else confidence,
        Wilks.order if order is None else order,
        side or Wilks.side,
    )


def _statement(wilks: Wilks) -> str:
    ends = {"upper": "the top", "lower": "the bottom", "both": "each end"}[wilks.side]
    return (
        f"Of {wilks.size:,} real runs, number {wilks.order} from {ends} bounds "
        f"{100 * wilks.coverage:g}% of outcomes with {wilks.confidence_with(wilks.size):.2%} "
        "confidence, for each output and point on its own."
    )
