"""Conditioning a Gaussian process on its runs: exactly, or through a subset if they are many."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from calibrant.emulators.gp_section import Posterior
from calibrant.emulators.kernel import Kernel
from calibrant.numerics.arrays import Floats, Indices

# Beyond these many runs, the variance takes its shape from a subset.
EXACT_VARIANCE, VARIANCE_CENTRES = 1500, 1000
# Beyond these many, the mean is fitted to all runs through inducing points.
EXACT_MEAN, MEAN_CENTRES = 8000, 4000
CHUNK = 1000


class Solution(NamedTuple):
    posterior: Posterior  # with an amplitude of one
    residual: Floats  # of each point, left out
    variance: Floats  # of that residual


def solve(kernel: Kernel, x: Floats, y: Floats, centres: int | None = None) -> Solution:
    """The variance takes its shape from `centres` of the runs; by default, their number decides."""
    if centres is None:
        centres = len(y) if len(y) <= EXACT_VARIANCE else VARIANCE_CENTRES
    if centres >= len(y):
        return _exact(kernel, x, y)
    # Evenly spread through the runs, and the same for ever: results are restored through it.
    shuffled = np.argsort(np.arange(len(y)) * (np.sqrt(5) - 1) / 2 % 1, kind="stable")
    few, rest = np.sort(shuffled[:centres]), shuffled[centres:]
    order = np.concatenate([few, rest])
    x, y = x[order], y[order]
    small = _exact(kernel, x[: len(few)], y[: len(few)])
    kernel, whiten = small.posterior.kernel, small.posterior.whiten
    variance = [small.variance] + [
        _unexplained(kernel, _whitened(kernel, whiten, x[: len(few)], x[rows]), x[rows])
        for rows in _chunks(len(few), len(y))
    ]
    weights, residual = (_exact_mean if len(y) <= EXACT_MEAN else _sparse_mean)(kernel, x, y)
    posterior = Posterior(kernel, 1.0, x[: len(weights)], weights, whiten)
    back = np.argsort(order)
    return Solution(posterior, residual[back], np.concatenate(variance)[back])


def cholesky_of(kernel: Kernel, x: Floats) -> tuple[Kernel, Floats]:
    """The Cholesky factor, and the kernel with a nugget that is large enough to give one."""
    while True:
        matrix = kernel.matrix(x, x)
        np.fill_diagonal(matrix, kernel.diagonal(x))
        root, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
        if not failed:
            return kernel, root
        kernel = replace(kernel, nugget=max(10 * kernel.nugget, 1e-14))


def _exact(kernel: Kernel, x: Floats, y: Floats) -> Solution:
    kernel, root = cholesky_of(kernel, x)
    weights = lapack.dpotrs(root, y, lower=1)[0]
    whiten = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
    variance = 1 / np.einsum("ij,ij->j", whiten, whiten)
    return Solution(Posterior(kernel, 1.0, x, weights, whiten), weights * variance, variance)


def _exact_mean(kernel: Kernel, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    posterior, residual, _ = _exact(kernel, x, y)
    return posterior.weights, residual


def _sparse_mean(kernel: Kernel, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """FITC with the leading points as inducing points: their weights, and all residuals."""
    centres = x[:MEAN_CENTRES]
    kernel, root = cholesky_of(kernel, centres)
    whiten = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]

    def weighted(rows: Indices) -> tuple[Floats, Floats]:
        white = _whitened(kernel, whiten, centres, x[rows])
        sd = np.sqrt(_unexplained(kernel, white, x[rows]))
        return white / sd, sd

    precision, pull = np.eye(len(centres), order="F"), np.zeros(len(centres))
    for rows in _chunks(0, len(y)):
        white, sd = weighted(rows)
        precision = blas.dsyrk(1.0, white, 1.0, precision, lower=1, overwrite_c=1)
        pull += white @ (y[rows] / sd)
    root = lapack.dpotrf(precision, lower=1, overwrite_a=1)[0]
    solved, residual = lapack.dpotrs(root, pull, lower=1)[0], np.empty(len(y))
    for rows in _chunks(0, len(y)):
        white, sd = weighted(rows)
        leverage = (lapack.dtrtrs(root, white, lower=1)[0] ** 2).sum(axis=0)
        residual[rows] = (y[rows] - sd * (solved @ white)) / (1 - leverage)
    return solved @ whiten, residual


def _chunks(start: int, end: int) -> list[Indices]:
    return np.split(np.arange(start, end), range(CHUNK, end - start, CHUNK))


def _whitened(kernel: Kernel, whiten: Floats, centres: Floats, x: Floats) -> Floats:
    white: Floats = blas.dtrmm(1.0, whiten, kernel.matrix(x, centres).T, lower=1, overwrite_b=1)
    return white


def _unexplained(kernel: Kernel, white: Floats, x: Floats) -> Floats:
    left = np.maximum(1 - np.einsum("ij,ij->j", white, white), 0)
    variance: Floats = left + kernel.nuggets(x[:, kernel.inputs :])
    return variance
