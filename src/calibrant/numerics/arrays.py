"""Array types, and the switch that lets one piece of code run on NumPy and on JAX."""

from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
# A NumPy array, or a JAX array while a gradient is traced. Never assign into one.
type Array = Any
_PLAIN = np.ndarray, np.generic, float, int, type(None)


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else `numpy`."""
    for array in arrays:
        if not isinstance(array, _PLAIN):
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


def end_to_end(lengths: Iterable[int]) -> tuple[slice, ...]:
    """Adjacent slices of these lengths."""
    return tuple(starmap(slice, pairwise(accumulate(lengths, initial=0))))


def spaced(count: int, most: int = 1000) -> slice:
    """At most so many of `count`, from end to end. The default is enough draws to predict with."""
    return slice(None, None, -(-count // most))


def thinned(draws: Floats, most: int) -> Floats:
    return draws[spaced(len(draws), most)]


def scattered(count: int) -> Indices:
    """All positions, in an order of which any stretch is evenly spread."""
    return np.argsort(np.arange(count) * 0.6180339887498949 % 1, kind="stable")


def chunks(count: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, count, size)]


def in_chunks[T](function: Callable[[Array], T], batch: Array, size: int) -> T:
    """`function(batch)` a few rows at a time. It returns an array or nested tuples of them."""
    if len(batch) <= max(size, 1):
        return function(batch)
    whole: T = joined([function(batch[part]) for part in chunks(len(batch), size)])
    return whole


def joined(parts: list[Any]) -> Any:
    """Batches end to end. Each is an array or nested tuples of them."""
    first = parts[0]
    if first is None:
        return None
    if not isinstance(first, tuple):
        return namespace(first).concatenate(parts)
    fields = [joined(list(field)) for field in zip(*parts, strict=True)]
    return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)
