"""What the data say of a block's unknowns beyond what its anchors see.

The patches are fixed, so they teach nothing of lengths and amplitudes. On samples of the cells, the
exact log likelihood less the approximate one is what they would teach. It is kept to second order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas

from calibrant.model_error.block import Block
from calibrant.model_error.sparse.block import SparseBlock
from calibrant.model_error.sparse.reference import unit_inputs
from calibrant.numerics.arrays import Floats, Indices, spaced
from calibrant.numerics.gaussian import Misfit, inverse_roots
from calibrant.numerics.patched import neighbourhoods

SAMPLE, SAMPLES = 512, 8  # at most this many cells in each, and this many of either sort
STEP = 1e-4  # of the finite differences, in logs
REACH = 1.0  # in logs: a slope is not trusted to go on for longer


@dataclass(frozen=True)
class Missed:
    """A factor of the likelihood: Gaussian in the unknowns' logs, and one at the reference."""

    sparse: SparseBlock
    terms: Floats  # [residuals, 1 + unknowns]: each at the reference, then its slopes

    @classmethod
    def measure(cls, sparse: SparseBlock, samples: list[Indices]) -> Missed:
        signed = _signed(sparse)
        logs = _logs(sparse.reference, signed) + STEP * np.eye(len(signed) + 1, len(signed), -1)
        values = np.where(signed, np.tanh(logs), np.exp(logs))
        inner = [sparse.coefficients(each[None], sparse.first.theta) for each in values]
        score, information = np.zeros(len(signed)), np.zeros((len(signed),) * 2)
        for cells in samples:
            both = _exact_and_approximate(sparse, cells, values, inner)
            exact, near = (_lesson(sparse.first.residuals[cells], x, len(signed)) for x in both)
            if np.isfinite([*exact.score, *near.score]).all():
                score += exact.score - near.score
                information += exact.information - near.information
        curvature, axes = np.linalg.eigh(information)
        slope = score @ axes
        sharpness = np.sqrt(np.maximum(curvature, np.abs(slope) / REACH) + 1e-12)
        return cls(sparse, np.column_stack([-slope / sharpness, (axes * sharpness).T]))

    def misfit(self, values: Floats) -> Misfit:
        if not len(self.terms):
            return Misfit(values[:, :0], np.zeros(1))
        signed, start = _signed(self.sparse), self.terms[:, 0]
        moves = _logs(values, signed) - _logs(self.sparse.reference, signed)
        return Misfit(start + moves @ self.terms[:, 1:].T, np.array([start @ start / 2]))


def samples_of(block: Block, rng: Generator) -> list[Indices]:
    """Disjoint sets of neighbouring cells: some dense, others thinned to reach further."""
    conditions, cells = block.dataset.conditions, np.bincount(block.rows)
    points = unit_inputs(conditions)[conditions.test]
    if conditions.along is not None:
        points = np.column_stack([points, conditions.along / (np.ptp(conditions.along) or 1)])

    def cut(rows: Indices) -> list[Indices]:
        return [rows[near] for near in neighbourhoods(points[rows], cells[rows], SAMPLE)]

    found = cut(measured := np.flatnonzero(cells))
    if len(found) > 2 * SAMPLES:
        found = found[spaced(len(found), SAMPLES)]
        others = rng.permutation(np.setdiff1d(measured, np.concatenate(found)))
        found += cut(others[np.cumsum(cells[others]) <= SAMPLES * SAMPLE])
    return [np.flatnonzero(np.isin(block.rows, rows)) for rows in found]


class Lesson(NamedTuple):
    score: Floats
    information: Floats  # Fisher's


type Covariance = Callable[[int], Floats]  # at the reference, then with each unknown nudged


def _exact_and_approximate(
    sparse: SparseBlock, cells: Indices, values: Floats, inner: list[Floats]
) -> tuple[Covariance, Covariance]:
    excerpt, fixed = sparse.error.among(cells), sparse.first.covariance(cells)
    basis, patch = sparse.basis[cells], sparse.patched.owner[cells]
    stretch = sparse.to_cells(sparse.stretch(values))
    stretch = np.broadcast_to(stretch, (len(values), len(sparse.basis)))[:, cells]

    def exact(index: int) -> Floats:
        matrix: Floats = excerpt.covariance(values[[index]])[0] + fixed
        return matrix

    left = (exact(0) - basis @ inner[0] @ basis.T) * (patch[:, None] == patch)

    def approximate(index: int) -> Floats:
        stretched = left * np.outer(stretch[index], stretch[index])
        matrix: Floats = stretched + basis @ inner[index] @ basis.T
        return matrix

    return exact, approximate


def _lesson(residuals: Floats, covariance: Covariance, count: int) -> Lesson:
    here = covariance(0)
    whitener = inverse_roots(here[None])[0]
    white, slopes = whitener @ residuals, np.empty((count, *here.shape))
    for index in range(count):
        half = blas.dtrmm(1 / STEP, whitener, (covariance(index + 1) - here).T, lower=1)
        slopes[index] = blas.dtrmm(1.0, whitener, half, side=1, lower=1, trans_a=1).T
    flat = slopes.reshape(count, -1)
    return Lesson((slopes @ white @ white - slopes.trace(axis1=1, axis2=2)) / 2, flat @ flat.T / 2)


def _signed(sparse: SparseBlock) -> list[bool]:
    """Which unknowns are correlations."""
    return [each.prior.low < 0 for each in sparse.error.unknowns]


def _logs(values: Floats, signed: list[bool]) -> Floats:
    with np.errstate(all="ignore"):
        return np.where(signed, np.arctanh(values), np.log(values))
