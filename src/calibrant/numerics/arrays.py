"""Array types, and the switch that lets one piece of code run on NumPy and on JAX."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
# A NumPy array, or a JAX array while a gradient is traced. Never assign into one.
type Array = Any


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else `numpy`."""
    for array in arrays:
        if not isinstance(array, np.ndarray | np.generic | float | int | None):
            return array.__array_namespace__()
    return np


def special(array: Array) -> Any:
    """The special functions that suit the array."""
    return import_module("scipy.special" if namespace(array) is np else "jax.scipy.special")


def log_sum_exp(values: Array, axis: int = -1) -> Array:
    """Like SciPy's, whose argument checks cost more than our small sums."""
    xp = namespace(values)
    top = xp.max(values, axis=axis, keepdims=True)
    top = xp.where(xp.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return xp.log(xp.sum(xp.exp(values - top), axis=axis)) + xp.squeeze(top, axis)
