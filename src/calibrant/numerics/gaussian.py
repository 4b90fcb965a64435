"""Gaussian densities for a batch of residuals, and what each part says of the rest."""

from collections.abc import Sequence
from math import log, pi
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from calibrant.numerics.arrays import Array, Floats, Indices, end_to_end, namespace

LOG_ROOT_TWO_PI = log(2 * pi) / 2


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
    """`spread` is a variance [batch, count], or a covariance [batch, count, count] to overwrite."""
    if spread.ndim == 2:
        return independent(residuals, spread)
    return correlated(residuals, cholesky(spread))


def add_spreads(first: Array, second: Array | None) -> Array:
    """The sum of variances or covariances, as a new array; a covariance if either is one."""
    if second is None:
        return first + 0.0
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
    """Lower factors of [batch, n, n], NaN where there is none. It overwrites a NumPy argument."""
    xp = namespace(covariance)
    if xp is not np:
        return xp.linalg.cholesky(covariance)
    # A symmetric C-ordered matrix is its own Fortran-ordered transpose, so LAPACK works in place.
    roots = np.ascontiguousarray(covariance).mT
    for matrix in roots:
        if lapack.dpotrf(matrix, lower=1, clean=1, overwrite_a=1)[1]:
            matrix[...] = np.nan
    return roots


def whiten(root: Array, vectors: Array) -> Array:
    """Solves `root @ x = vector` for [batch, n] vectors."""
    if namespace(root, vectors) is not np:
        from jax.scipy.linalg import solve_triangular

        return solve_triangular(root, vectors[..., None], lower=True)[..., 0]
    if len(root) == 1:
        return blas.dtrsm(1.0, root[0], vectors.T, lower=1).T
    vectors = np.broadcast_to(vectors, root.shape[:-1])
    return np.array([blas.dtrsv(*pair, lower=1) for pair in zip(root, vectors, strict=True)])


def inverse_roots(covariance: Floats) -> Floats:
    """Lower triangular W with `W.T @ W` the precision. It overwrites the argument."""
    roots: Floats = cholesky(covariance)
    for matrix in roots:
        lapack.dtrtri(matrix, lower=1, overwrite_c=1)
    return roots


class Conditional(NamedTuple):
    """Each group of residuals as the others predict it."""

    errors: Floats  # [batch, count]: the residual less its prediction
    variance: Floats  # [batch, count]
    log_density: Floats  # [batch, groups]


def leave_groups_out(residuals: Floats, spread: Floats, group: Indices, groups: int) -> Conditional:
    """`spread` is a variance [batch, count], or a covariance [batch, count, count] to overwrite."""
    log_density = np.zeros((len(residuals), groups))
    if spread.ndim == 2:
        each = -(residuals**2 / spread + np.log(spread)) / 2 - LOG_ROOT_TWO_PI
        np.add.at(log_density.T, group, each.T)
        return Conditional(residuals, np.broadcast_to(spread, residuals.shape), log_density)
    whitener = inverse_roots(spread)
    pull = np.vecmat(np.matvec(whitener, residuals), whitener)
    sizes = np.bincount(group, minlength=groups)
    if sizes.max() == 1:
        variance = 1 / np.einsum("bij,bij->bj", whitener, whitener)
        return leave_groups_out(pull * variance, variance, group, groups)
    errors, variance = np.empty_like(pull), np.empty_like(pull)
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
