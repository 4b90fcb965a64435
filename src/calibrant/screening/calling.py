"""Calls a user's function of plain arrays on a design."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats

# From points [count, parameters] to [count] or [count, outputs], not finite where it fails.
type Function = Callable[[Floats], ArrayLike]


def box_of(bounds: ArrayLike) -> tuple[Floats, Floats]:
    """The low corner and the widths."""
    remedy = "Give a [low, high] per parameter."
    try:
        box = np.asarray(bounds, dtype=float)
    except TypeError, ValueError:
        raise InputError("The bounds are not pairs of numbers.", remedy) from None
    if box.shape[1:] != (2,) or not box.size or not np.isfinite(box).all():
        raise InputError("The bounds are not finite pairs.", remedy)
    if (empty := box[:, 0] >= box[:, 1]).any():
        raise InputError(f"Parameter {empty.argmax()} has no range.", "Put low below high.")
    return box[:, 0], box[:, 1] - box[:, 0]


def require_two(count: int, noun: str) -> None:
    if not isinstance(count, Integral):
        raise InputError(f"The number of {noun} is {count!r}.", "Give an integer.")
    if count < 2:
        raise InputError(f"An interval needs two or more {noun}, not {count}.", "Ask for more.")


def call(function: Function, design: Floats) -> Floats:
    """From [blocks, points, parameters] to [blocks, points, ...], with NaN for a failure."""
    points = design.reshape(-1, design.shape[-1])
    values = np.asarray(function(points.copy()), dtype=float)
    if values.shape[:1] != (len(points),):
        raise InputError(
            f"The function returned the shape {values.shape} for {len(points)} points.",
            "It takes [points, parameters], and must return [points] or [points, outputs].",
        )
    values = np.where(np.isfinite(values), values, np.nan)
    return values.reshape(*design.shape[:2], *values.shape[1:])
