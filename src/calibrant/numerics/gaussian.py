"""Gaussian densities for a batch of residuals, and what each part says of the rest."""

from collections.abc import Sequence
from functools import partial
from math import log, pi
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from calibrant.numerics.arrays import Array, Floats, Indices, end_to_end, namespace
from calibrant.numerics.machine import in_threads

LOG_ROOT_TWO_PI = log(2 * pi) / 2
# Here products of halves beat LAPACK's inverse, and leave the interpreter free for other threads.
HALVED_SIDES = range(96, 512)


class Misfit(NamedTuple):
    """A log density as `offset - |residuals|² / 2`, the form that least squares can climb."""

    residuals: Array  # [batch, count], standardised
    offset: Array  # [batch]

    @property
    def log_density(self) -> Array:
        """Minus infinity wherever it is not finite, so that a failed run is a rejected point."""
        xp = namespace(*self)
        value = self.offset - xp.sum(self.residuals**2, axis=-1) / 2
        return xp.where(xp.isfinite(value), value, -xp.inf)


def combine(misfits: Sequence[Misfit]) -> Misfit:
    """The product of independent densities."""
    if len(misfits) == 1:
        return misfits[0]
    xp = namespace(*(misfit.residuals for misfit in misfits))
    residuals = xp.concatenate([misfit.residuals for misfit in misfits], axis=-1)
    return Misfit(residuals, sum(misfit.offset for misfit in misfits))


def independent(residuals: Array, variance: Array) -> Misfit:
    xp = namespace(residuals, variance)
    sd = xp.sqrt(variance)
    return Misfit(residuals / sd, _normaliser(sd))


def correlated(residuals: Array, root: Array) -> Misfit:
    """`root` is from `cholesky`. Either argument may be a batch of one."""
    sd = namespace(root).diagonal(root, axis1=-2, axis2=-1)
    return Misfit(whiten(root, residuals), _normaliser(sd))


def gaussian(residuals: Array, spread: Array) -> Misfit:
    """`spread` is a variance [batch, count], or a covariance [batch, count, count]."""
    if spread.ndim == 2:
        return independent(residuals, spread)
    return correlated(residuals, cholesky(spread))


def add_spreads(first: Array, second: Array | None) -> Array:
    """The sum of variances or covariances; a covariance if either is one."""
    if second is None:
        return first
    if first.ndim == second.ndim:
        return first + second
    return add_diagonal(first, second) if first.ndim == 3 else add_diagonal(second, first)


def _normaliser(sd: Array) -> Array:
    xp = namespace(sd)
    return -xp.sum(xp.log(sd), axis=-1) - sd.shape[-1] * LOG_ROOT_TWO_PI


def add_diagonal(matrices: Array, diagonal: Array) -> Array:
    """A new batch of matrices; the two arguments broadcast."""
    xp = namespace(matrices, diagonal)
    count = matrices.shape[-1]
    if xp is not np:
        return matrices + diagonal[..., None] * xp.eye(count)
    batch = np.broadcast_shapes(matrices.shape[:-2], diagonal.shape[:-1])
    total = np.empty((*batch, count, count))
    total[...] = matrices
    total.reshape(*batch, -1)[..., :: count + 1] += diagonal
    return total


def block_diagonal(blocks: Sequence[Array]) -> Array:
    if len(blocks) == 1:
        return blocks[0]
    xp = namespace(*blocks)
    spans = end_to_end(block.shape[-1] for block in blocks)
    rows = [
        xp.pad(block, ((0, 0), (0, 0), (span.start, spans[-1].stop - span.stop)))
        for block, span in zip(blocks, spans, strict=True)
    ]
    return xp.concatenate(rows, axis=-2)


def cholesky(covariance: Array) -> Array:
    """Lower factors of [batch, n, n], NaN where there is none."""
    try:
        # The same matrices, in the order that NumPy copies them to LAPACK in.
        return namespace(covariance).linalg.cholesky(covariance.mT)
    except np.linalg.LinAlgError:
        if len(covariance) == 1:
            return np.full_like(covariance, np.nan)
        return np.concatenate([cholesky(matrix[None]) for matrix in covariance])


def whiten(root: Array, vectors: Array) -> Array:
    """Solves `root @ x = vector` for [batch, n] vectors."""
    if namespace(root, vectors) is not np:
        from jax.scipy.linalg import solve_triangular

        return solve_triangular(root, vectors[..., None], lower=True)[..., 0]
    # The transpose is in Fortran's order, so BLAS needs no copy of it.
    if len(root) == 1:
        return blas.dtrsm(1.0, root[0].T, vectors.T, trans_a=1).T
    vectors = np.broadcast_to(vectors, root.shape[:-1])
    return np.array([blas.dtrsv(*pair, trans=1) for pair in zip(root.mT, vectors, strict=True)])


def inverse_roots(covariance: Floats) -> Floats:
    """Lower triangular W with `W.T @ W` the precision, NaN where there is none."""
    return _invert(cholesky(covariance))


def _invert(roots: Floats) -> Floats:
    """In place."""
    if roots.shape[-1] not in HALVED_SIDES:
        for matrix in roots.mT:
            matrix[...] = lapack.dtrtri(matrix, overwrite_c=1)[0]
        return roots
    half = roots.shape[-1] // 2
    upper, lower = _invert(roots[:, :half, :half]), _invert(roots[:, half:, half:])
    roots[:, half:, :half] = -lower @ roots[:, half:, :half] @ upper
    return roots


class Conditional(NamedTuple):
    """Each group of residuals as the others predict it."""

    errors: Floats  # [batch, count]: the residual less its prediction
    variance: Floats  # [batch, count]
    log_density: Floats  # [batch, groups]


def leave_groups_out(residuals: Floats, spread: Floats, group: Indices, groups: int) -> Conditional:
    """`spread` is a variance [batch, count], or a covariance [batch, count, count]."""
    if spread.ndim == 3:
        condition = partial(_leave_correlated_out, group=group, groups=groups)
        numbers = spread[0].size if len(spread) > 1 else 0
        return in_threads(condition, residuals, spread, numbers=numbers)
    log_density = np.zeros((len(residuals), groups))
    each = -(residuals**2 / spread + np.log(spread)) / 2 - LOG_ROOT_TWO_PI
    np.add.at(log_density.T, group, each.T)
    return Conditional(residuals, np.broadcast_to(spread, residuals.shape), log_density)


def _leave_correlated_out(
    residuals: Floats, covariance: Floats, group: Indices, groups: int
) -> Conditional:
    whitener = inverse_roots(covariance)
    pull = np.vecmat(np.matvec(whitener, residuals), whitener)
    sizes = np.bincount(group, minlength=groups)
    if sizes.max() == 1:
        variance = 1 / np.einsum("bij,bij->bj", whitener, whitener)
        return leave_groups_out(pull * variance, variance, group, groups)
    errors, variance = np.empty_like(pull), np.empty_like(pull)
    log_density = np.zeros((len(residuals), groups))
    for label in np.flatnonzero(sizes):
        members = np.flatnonzero(group == label)
        columns = whitener[..., members]
        root = inverse_roots(columns.mT @ columns)
        white = np.matvec(root, pull[:, members])
        errors[:, members] = np.vecmat(white, root)
        variance[:, members] = np.sum(root**2, axis=-2)
        sd = np.diagonal(root, axis1=-2, axis2=-1)
        log_density[:, label] = Misfit(white, _normaliser(sd)).log_density
    return Conditional(errors, variance, log_density)
