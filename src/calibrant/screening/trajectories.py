"""Morris's method: walk through the box, and move one parameter at each step."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from calibrant.numerics.arrays import Floats
from calibrant.screening.calling import Function, box_of, call, require_two
from calibrant.screening.estimates import Estimate, deviation, mean, positive_mean


class Morris(NamedTuple):
    """Arrays of [parameters, ...]. An elementary effect is a slope times the parameter's range."""

    mu: Estimate  # the mean effect
    mu_star: Estimate  # its mean size
    sigma: Floats  # its standard deviation: curvature and interactions

    @classmethod
    def of(cls, effects: Floats) -> Morris:
        return cls(mean(effects), positive_mean(np.abs(effects)), deviation(effects))


def morris(
    function: Function, bounds: ArrayLike, trajectories: int = 20, rng: Generator | int = 0
) -> Morris:
    """From `trajectories * (parameters + 1)` calls."""
    low, width = box_of(bounds)
    require_two(trajectories, "trajectories")
    design = walks(trajectories, len(low), np.random.default_rng(rng))
    return Morris.of(elementary_effects(design, call(function, low + width * design)))


def walks(count: int, parameters: int, rng: Generator) -> Floats:
    """[count, parameters + 1, parameters] in the unit box. A larger count only adds walks.

    Each step is half the box. Starts lie on no grid, so the ends of a range are reached too.
    """
    start, turn = rng.random((count, 2, 1, parameters)).swapaxes(0, 1)
    moved = turn.argsort(axis=-1) < np.arange(parameters + 1)[:, None]
    return np.asarray(np.where(moved, (start + 0.5) % 1, start))


def elementary_effects(design: Floats, values: Floats) -> Floats:
    """[walks, parameters, ...]. A failed point costs only the two steps that touch it."""
    steps = np.diff(design, axis=1)
    turn = np.abs(steps).argmax(axis=1)
    changes = np.diff(values, axis=1)[np.arange(len(design))[:, None], turn]
    return per_step(changes, steps.sum(axis=1))


def per_step(changes: Floats, steps: Floats) -> Floats:
    return np.asarray((changes.T / steps.T).T)
