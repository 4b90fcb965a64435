"""Works with one covariance matrix that may be too large to form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import inverse_roots
from calibrant.numerics.patched import Patch, Patched


@dataclass(frozen=True)
class Whitening:
    """Divided by `scale` and whitened by the patches, cells vary more along a few axes alone.

    Arguments and results are [cells, columns].
    """

    scale: Floats  # [cells]
    patches: Sequence[Patch]  # of all the cells or none
    axes: Floats  # [cells, axes], orthonormal
    excess: Floats  # [axes]: the variance along each, beyond one

    @classmethod
    def of_spread(cls, spread: Floats) -> Whitening:
        """From variances [cells] or a covariance [cells, cells]."""
        if spread.ndim == 1:
            return cls(np.sqrt(spread), (), np.zeros((len(spread), 0)), np.zeros(0))
        whitener = inverse_roots(spread[None])[0]
        return cls.of_patches([Patch(np.arange(len(spread)), whitener)])

    @classmethod
    def of_patches(cls, patches: Sequence[Patch]) -> Whitening:
        count = sum(len(patch.cells) for patch in patches)
        return cls(np.ones(count), patches, np.zeros((count, 0)), np.zeros(0))

    @classmethod
    def of_patched(cls, patched: Patched, signal: Floats, scale: Floats) -> Whitening:
        """`signal` is `mixing C mixingᵀ`."""
        excess, axes = np.linalg.eigh(signal)
        return cls(scale, patched.patches, patched.frame @ axes, np.maximum(excess, 0))

    def whiten(self, columns: Floats) -> Floats:
        """Each cell keeps its place, so a pattern among the cells stays one."""
        return self._damped(columns, (1 + self.excess) ** -0.5)

    def solve(self, columns: Floats) -> Floats:
        pulls = self._transposed(self._damped(columns, 1 / (1 + self.excess)))
        return pulls / self.scale[:, None]

    def given_the_rest(self, columns: Floats, part: Indices) -> Floats:
        """Each part's errors as the other parts predict them, whitened."""
        if not self.patches or np.ptp(part) == 0:
            return self.whiten(columns)
        relief = self._transposed(self.axes * np.sqrt(self.excess / (1 + self.excess)))
        both = np.hstack([self.solve(columns) * self.scale[:, None], relief])
        # A part's precision is that of its patches, less the square of its relief.
        for patch in self.patches:
            both[patch.cells] = _within_parts(patch.whitener, both[patch.cells], part[patch.cells])
        rows, relief = np.hsplit(both, [columns.shape[1]])
        alone = np.bincount(part)[part] == 1
        rows[alone] *= _growth(np.vecdot(relief, relief)[alone])[:, None]
        for own in _several(part) if len(self.excess) else ():
            axes, sizes, _ = np.linalg.svd(relief[own], full_matrices=False)
            rows[own] += axes * (_growth(sizes**2) - 1) @ (axes.T @ rows[own])
        return rows

    def _damped(self, columns: Floats, factors: Floats) -> Floats:
        white: Floats = columns / self.scale[:, None]
        for patch in self.patches:
            white[patch.cells] = patch.whiten(white[patch.cells])
        white -= self.axes @ ((1 - factors)[:, None] * (self.axes.T @ white))
        return white

    def _transposed(self, white: Floats) -> Floats:
        """It overwrites the argument."""
        for patch in self.patches if white.size else ():
            own = white[patch.cells]
            white[patch.cells] = blas.dtrmm(1.0, patch.whitener, own, lower=1, trans_a=1)
        return white


def _within_parts(whitener: Floats, pulls: Floats, part: Indices) -> Floats:
    """Each part's pulls, whitened by that part of the precision."""
    rows: Floats = pulls / np.linalg.norm(whitener, axis=0)[:, None]
    for own in _several(part):
        columns = whitener[:, own]
        rows[own] = inverse_roots((columns.T @ columns)[None])[0] @ pulls[own]
    return rows


def _several(part: Indices) -> Iterator[Indices]:
    """The cells of each part that has more than one."""
    order, sizes = np.argsort(part, kind="stable"), np.bincount(part)
    ends = np.cumsum(sizes)
    return (order[ends[each] - sizes[each] : ends[each]] for each in np.flatnonzero(sizes > 1))


def _growth(relieved: Floats) -> Floats:
    growth: Floats = np.maximum(1 - relieved, np.finfo(float).eps) ** -0.5
    return growth
