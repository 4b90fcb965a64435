"""When to approximate, how to cut a block into patches, and the block at the first fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.data.features import Features
from calibrant.emulators.emulator import MOST_CORRELATED_ROWS
from calibrant.model_error.block import Block
from calibrant.model_error.problem import Problem
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.patched import neighbourhoods

MOST_EXACT_CELLS = 1000  # in one matrix; each step of the sampler factorises it
PATCH, LONGEST_PATCH = 256, 1024  # cells of several tests, and of one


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
    found: list[Indices] = []
    for near in neighbourhoods(unit_inputs(conditions)[tests], sizes, PATCH):
        cells = np.concatenate([of_test[each] for each in near])
        pieces = 1 if block.links else ceil(len(cells) / LONGEST_PATCH)
        found += map(np.sort, np.array_split(cells, pieces))
    return found


def unit_inputs(conditions: Conditions) -> Floats:
    """[tests, axes], in the unit box."""
    return Features.spanning(conditions.inputs).encode(conditions.inputs, len(conditions.labels))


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
