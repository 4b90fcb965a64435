"""Where to embed the model error: candidates ranked by how they predict tests left out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calibrant.analysis.validation import left_out
from calibrant.errors import InputError, located
from calibrant.model_error.embedded import EmbeddedMethod
from calibrant.numerics.arrays import Floats
from calibrant.progress import SILENT, Progress
from calibrant.samplers.policy import Goal, sample
from calibrant.study import Study
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.setup import Setup, opened
from calibrant.workflow.waves import make_runs

LEAST_TESTS = 3
RHAT = 1.05  # a ranking needs less of the chains than a published posterior does


class Trial(NamedTuple):
    names: tuple[str, ...]
    scores: Floats  # for each test, the log density of its measurements when it is left out
    coverage: float
    converged: bool

    @property
    def score(self) -> float:
        return float(self.scores.sum())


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
    # Adaptive runs must cover the spread of every candidate, and this is the cheapest way.
    broad = _variant(study, method, order=1, correlated=False)
    with opened(broad, store, progress) as setup:
        setup.prepare()
        make_runs(setup)
        trials = [_trial(setup, method, (name,)) for name in method.embedded_in(study.parameters)]
        best, *others = sorted(trials, key=lambda trial: -trial.score)
        for other in others:
            try:
                joined = _trial(setup, method, best.names + other.names)
            except InputError:  # too large a quadrature
                break
            trials.append(joined)
            if joined.score - best.score <= _standard_error(joined.scores - best.scores):
                break
            best = joined
    trials.sort(key=lambda trial: -trial.score)
    return [
        {
            "parameters": " ".join(trial.names),
            "score": trial.score,
            "score_se": _standard_error(trial.scores),
            "behind": trials[0].score - trial.score,
            "behind_se": _standard_error(trials[0].scores - trial.scores),
            "coverage": trial.coverage,
            "converged": trial.converged,
        }
        for trial in trials
    ]


def _variant(study: Study, method: EmbeddedMethod, **keys: Any) -> Study:
    return study.changed(model_error=method.model_dump(exclude_none=True) | keys)


def _trial(setup: Setup, method: EmbeddedMethod, names: tuple[str, ...]) -> Trial:
    study = _variant(setup.study, method, parameters=names)
    plan = study.method.plan(study.parameters, study.data.only(study.training))
    setup.progress.start(f"Embedding in {', '.join(names)}")
    treatment = replace(setup, study=study, plan=plan, progress=SILENT).treatment()
    ess, most = min(study.settings.sampler.ess, 1000), study.settings.sampler.max_draws
    goal = Goal(ess, len(study.parameters), treatment.values, RHAT, most)
    posterior = sample(treatment.target(), goal, study.rng("sampler"), start=treatment.hint)
    data, densities, shares = treatment.problem.data, [], []
    forecasts = left_out(treatment, posterior, study.rng("validation"), SILENT)
    for series, forecast in zip(data.series.values(), forecasts, strict=True):
        densities.append(forecast.log_density(series.values))
        shares.append(forecast.probability_below(series.values))
    scores = np.bincount(data.cell_tests, np.concatenate(densities)).astype(float)
    coverage = np.mean(np.abs(np.concatenate(shares) - 0.5) <= 0.475)
    return Trial(names, scores, float(coverage), bool(posterior.converged))


def _standard_error(scores: Floats) -> float:
    """Of their sum."""
    return float(np.sqrt(len(scores)) * scores.std(ddof=1))
