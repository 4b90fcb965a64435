"""Covariance functions."""

from calibrant.numerics.arrays import Array, namespace


def matern(squared_distance: Array) -> Array:
    """The Matérn 5/2 correlation, of a distance in length scales."""
    xp = namespace(squared_distance)
    scaled = 5 * squared_distance
    root = xp.sqrt(scaled + 1e-300)  # the root of zero has no derivative
    return (1 + root + scaled / 3) * xp.exp(-root)
