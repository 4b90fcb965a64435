"""Ties go to the earlier test, so that round-off, and with it the choice of unit, never decides."""

import numpy as np

from calibrant.numerics.arrays import Floats, Indices

# Quantities of order one that differ by less than this are equal.
TOLERANCE = 1e-8


def first_least(values: Floats) -> Indices:
    """The first place along the last axis that holds the least value."""
    least = values.min(axis=-1, keepdims=True)
    return np.asarray(np.argmax(values <= least + TOLERANCE * (1 + np.abs(least)), axis=-1))


def first_greatest(values: Floats) -> int:
    """The first place in a vector that holds the greatest value."""
    return int(first_least(-values))
