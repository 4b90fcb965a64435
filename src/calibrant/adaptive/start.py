"""Where a search for the posterior should start, when the simulator is emulated.

Away from its runs an emulator's error bars excuse any misfit. The likelihood is then a plateau
with one narrow peak, which a search from the priors can miss. But each peak has runs on it.
"""

from collections.abc import Sequence

import numpy as np

from calibrant.model_error.problem import Problem
from calibrant.numerics.arrays import Floats
from calibrant.predictor import Spread
from calibrant.runs import Run

MOST_TRIED = 200  # of each data set's runs, the latest
FEWEST_TRIED, MOST_PREDICTED = 8, 200_000  # the second over all the runs and cells
MOST_STARTS = 6
VALLEY = 6.0  # the rise in misfit, midway between two runs, that puts them on separate peaks


def best_starts(problem: Problem, designs: Sequence[Sequence[Run]]) -> Floats:
    """[starts, the sampler's coordinates]: the best run, or the nominal values if they fit better.

    Any others are good runs on other peaks.
    """
    parameters = problem.parameters
    best, others = parameters.nominal, list[Floats]()
    count = np.clip(MOST_PREDICTED // len(problem.data.values), FEWEST_TRIED, MOST_TRIED)
    for runs in designs:
        named = parameters.named(best)
        rows = [{**named, **run.parameters} for run in runs[-count:]]
        theta = np.array([best, *([row[name] for name in parameters.names] for row in rows)])
        best, *apart = _one_per_peak(problem, theta)
        others += apart
    return np.clip(parameters.to_normal(np.array([best, *others])), -5, 5)


def _one_per_peak(problem: Problem, theta: Floats) -> list[Floats]:
    """Among the better half of these vectors, the best first."""
    parameters, misfit, found = problem.parameters, misfits(problem, theta), list[Floats]()
    left = misfit.argsort(kind="stable")[: len(theta) // 2 + 1]
    while len(left) and len(found) < MOST_STARTS:
        found.append(theta[left[0]])
        unit = parameters.to_unit(theta[left])
        midway = parameters.from_unit((unit + unit[0]) / 2)
        left = left[1:][misfits(problem, midway)[1:] > misfit[left[1:]] + VALLEY]
    return found


def misfits(problem: Problem, theta: Floats, spread: Spread = "variance") -> Floats:
    """How badly each vector fits, whatever the noise. The emulator's `spread` counts as misfit."""
    data, (mean, variance) = problem.data, problem.marginals(theta, spread)
    squares, total = (data.values - mean) ** 2 + variance, np.zeros(len(theta))
    for name, series in data.series.items():
        noise = np.nan_to_num(series.noise) ** 2 + (1e-3 * series.scale) ** 2
        total += len(series) * np.log1p(np.mean(squares[:, data.cells[name]] / noise, axis=1))
    return np.where(np.isnan(total), np.inf, total)
