"""Local sensitivity: slopes at one point."""

import numpy as np
from numpy.typing import ArrayLike

from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats
from calibrant.screening.calling import Function, box_of, call
from calibrant.screening.trajectories import per_step


def local(function: Function, bounds: ArrayLike, point: ArrayLike, step: float = 1e-6) -> Floats:
    """Slopes [parameters, ...] at `point`, times each range, from `parameters + 1` calls.

    `step` is a share of the range, and is taken towards its middle.
    """
    low, width = box_of(bounds)
    point = np.asarray(point, dtype=float)
    if point.shape != low.shape or not ((low <= point) & (point - low <= width)).all():
        raise InputError("The point is not within the bounds.", "Give one value per parameter.")
    if not 0 < step <= 0.5:
        raise InputError(f"The step is {step}.", "Give a share of the range, up to 0.5.")
    design = star((point - low) / width, np.full(len(low), step))
    return np.asarray(slopes(design, call(function, low + width * design))[0])


def star(centre: Floats, steps: Floats) -> Floats:
    """One block [1, parameters + 1, parameters] in the unit box: the centre, then each step."""
    return np.vstack([centre, centre + np.diag(np.where(centre < 0.5, steps, -steps))])[None]


def slopes(design: Floats, values: Floats) -> Floats:
    """[blocks, parameters, ...]"""
    return per_step(values[:, 1:] - values[:, :1], (design[:, 1:] - design[:, :1]).sum(axis=2))
