"""The metric of gradient-based moves, from draws and the log density's slopes at them."""

import numpy as np

from calibrant.numerics.arrays import Floats

RIDGE = 1e-5
# With few draws for the dimensions, a variance within this factor of one is likelier to be noise.
NOISE = 2.0


def fisher_root(points: Floats, slopes: Floats) -> Floats:
    """R for which `R @ R.T` makes the posterior most like a standard normal.

    It is the geometric mean of the draws' covariance and the inverse of the slopes', which is
    exact for a Gaussian as soon as the draws span the space, however little they have spread.
    """
    slopes = np.nan_to_num(slopes, posinf=0, neginf=0)
    scale = np.sqrt((points.std(axis=0) + 1e-12) / (slopes.std(axis=0) + 1e-12))
    ridge = RIDGE * np.eye(len(scale))
    spread, steepness = np.cov((points / scale).T) + ridge, np.cov((slopes * scale).T) + ridge
    half, inverse_half = _power(steepness, 0.5), _power(steepness, -0.5)
    variances, axes = np.linalg.eigh(
        inverse_half @ _power(half @ spread @ half, 0.5) @ inverse_half
    )
    if len(points) < 20 * len(scale):
        variances = np.where((variances < NOISE) & (variances > 1 / NOISE), 1.0, variances)
    root: Floats = scale[:, None] * axes * np.sqrt(np.maximum(variances, RIDGE**2))
    return root


def _power(matrix: Floats, exponent: float) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    power: Floats = axes * np.maximum(values, RIDGE**2) ** exponent @ axes.T
    return power
