"""Fits several treatments of model error, or several simulators, to the same measurements."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.errors import CalibrantError
from calibrant.progress import SILENT, Progress
from calibrant.results import Result
from calibrant.study import Study
from calibrant.workflow.calibration import calibrate, infer
from calibrant.workflow.comparison.entries import (
    Entries,
    Studies,
    known_kinds,
    plan_of,
    rivals,
    treatments,
)
from calibrant.workflow.comparison.files import check_folder
from calibrant.workflow.comparison.result import Comparison
from calibrant.workflow.comparison.summary import Outcomes, summarise
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.screening import screened
from calibrant.workflow.setup import Setup, opened
from calibrant.workflow.waves import make_runs

# Adaptive runs must cover every candidate's parameters, so the widest kind places them.
WIDEST_FIRST = ("embedded", "hierarchical", "koh", "none", "modular")


def compare(
    studies: Studies,
    *,
    kinds: str | Iterable[str] | None = None,
    out: str | PathLike[str] | None = None,
    report: bool = True,
    store: StoreFolder = None,
    progress: Progress = SILENT,
) -> Comparison:
    """Of one study, its treatments of model error; of a list or dict of them, their simulators.

    `out` is checked before any run is spent, and the comparison is saved there, with a `report`
    for each candidate.
    """
    wanted, folder = known_kinds(kinds), None if out is None else Path(out)
    entries = treatments(studies, wanted) if isinstance(studies, Study) else rivals(studies, wanted)
    if folder:
        check_folder(folder, entries.studies)
    if isinstance(studies, Study):
        study, ranking = screened(studies, store, progress)
        entries = treatments(study, wanted) if ranking else entries
        outcomes = _fit_treatments(
            entries, {"screening": ranking} if ranking else {}, store, progress
        )
    else:
        outcomes = _fit_rivals(entries, store, progress)
    comparison = Comparison(summarise(outcomes, entries.left_out), outcomes.results)
    if folder:
        comparison.save(folder, report=report)
    return comparison


@contextmanager
def shared_runs(
    studies: Mapping[str, Study], store: StoreFolder, progress: Progress
) -> Iterator[Setup]:
    """Makes the runs for all these treatments of one study, which are given by kind."""
    kinds = sorted(studies, key=WIDEST_FIRST.index)
    for kind in kinds:
        with ExitStack() as stack:
            setup = stack.enter_context(opened(_placing(studies[kind]), store, progress))
            setup.prepare()
            try:
                make_runs(setup)
            except Exception as error:
                # Placing runs takes a fit, and one kind's failure must not sink the others.
                if kind == kinds[-1] or isinstance(error, CalibrantError):
                    raise
                progress.say(f"{kind} could not place the runs. {_describe(error)}")
                continue
            yield setup
            return


def under(setup: Setup, study: Study) -> Setup:
    """The same runs, for another treatment."""
    supplies = [each.under(study) for each in setup.supplies]
    return replace(setup, study=study, plan=plan_of(study), supplies=supplies)


def _placing(study: Study) -> Study:
    """The plainest embedding spreads as widely as any, and is the quickest to fit."""
    if study.method.kind != "embedded":
        return study
    plainest = {"order": 1, "correlated": False}
    return study.changed(model_error=study.method.model_dump(exclude_none=True) | plainest)


def _fit_treatments(
    entries: Entries, fields: Mapping[str, Any], store: StoreFolder, progress: Progress
) -> Outcomes:
    def fit(study: Study) -> Result:
        result = infer(under(setup, study))
        return replace(result, summary=result.summary | dict(fields))

    for kind, reason in entries.left_out.items():
        progress.say(f"Leaving out {kind}. {reason}")
    with shared_runs(entries.studies, store, progress) as setup:
        if "modular" in entries.studies and any(each.runner for each in setup.emulated):
            plan = plan_of(entries.studies["modular"])
            runs = (len(setup.study.training) - len(plan.calibration)) * len(plan.runs_elsewhere)
            progress.say(f"modular needs up to {runs:,} further runs for its discrepancy.")
        results, failures = _fit_each(entries, fit, progress)
        return Outcomes("treatments", results, failures, _total(x.counts for x in setup.supplies))


def _fit_rivals(entries: Entries, store: StoreFolder, progress: Progress) -> Outcomes:
    for study in entries.studies.values():
        with opened(study, store, SILENT) as setup:
            for supply in setup.supplies:
                supply.check()
    fit = partial(calibrate, store=store, progress=progress)
    results, failures = _fit_each(entries, fit, progress)
    runs = _total(each.summary["simulator_runs"] for each in results.values())
    return Outcomes("simulators", results, failures, runs)


def _fit_each(
    entries: Entries, fit: Callable[[Study], Result], progress: Progress
) -> tuple[dict[str, Result], dict[str, str]]:
    """The results, and why the others failed. If all fail, the first error is raised."""
    results, errors = {}, {}
    for number, (name, study) in enumerate(entries.studies.items(), 1):
        progress.say(f"Fitting {name} ({number} of {len(entries.studies)}).")
        try:
            results[name] = _scorable(fit(study))
        except Exception as error:
            errors[name] = error
            progress.say(f"{name} failed. {_describe(error)}")
    if not results:
        raise next(iter(errors.values()))
    return results, {name: _describe(error) for name, error in errors.items()}


def _scorable(result: Result) -> Result:
    if result.scored and (unscored := ~np.isfinite(result.scored["log_density"])).any():
        problem = f"It gives no finite forecast of test {result.scored['test'][unscored][0]}."
        raise CalibrantError(problem, "Check that the simulator runs there.")
    return result


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, CalibrantError) else f"{type(error).__name__}: {error}"


def _total(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    listed = list(counts)
    return {key: sum(each[key] for each in listed) for key in listed[0]}
