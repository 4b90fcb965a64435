"""Where to embed the model error: candidates ranked by how they predict tests left out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.analysis.comparison.scores import Scores
from calibrant.analysis.validation import left_out, score
from calibrant.errors import InputError, located
from calibrant.model_error.embedded import EmbeddedMethod
from calibrant.progress import SILENT, Progress
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.study import Study
from calibrant.workflow.comparison.pipeline import shared_runs, under
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.setup import Setup

LEAST_TESTS = 3
RHAT = 1.05  # a ranking needs less of the chains than a published posterior does


class Trial(NamedTuple):
    names: tuple[str, ...]
    scores: Scores
    converged: bool


def rank_embeddings(
    study: Study, *, store: StoreFolder = None, progress: Progress = SILENT
) -> list[dict[str, Any]]:
    """One row for each candidate, best first. All are fitted to the same simulator runs.

    Each parameter is tried alone. Then the best are joined, for as long as that clearly pays.
    """
    method = study.method if isinstance(study.method, EmbeddedMethod) else EmbeddedMethod()
    if len(study.training) < LEAST_TESTS:
        with located(study.file):
            problem = f"Leaving each test out needs at least {LEAST_TESTS} tests."
            raise InputError(problem, "Add tests, or hold out fewer.", place="data")
    with shared_runs({"embedded": _variant(study, method)}, store, progress) as setup:
        trials = [_trial(setup, method, (name,)) for name in method.embedded_in(study.parameters)]
        best, *others = sorted(trials, key=_merit, reverse=True)
        for other in others:
            try:
                joined = _trial(setup, method, best.names + other.names)
            except InputError:  # too large a quadrature
                break
            trials.append(joined)
            gain = best.scores.behind(joined.scores)
            if not joined.converged or gain.value <= gain.error:
                break
            best = joined
    trials.sort(key=_merit, reverse=True)
    return [_row(trial, trials[0]) for trial in trials]


def _variant(study: Study, method: EmbeddedMethod, **keys: Any) -> Study:
    return study.changed(model_error=method.model_dump(exclude_none=True) | keys)


def _trial(setup: Setup, method: EmbeddedMethod, names: tuple[str, ...]) -> Trial:
    study = _variant(setup.study, method, parameters=names)
    quiet = replace(under(setup, study), progress=SILENT)
    setup.progress.start(f"Embedding in {', '.join(names)}")
    treatment = quiet.treatment()
    ess, most = min(study.settings.sampler.ess, 1000), study.settings.sampler.max_draws
    goal = Goal(ess, len(study.parameters), treatment.values, RHAT, most)
    posterior = sample(treatment.target(), goal, study.rng("sampler"), start=treatment.hints)
    data = treatment.problem.data
    forecasts = left_out(treatment, posterior, study.rng("validation"), SILENT)
    scored = score(data, forecasts, nominal=np.full(len(data.values), np.nan))
    return Trial(names, Scores.of(scored), bool(posterior.converged))


def _merit(trial: Trial) -> tuple[bool, float]:
    """Chains that have not converged cannot win."""
    return trial.converged, trial.scores.total.value


def _row(trial: Trial, best: Trial) -> dict[str, Any]:
    total, gap = trial.scores.total, trial.scores.behind(best.scores)
    return {
        "parameters": " ".join(trial.names),
        "score": total.value,
        "score_se": total.error,
        "behind": gap.value,
        "behind_se": gap.error,
        "coverage": trial.scores.coverage,
        "converged": trial.converged,
    }
