"""When to approximate, how to cut a block into patches, and the fit at which they are fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from numpy.random import Generator

from calibrant.data.features import Features
from calibrant.emulators.emulator import MOST_CORRELATED_ROWS
from calibrant.model_error.block_error import BlockError
from calibrant.model_error.problem import Block, Problem
from calibrant.model_error.treatment import from_normal
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import Misfit, combine, gaussian
from calibrant.numerics.optimise import climb
from calibrant.numerics.patched import neighbourhoods
from calibrant.target import prior_misfit

MOST_EXACT_CELLS = 1000  # in one matrix; each step of the sampler factorises it
PATCH, LONGEST_PATCH = 256, 1024  # cells of several tests, and of one
SAMPLE, WIDE_SAMPLES, LOCAL_SAMPLES = 160, 4, 12  # what the reference is fitted to


def needs_approximation(problem: Problem, matrices: Sequence[Block]) -> bool:
    """`matrices` are the blocks whose covariance is a matrix even without an emulator."""
    return any(len(block) > MOST_EXACT_CELLS for block in matrices) or any(
        len(each.conditions) > MOST_CORRELATED_ROWS and not problem.predictors[each.name].exact
        for each in problem.data.datasets
    )


def patches(block: Block) -> list[Indices]:
    """Neighbouring tests together, and a long one in pieces. Correlated noise is never cut."""
    if block.dataset.noise_spans_tests:
        return [np.arange(len(block))]
    conditions = block.dataset.conditions
    tests, sizes = np.unique(block.tests, return_counts=True)
    along = np.zeros(len(block)) if conditions.along is None else conditions.along[block.rows]
    of_test = np.split(np.lexsort((along, block.tests)), np.cumsum(sizes)[:-1])
    inputs = Features.spanning(conditions.inputs).encode(conditions.inputs, len(conditions.labels))
    found: list[Indices] = []
    for near in neighbourhoods(inputs[tests], sizes, PATCH):
        cells = np.concatenate([of_test[each] for each in near])
        pieces = 1 if block.links else ceil(len(cells) / LONGEST_PATCH)
        found += map(np.sort, np.array_split(cells, pieces))
    return found


def scattered(count: int) -> Indices:
    """All positions, in an order of which any stretch is evenly spread."""
    return np.argsort(np.arange(count) * 0.6180339887498949 % 1, kind="stable")


@dataclass(frozen=True)
class FirstFit:
    """One block as it is predicted at the parameters of the first fit."""

    problem: Problem
    block: Block
    theta: Floats  # [1, parameters]

    @cached_property
    def _predicted(self) -> tuple[Floats, Floats]:
        mean, _, effects = self.problem.cell_errors(self.theta, "variance")
        own = np.array([each[0, self.block.cells] for each in effects]).reshape(-1, len(self.block))
        return mean[0, self.block.cells], own

    @property
    def residuals(self) -> Floats:
        return self.block.values - self._predicted[0]

    def covariance(self, cells: Indices) -> Floats:
        """Of the prediction, through its emulator and its uncertain inputs."""
        effects, tests = self._predicted[1][:, cells], self.block.tests[cells]
        total: Floats = effects.T @ effects * (tests[:, None] == tests)
        if not self.problem.predictors[self.block.dataset.name].exact:
            total += self.problem.emulator_covariance(self.block, cells)(self.theta)[0]
        return total


def references(
    problem: Problem, errors: Sequence[BlockError], theta: Floats, rng: Generator
) -> dict[str, Floats]:
    """The state that `Sparse` needs: the first fit, and each block's unknowns at it."""
    return {"first_fit": theta} | {
        f"reference.{index}": _most_likely(each, FirstFit(problem, each.block, theta[None]), rng)
        for index, each in enumerate(errors)
    }


def _most_likely(error: BlockError, first: FirstFit, rng: Generator) -> Floats:
    """By the product of a few small exact likelihoods, some spread wide and some local."""
    if not error.unknowns:
        return np.zeros(0)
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
    best: Floats = from_normal(error.unknowns, peaks.points)[np.argmax(peaks.heights)]
    return best


def _rough_start(name: str) -> float:
    """A large, rough, common error. From elsewhere a climb may charge it all to single tests."""
    return 0.5 if name.endswith(".amplitude") else -1.5 if "length" in name else -0.5


def _samples(block: Block, rng: Generator) -> list[Indices]:
    def some(cells: Indices, contiguous: bool) -> Indices:
        # By rows, so that outputs whose errors go together are seen together.
        rank = np.argsort(block.rows[cells], kind="stable") if contiguous else None
        if rank is None:
            rank = np.argsort(rng.permutation(block.rows.max() + 1)[block.rows[cells]])
        start = rng.integers(max(len(cells) - SAMPLE, 0) + 1)
        return np.sort(cells[rank[start : start + SAMPLE]])

    count, cut = ceil(len(block) / SAMPLE), patches(block)
    wide = [some(np.arange(len(block)), False) for _ in range(min(WIDE_SAMPLES, count))]
    chosen = np.resize(rng.permutation(len(cut)), min(LOCAL_SAMPLES, count))
    return wide + [some(cut[each], turn % 2 == 1) for turn, each in enumerate(chosen)]
