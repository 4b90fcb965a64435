"""A Gaussian over many cells, whose covariance is `patches + basis C basisᵀ`.

The block-diagonal patches and the basis are fixed, and only the small matrix C varies. So the
residuals part once into a few summaries, which C concerns, and a rest, which it does not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, qr

from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI, Conditional, inverse_roots


@dataclass(frozen=True)
class Patch:
    cells: Indices
    whitener: Floats  # lower triangular

    def whiten(self, columns: Floats) -> Floats:
        white: Floats = blas.dtrmm(1.0, self.whitener, columns, lower=1)
        return white

    def colour(self, columns: Floats) -> Floats:
        coloured: Floats = blas.dtrsm(1.0, self.whitener, columns, lower=1)
        return coloured

    @property
    def log_normaliser(self) -> float:
        return float(np.log(self.whitener.diagonal()).sum() - len(self.cells) * LOG_ROOT_TWO_PI)


@dataclass(frozen=True)
class Patched:
    """Whitened, the basis is `frame @ mixing`, and the summaries have `I + mixing C mixingᵀ`."""

    patches: Sequence[Patch]
    variance: Floats  # [cells]: the patches' diagonal
    frame: Floats  # [cells, summaries], orthonormal
    mixing: Floats  # [summaries, columns of the basis]

    @classmethod
    def of(
        cls, cells: Sequence[Indices], covariance: Callable[[Indices], Floats], basis: Floats
    ) -> Patched:
        patches, variance, white = [], np.empty(len(basis)), np.empty(basis.shape, order="F")
        for own in cells:
            matrix = covariance(own)
            variance[own] = matrix.diagonal()
            patches.append(Patch(own, _whitener(matrix)))
            white[own] = patches[-1].whiten(basis[own])
        frame, mixing = qr(white, mode="economic", overwrite_a=True, check_finite=False)
        return cls(patches, variance, np.ascontiguousarray(frame), mixing)

    @cached_property
    def owner(self) -> Indices:
        """[cells]: the position of each one's patch."""
        owner = np.empty(len(self.variance), np.intp)
        for index, patch in enumerate(self.patches):
            owner[patch.cells] = index
        return owner

    @cached_property
    def rest_normaliser(self) -> float:
        """What the log density has beside that of the summaries and the rest's squares."""
        whole = sum(patch.log_normaliser for patch in self.patches)
        return whole + len(self.mixing) * LOG_ROOT_TWO_PI

    def whiten(self, residuals: Floats) -> Floats:
        """[batch, cells], by the patches alone."""
        columns = np.ascontiguousarray(residuals.T)
        white = np.empty_like(columns)
        for patch in self.patches:
            white[patch.cells] = patch.whiten(columns[patch.cells])
        return white.T

    def split(self, residuals: Floats) -> tuple[Floats, Floats]:
        """The summaries [batch, summaries], and the rest [batch, cells] in its own sds."""
        white = self.whiten(residuals)
        summaries = white @ self.frame
        return summaries, white - summaries @ self.frame.T

    def leave_groups_out(self, residuals: Floats, signal: Floats, group: Indices) -> Conditional:
        """`signal` is `mixing C mixingᵀ`. A group lies within a patch, or is made of whole ones."""
        sizes, axes = np.linalg.eigh(signal)
        sizes = np.maximum(sizes, 0)
        relief = self.frame @ (axes * np.sqrt(sizes / (1 + sizes)))  # precision: I - its square
        pull = self.whiten(residuals).T
        pull -= relief @ (relief.T @ pull)
        errors, variance = np.empty_like(pull), np.empty(len(pull))
        log_density = np.zeros((group.max() + 1, len(residuals)))
        whole: dict[int, list[Patch]] = {}
        for patch in self.patches:
            cells, labels = patch.cells, group[patch.cells]
            if np.ptp(labels) == 0:
                whole.setdefault(labels[0], []).append(patch)
                continue
            parts = _within(patch, pull[cells], relief[cells], labels)
            errors[cells], variance[cells], log_density[np.unique(labels)] = parts
        for label, patches in whole.items():
            cells = np.concatenate([patch.cells for patch in patches])
            root = inverse_roots((np.eye(len(sizes)) - relief[cells].T @ relief[cells])[None])[0]
            spare = root @ (relief[cells].T @ pull[cells])
            squares = np.sum(pull[cells] ** 2, axis=0) + np.sum(spare**2, axis=0)
            log_density[label] = -squares / 2 - np.log(root.diagonal()).sum()
            for patch in patches:
                doubt = patch.colour(relief[patch.cells] @ root.T)
                errors[patch.cells] = patch.colour(pull[patch.cells]) + doubt @ spare
                variance[patch.cells] = self.variance[patch.cells] + np.vecdot(doubt, doubt)
                log_density[label] += patch.log_normaliser
        return Conditional(errors.T, np.broadcast_to(variance, residuals.shape), log_density.T)


