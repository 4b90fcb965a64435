"""The reference fit, at which the anchors and the patches are fixed."""

from collections.abc import Sequence
from math import ceil
from operator import itemgetter

import numpy as np
from numpy.random import Generator

from calibrant.model_error.block import Block
from calibrant.model_error.block_error import BlockError
from calibrant.model_error.problem import Problem
from calibrant.model_error.sparse.block import SparseBlock
from calibrant.model_error.sparse.likelihood import respond, term
from calibrant.model_error.sparse.missed import Missed, samples_of
from calibrant.model_error.sparse.reference import FirstFit, patches
from calibrant.model_error.unknown import from_normal
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import Misfit, combine, gaussian
from calibrant.numerics.optimise import climb
from calibrant.target import prior_misfit

SAMPLE, WIDE_SAMPLES, LOCAL_SAMPLES = 160, 4, 12  # what the first reference is fitted to
MOST_REFERENCES = 8
SETTLED = 0.05  # nats below the peak


def references(
    problem: Problem, errors: Sequence[BlockError], theta: Floats, rng: Generator
) -> dict[str, Floats]:
    """The state that `Sparse` needs: the first fit, and each block's unknowns at it."""
    state = {"first_fit": theta}
    for index, error in enumerate(errors):
        first = FirstFit(problem, error.block, theta[None])
        z = _most_likely(error, first, rng)
        state[f"reference.{index}"] = from_normal(error.unknowns, z)[0]
        if error.kernels:
            settled = _settled(error, first, z, samples_of(error.block, rng))
            state[f"reference.{index}"], state[f"missed.{index}"] = settled
    return state


@np.errstate(all="ignore")
def _settled(
    error: BlockError, first: FirstFit, z: Floats, samples: list[Indices]
) -> tuple[Floats, Floats]:
    """The reference that lies nearest the peak of its own posterior, and what it misses."""
    tried, stride, move = [], 1.0, np.zeros_like(z)
    for _ in range(MOST_REFERENCES):
        sparse = SparseBlock(error, first, from_normal(error.unknowns, z)[0])
        missed = Missed.measure(sparse, samples)
        peak, gain = _peak(missed, z)
        tried.append((gain, sparse.reference, missed.terms))
        if not gain > SETTLED:
            break
        if np.vdot(peak - z, move) < 0:  # the last move went too far
            stride /= 2
        move = stride * (peak - z)
        z = z + move
    return min(tried, key=itemgetter(0))[1:]


def _peak(missed: Missed, start: Floats) -> tuple[Floats, float]:
    """Of the block's unknowns at the first fit, and how far it lies above the start."""
    first, own = missed.sparse.first, term(missed)
    response = respond(missed.sparse, first.residuals[None], first.theta)

    def misfit(z: Floats) -> Misfit:
        return combine([own.misfit(response, own.prepare(z)), prior_misfit(z)])

    peaks = climb(misfit, start, steps=12)
    return peaks.points, float(peaks.heights[0] - misfit(start).log_density[0])


def _most_likely(error: BlockError, first: FirstFit, rng: Generator) -> Floats:
    """Coordinates, by the product of a few small exact likelihoods, some wide and some local."""
    if not error.unknowns:
        return np.zeros((1, 0))
    samples = _samples(error.block, rng)
    parts = [(first.residuals[None, x], error.among(x), first.covariance(x)) for x in samples]

    def misfit(z: Floats) -> Misfit:
        values = from_normal(error.unknowns, z)
        each = [gaussian(left, own.covariance(values) + fixed) for left, own, fixed in parts]
        return combine([*each, prior_misfit(z)])

    with np.errstate(all="ignore"):
        starts = rng.standard_normal((24, len(error.unknowns)))
        starts = starts[np.argsort(-misfit(starts).log_density)[:1]]
        if error.kernels:
            starts = np.vstack([starts, [_rough_start(each.name) for each in error.unknowns]])
        peaks = climb(misfit, starts, steps=30)
    return peaks.points[[np.argmax(peaks.heights)]]


def _rough_start(name: str) -> float:
    """A large, rough, common error. From elsewhere a climb may charge it all to single tests."""
    return 0.5 if name.endswith(".amplitude") else -1.5 if "length" in name else -0.5


def _samples(block: Block, rng: Generator) -> list[Indices]:
    def some(cells: Indices, contiguous: bool) -> Indices:
        # By rows, so that outputs whose errors go together are seen together.
        if contiguous:
            rank = np.argsort(block.rows[cells], kind="stable")
        else:
            rank = np.argsort(rng.permutation(block.rows.max() + 1)[block.rows[cells]])
        start = rng.integers(max(len(cells) - SAMPLE, 0) + 1)
        return np.sort(cells[rank[start : start + SAMPLE]])

    count, cut = ceil(len(block) / SAMPLE), patches(block)
    wide = [some(np.arange(len(block)), False) for _ in range(min(WIDE_SAMPLES, count))]
    chosen = np.resize(rng.permutation(len(cut)), min(LOCAL_SAMPLES, count))
    return wide + [some(cut[each], turn % 2 == 1) for turn, each in enumerate(chosen)]
