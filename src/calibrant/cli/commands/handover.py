"""From results to the next code, and to the next experiment."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from calibrant.cli.arguments import Results, app
from calibrant.cli.commands.calibration import NOT_CONVERGED
from calibrant.errors import InputError, SimulatorError

if TYPE_CHECKING:
    from calibrant.analysis.wilks import Wilks
    from calibrant.results import Result

At = Annotated[Path, typer.Option(metavar="FILE", help="A table of inputs.")]
Dataset = Annotated[str | None, typer.Option(help="Which, if the study has several.")]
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
    from calibrant.formats.csv_writer import write_csv
    from calibrant.results import handover, load

    wilks = wilks or any(each is not None for each in (coverage, confidence, order, side))
    if wilks == (count is not None):
        raise InputError(
            "Say how many draws, in one way.", "Give -n N, or --wilks and its options."
        )
    size = _wilks(coverage, confidence, order, side) if count is None else count
    result = load(folder)
    write_csv(sys.stdout, handover.sample(result, size, design=design, seed=seed))
    if not isinstance(size, int):
        _say(_statement(size))
    elif size > (stored := len(result.fit.values)):
        _say(f"There are {stored:,} posterior draws, so some repeat. Raise `sampler.ess` for more.")
    _finish(result)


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
    _say(*joint.warnings)
    _finish(result)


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
    from calibrant.formats.csv_writer import write_csv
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
    write_csv(sys.stdout, columns)
    _say(_statement(wilks), f"Model error: {'; '.join(dict.fromkeys(columns['model_error']))}.")
    if columns["extrapolated"].any():
        _say("Rows marked `extrapolated` lie outside the tested inputs: nothing checks them.")
    if (most := columns["failed"].max()) >= wilks.order:
        raise SimulatorError(
            f"Up to {most} runs failed at one set of inputs, so its limits are infinite.",
            "Make the simulator work there. --order N, chosen beforehand, bears N - 1 failures.",
        )
    _finish(result)


@app.command("next")
def next_experiment(folder: Results, at: At, dataset: Dataset = None) -> None:
    """Rank candidate experiments by expected information, as CSV on standard output."""
    from contextlib import redirect_stdout

    from calibrant.formats.csv_writer import write_csv
    from calibrant.results import load
    from calibrant.results.next_experiment import rank_experiments

    with redirect_stdout(sys.stderr):
        columns = rank_experiments(result := load(folder), at, dataset=dataset)
    write_csv(sys.stdout, columns)
    _finish(result)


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


def _say(*lines: str) -> None:
    sys.stderr.writelines(f"{line}\n" for line in lines)


def _finish(result: Result) -> None:
    if not result.summary["converged"]:
        _say("The calibration did NOT converge, so do not rely on this. See its findings.")
        raise typer.Exit(NOT_CONVERGED)
