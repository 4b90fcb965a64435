"""Where a search for the posterior should start, when the simulator is emulated.

Away from its runs an emulator's error bars excuse any misfit. The likelihood is then a plateau
with one narrow peak, which a search from the priors can miss. But the peak has runs on it.
"""

from collections.abc import Sequence

import numpy as np

from calibrant.model_error.problem import Problem
from calibrant.numerics.arrays import Floats
from calibrant.predictor import Spread
from calibrant.runs import Run

MOST_TRIED = 200  # of each data set's runs, the latest
FEWEST_TRIED, MOST_PREDICTED = 8, 200_000  # the second over all the runs and cells


def best_start(problem: Problem, designs: Sequence[Sequence[Run]]) -> Floats:
    """In the sampler's coordinates: the nominal values, or those of a run if they fit better."""
    parameters = problem.parameters
    best = parameters.nominal
    count = np.clip(MOST_PREDICTED // len(problem.data.values), FEWEST_TRIED, MOST_TRIED)
    for runs in designs:
        named = parameters.named(best)
        rows = [{**named, **run.parameters} for run in runs[-count:]]
        theta = np.array([best, *([row[name] for name in parameters.names] for row in rows)])
        best = theta[misfits(problem, theta).argmin()]
    return np.clip(parameters.to_normal(best), -5, 5)


def misfits(problem: Problem, theta: Floats, spread: Spread = "variance") -> Floats:
    """How badly each vector fits, whatever the noise. The emulator's `spread` counts as misfit."""
    data, (mean, variance) = problem.data, problem.marginals(theta, spread)
    squares, total = (data.values - mean) ** 2 + variance, np.zeros(len(theta))
    for name, series in data.series.items():
        noise = np.nan_to_num(series.noise) ** 2 + (1e-3 * series.scale) ** 2
        total += len(series) * np.log1p(np.mean(squares[:, data.cells[name]] / noise, axis=1))
    return np.where(np.isnan(total), np.inf, total)