def _whitener(matrix: Floats) -> Floats:
    """A patch is a difference, which round-off may have left a little short of positive."""
    whitener: Floats = inverse_roots(matrix[None])[0]
    if np.isnan(whitener[0, 0]) and np.isfinite(matrix).all():
        shortfall = abs(np.linalg.eigvalsh(matrix)[0]) + 1e-13 * matrix.diagonal().max()
        whitener = inverse_roots(matrix[None] + 2 * shortfall * np.eye(len(matrix)))[0]
    return whitener


def _within(
    patch: Patch, pull: Floats, relief: Floats, labels: Indices
) -> tuple[Floats, Floats, Floats]:
    """Errors [cells, batch], variances and log densities [groups, batch] of a patch's groups."""
    whitener = patch.whitener
    pull, relief = (blas.dtrmm(1.0, whitener, x, lower=1, trans_a=1) for x in (pull, relief))
    present, local = np.unique(labels, return_inverse=True)
    if len(present) == len(labels):
        variance = 1 / (np.sum(whitener**2, axis=0) - np.vecdot(relief, relief))
        errors = pull * variance[:, None]
        each = -(errors * pull + np.log(variance)[:, None]) / 2 - LOG_ROOT_TWO_PI
        return errors, variance, each[np.argsort(local)]
    errors, variance = np.empty_like(pull), np.empty(len(pull))
    log_density = np.empty((len(present), pull.shape[1]))
    for label in range(len(present)):
        own = local == label
        precision = whitener[:, own].T @ whitener[:, own] - relief[own] @ relief[own].T
        root = inverse_roots(precision[None])[0]
        white = root @ pull[own]
        errors[own], variance[own] = root.T @ white, np.sum(root**2, axis=0)
        normaliser = np.log(root.diagonal()).sum() + own.sum() * LOG_ROOT_TWO_PI
        log_density[label] = -np.sum(white**2, axis=0) / 2 - normaliser
    return errors, variance, log_density


def pivots(
    variance: Floats, column: Callable[[int], Floats], most: int, tolerance: float
) -> tuple[Indices, Floats]:
    """The cells that best explain the others, and the Cholesky factor [cells, picks] they give.

    It stops once no variance is left above `tolerance` times the greatest at the start.
    """
    left, factor = variance.copy(), np.zeros((min(most, len(variance)), len(variance)))
    picks: list[int] = []
    while len(picks) < len(factor) and left.max() > tolerance * variance.max():
        pick, done = int(left.argmax()), factor[: len(picks)]
        row = (column(pick) - done[:, pick] @ done) / np.sqrt(left[pick])
        factor[len(picks)] = row
        left -= row**2
        picks.append(pick)
    return np.array(picks, dtype=np.intp), factor[: len(picks)].T


def neighbourhoods(points: Floats, weights: Indices, most: int) -> list[Indices]:
    """The points in compact sets, each a single one or of at most this total weight."""

    def halve(own: Indices) -> list[Indices]:
        if len(own) == 1 or weights[own].sum() <= most:
            return [own]
        if points.shape[1]:
            own = own[np.argsort(points[own, points[own].std(axis=0).argmax()], kind="stable")]
        return halve(own[: len(own) // 2]) + halve(own[len(own) // 2 :])

    return halve(np.arange(len(points)))
