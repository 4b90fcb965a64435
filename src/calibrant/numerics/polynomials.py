"""Orthonormal polynomials and their products. JAX can trace every function of `x`."""

from itertools import combinations_with_replacement
from math import sqrt
from typing import Literal

import numpy as np

from calibrant.numerics.arrays import Array, Indices, namespace

# Legendre: uniform on [-1, 1]. Hermite: standard normal.
type Family = Literal["legendre", "hermite"]


def recurrence(family: Family, degree: int) -> float:
    """b(n) in `x p(n) = b(n + 1) p(n + 1) + b(n) p(n - 1)`: the Jacobi matrix's off-diagonal."""
    return sqrt(degree) if family == "hermite" else degree / sqrt(abs(4 * degree**2 - 1))


def orthonormal(family: Family, x: Array, order: int) -> Array:
    """The polynomials of degree 0 to `order` at x, along a new last axis."""
    xp = namespace(x)
    values = [xp.zeros_like(x), xp.ones_like(x)]
    for degree in range(order):
        above = x * values[-1] - recurrence(family, degree) * values[-2]
        values.append(above / recurrence(family, degree + 1))
    return xp.stack(values[1:], axis=-1)


def total_order(dimensions: int, order: int) -> Indices:
    """Every multi-index [terms, dimensions] whose sum is at most `order`, by rising sum.

    The constant comes first, then the linear terms in the order of the axes.
    """
    rows = [
        np.bincount(np.array(axes, dtype=np.intp), minlength=dimensions)
        for degree in range(order + 1)
        for axes in combinations_with_replacement(range(dimensions), degree)
    ]
    return np.array(rows, dtype=np.intp)


def basis(family: Family, x: Array, indices: Indices) -> Array:
    """The product polynomials [..., terms] at x [..., dimensions]."""
    xp = namespace(x)
    values = xp.ones((*x.shape[:-1], len(indices)))
    if not indices.any():
        return values
    order = int(indices.max())
    table = orthonormal(family, x, order).reshape(*x.shape[:-1], x.shape[-1] * (order + 1))
    # A term has few factors other than one, however many dimensions there are.
    factors = int(np.count_nonzero(indices, axis=1).max())
    for axis in np.argsort(indices == 0, axis=1, kind="stable")[:, :factors].T:
        values = values * table[..., axis * (order + 1) + indices[np.arange(len(indices)), axis]]
    return values
