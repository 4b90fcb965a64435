"""Scores on tests that the prediction has not seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from calibrant.analysis.forecast import Forecast
from calibrant.analysis.importance import pareto_smooth
from calibrant.data.campaign import Campaign
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, spaced, thinned
from calibrant.progress import Progress
from calibrant.samplers.fitting import resample
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import Posterior, sample
from calibrant.samplers.search import Region

TRUSTED_SHAPE = 0.7  # of the importance weights' tail; past it, the posterior is sampled again
REFIT = 100  # effective draws

# One row per scored measurement: test, output, measured, mean, sd, q025, q975, nominal, ...
type Scored = dict[str, Any]


def held_out(treatment: Treatment, values: Floats, tests: Problem) -> Iterator[Forecast]:
    """A forecast for each series of `tests`, which the posterior has not seen."""
    values = values[spaced(len(values))]
    mean, model_error, emulator = treatment.predict(values, tests)
    scatter = treatment.scatter(values, tests)
    for name, series in tests.data.series.items():
        cells, noise = tests.data.cells[name], treatment.noise(values, series)
        parts = {"model_error": model_error[:, cells], "rest": emulator[:, cells] + noise**2}
        points = None if scatter is None else scatter[..., cells]
        yield Forecast(series.output, mean[:, cells], parts, points)


def left_out(
    treatment: Treatment, posterior: Posterior, rng: Generator, progress: Progress
) -> Iterator[Forecast]:
    """A forecast for each series of the problem, with each test left out in turn.

    Importance sampling stands in for a new fit, unless the test weighs too much for that.
    """
    data, z = treatment.problem.data, posterior.draws[spaced(len(posterior.draws))]
    errors, variance, log_density = treatment.leave_out(treatment.values(z))
    log_weights, shapes = pareto_smooth(-log_density)
    # For a Gaussian this is the true shape, which the fitted one too often falls short of.
    leverage = errors.var(axis=0) / variance.mean(axis=0)
    progress.start("Leaving each test out", len(data.labels))
    ends = np.cumsum(np.bincount(data.cell_tests, minlength=len(data.labels)))
    for test, own in enumerate(np.split(np.argsort(data.cell_tests, kind="stable"), ends[:-1])):
        picks = resample(np.exp(log_weights[:, test]), len(z), rng)
        own_errors, own_variance = errors, variance
        if max(shapes[test], leverage[own].max(initial=0)) > TRUSTED_SHAPE:
            goal = Goal(REFIT, len(treatment.problem.parameters), rhat=1.1, max_draws=40_000)
            start = Region(z[picks], posterior.proposals)
            again = sample(treatment.without(test).fastest_target, goal, rng, start=start).draws
            again = thinned(again, 2 * REFIT)
            own_errors, own_variance, _ = treatment.leave_out(treatment.values(again))
            picks = np.arange(len(z)) % len(again)
        errors[:, own] = own_errors[:, own][picks]
        variance[:, own] = own_variance[:, own][picks]
        progress.update(test + 1)
    for name, series in data.series.items():
        cells = data.cells[name]
        yield Forecast(
            series.output, series.values - errors[:, cells], {"rest": variance[:, cells]}
        )


def score(data: Campaign, forecasts: Iterator[Forecast], nominal: Floats) -> Scored:
    """`nominal` is the simulator at the nominal values, for every cell, on the modelled scale."""
    labels = np.array(list(map(str, data.labels)))
    parts = [
        {
            "test": labels[data.cell_tests[data.cells[name]]],
            "output": np.full(len(series), name),
            "measured": series.output.natural(series.values),
            "mean": forecast.mean,
            "sd": forecast.sd,
            "q025": forecast.quantile(0.025),
            "q975": forecast.quantile(0.975),
            "probability_below": forecast.probability_below(series.values),
            "crps": forecast.crps(series.values),
            "log_density": forecast.log_density(series.values),
            "nominal": series.output.natural(nominal[data.cells[name]]),
            "q500": forecast.quantile(0.5),
        }
        for (name, series), forecast in zip(data.series.items(), forecasts, strict=True)
    ]
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def coverage(scored: Scored) -> float:
    """The share of the measurements that lie within their 95% interval."""
    measured = scored["measured"]
    return float(np.mean((scored["q025"] <= measured) & (measured <= scored["q975"])))


def summarise_scores(scored: Scored, data: Campaign) -> dict[str, dict[str, float]]:
    summary = {}
    for output in dict.fromkeys(map(str, scored.get("output", ()))):
        own = {name: column[scored["output"] == output] for name, column in scored.items()}
        summary[output] = {
            "rmse": np.sqrt(np.mean((own["mean"] - own["measured"]) ** 2)),
            "rmse_nominal": np.sqrt(np.mean((own["nominal"] - own["measured"]) ** 2)),
            "coverage": coverage(own),
            "crps": np.mean(own["crps"]),
        }
        if data.series[output].output.log:  # in its own unit, the largest values alone would count
            for key, column in {"log_rmse": "q500", "log_rmse_nominal": "nominal"}.items():
                errors = data.series[output].output.modelled(own[column] / own["measured"])
                summary[output][key] = np.sqrt(np.mean(errors**2))
    return summary
