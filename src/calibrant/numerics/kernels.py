"""Covariance functions."""

from math import sqrt

import numpy as np

from calibrant.numerics.arrays import Array, namespace


def matern(squared_distance: Array) -> Array:
    """The Matérn 5/2 correlation, of a distance in length scales."""
    xp = namespace(squared_distance)
    # In place under NumPy, since this is the inner loop of `koh`.
    exponent = xp.sqrt(squared_distance + 1e-300)  # the root of zero has no derivative
    exponent *= -sqrt(5)
    value = exponent * (1 / 3)
    value -= 1
    value *= exponent
    value += 1
    value *= xp.exp(exponent)
    return value


def correlation_matrix(partials: Array, size: int) -> Array:
    """[batch, size, size] from partial correlations, row by row below the diagonal.

    Any values between -1 and 1 give a positive definite matrix. Each is the correlation of its
    row and column, given the columns before.
    """
    xp, places = namespace(partials), np.eye(size * size)[np.tri(size, k=-1, dtype=bool).ravel()]
    shares = np.eye(size) + (partials @ places).reshape(len(partials), size, size)
    left = xp.cumulative_prod(xp.sqrt(1 - shares[..., :-1] ** 2), axis=-1, include_initial=True)
    return (shares * left) @ (shares * left).mT
