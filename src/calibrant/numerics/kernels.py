"""Covariance functions."""

import numpy as np

from calibrant.numerics.arrays import Array, Floats, namespace


def matern(squared_distance: Array) -> Array:
    """The Matérn 5/2 correlation, of a distance in length scales."""
    xp = namespace(squared_distance)
    scaled = 5 * squared_distance
    root = xp.sqrt(scaled + 1e-300)  # the root of zero has no derivative
    return (1 + root + scaled / 3) * xp.exp(-root)


def correlation_matrix(partials: Floats, size: int) -> Floats:
    """[batch, size, size] from partial correlations, row by row below the diagonal.

    Any values between -1 and 1 give a positive definite matrix. Each is the correlation of its
    row and column, given the columns before.
    """
    shares = np.tile(np.eye(size), (len(partials), 1, 1))
    shares[:, *np.tril_indices(size, -1)] = partials
    left = np.ones_like(shares)
    left[..., 1:] = np.cumprod(np.sqrt(1 - shares[..., :-1] ** 2), axis=-1)
    matrix: Floats = (shares * left) @ (shares * left).mT
    return matrix
