"""A quick estimate of the parameters, at which to take slopes and to fix an approximation."""

import numpy as np
from numpy.random import Generator

from calibrant.model_error.problem import Problem
from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import Misfit, combine, independent
from calibrant.samplers.search import highest_peak
from calibrant.target import Target


def least_squares(problem: Problem, rng: Generator) -> Floats:
    """In the sampler's coordinates. Each output's noise is raised to its own misfit."""
    data, parameters = problem.data, problem.parameters

    def misfit(z: Floats) -> Misfit:
        residuals = data.values - problem.marginals(parameters.from_normal(z), "none")[0]
        parts = []
        for name, series in data.series.items():
            own, noise = residuals[:, data.cells[name]], np.nan_to_num(series.noise) ** 2
            excess = np.mean(own**2 - noise, axis=1, keepdims=True)
            parts.append(independent(own, noise + np.maximum(excess, (1e-3 * series.scale) ** 2)))
        return combine(parts)

    target = Target.whole(len(parameters), misfit, problem.linear_batch_limit)
    with np.errstate(all="ignore"):
        return highest_peak(target, rng, problem.start)
