"""A treatment with Gaussian errors, evaluated through the approximation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from calibrant.model_error.block_error import BlockError
from calibrant.model_error.discrepancy import Places
from calibrant.model_error.problem import Problem
from calibrant.model_error.sparse.block import SparseBlock
from calibrant.model_error.sparse.likelihood import Response, respond, term
from calibrant.model_error.sparse.missed import Missed
from calibrant.model_error.sparse.prediction import reach
from calibrant.model_error.sparse.reference import MOST_EXACT_CELLS, FirstFit
from calibrant.model_error.treatment import Errors, Treatment
from calibrant.numerics.arrays import Floats, Indices, in_chunks
from calibrant.numerics.gaussian import Conditional, add_spreads
from calibrant.target import Target

BATCH = 32
KERNELS, DRAWS_PER_KERNEL = 12, 80  # draws of like amplitude share a kernel


@dataclass(frozen=True)
class Sparse(Treatment):
    """It goes before the exact treatment among the bases of a class, which gives `errors`."""

    portable = False

    if TYPE_CHECKING:

        @cached_property
        def errors(self) -> tuple[BlockError, ...]: ...

    @cached_property
    def sparse_blocks(self) -> list[SparseBlock]:
        theta = self.state["first_fit"][None]
        return [
            SparseBlock(x, FirstFit(self.problem, x.block, theta), self.state[f"reference.{index}"])
            for index, x in enumerate(self.errors)
        ]

    def target(self) -> Target:
        problem = self.problem

        def responses(z: Floats) -> tuple[Response, ...]:
            theta = problem.parameters.from_normal(z)
            pairs = zip(self.sparse_blocks, problem.means(theta), strict=True)
            return tuple(respond(x, x.error.block.values - mean, theta) for x, mean in pairs)

        terms = tuple(
            term(Missed(each, self.state.get(f"missed.{index}", np.zeros((0, 1)))))
            for index, each in enumerate(self.sparse_blocks)
        )
        return Target(len(problem.parameters), responses, terms, BATCH)

    def moments(self, values: Floats) -> list[tuple[Floats, Floats]]:
        """Exact, but with variances in place of matrices that would be too large."""
        if self._in_full is None:
            return self._marginal_moments(values)
        pairs = zip(self.errors, self._in_full.respond(self.theta(values)), strict=True)
        return [
            (own.mean, add_spreads(x.covariance(self.columns(values, x.unknowns)), own.spread))
            for x, own in pairs
        ]

    def errors_at(self, point: Floats) -> list[Errors]:
        """The whitening is that of the likelihood's own covariance."""
        theta = self.theta(point)
        return [
            Errors.of(*moments, each.whitening(self.columns(point, each.error.unknowns), theta))
            for each, moments in zip(self.sparse_blocks, self.moments(point), strict=True)
        ]

    @cached_property
    def _in_full(self) -> Problem | None:
        """The problem, made to give its emulators' whole covariance."""
        problem, datasets = self.problem, self.problem.data.datasets
        sizes = [*map(len, problem.blocks), *(len(each.conditions) for each in datasets)]
        if max(sizes) > MOST_EXACT_CELLS:
            return None
        return replace(problem, data=problem.data.with_full_covariance())

    def _marginal_moments(self, values: Floats) -> list[tuple[Floats, Floats]]:
        moments, (mean, spread) = [], self.problem.marginals(self.theta(values))
        for error in self.errors:
            own, block = self.columns(values, error.unknowns), error.block
            variance = spread[:, block.cells] + block.noise_variance(error.levels(own))
            for kernel, cells, rows in zip(
                error.kernels, error.cells, error.settings(own), strict=True
            ):
                variance[:, cells] += [kernel.variance(each, kernel.places) for each in rows]
            moments.append((mean[:, block.cells], variance))
        return moments

    def pointwise(self, values: Floats) -> Floats:
        data = self.problem.data
        density = np.empty((len(values), len(data.values)))
        for sparse, draws, left in self._left_out(values, np.arange(len(data.values))):
            density[draws, sparse.error.block.cells] = left.log_density
        density += data.log_jacobian
        return density

    def leave_out(self, values: Floats) -> Conditional:
        data = self.problem.data
        errors, variance = (np.empty((len(values), len(data.values))) for _ in range(2))
        density = np.zeros((len(values), len(data.labels)))
        for sparse, draws, left in self._left_out(values, data.cell_tests):
            cells = sparse.error.block.cells
            errors[draws, cells], variance[draws, cells] = left.errors, left.variance
            density[np.ix_(draws, np.unique(data.cell_tests[cells]))] += left.log_density
        return Conditional(errors, variance, density)

    def discrepancy_at(
        self, values: Floats, residuals: Floats, index: int, position: int, places: Places
    ) -> tuple[Floats, Floats]:
        """The mean and variance [draws, places] of one block's kernel at this position."""
        sparse = self.sparse_blocks[index]
        there = reach(sparse, position, places, residuals)
        summaries = sparse.patched.whiten(residuals) @ sparse.patched.frame
        mean, variance = there.local, np.empty_like(there.local)
        for draws, typical in self._alike(sparse, values):
            gain, left = sparse.coefficients_given_data(typical)
            mean[draws] += summaries[draws] @ gain.T @ there.basis.T
            variance[draws] = there.variance + np.vecdot(there.basis @ left, there.basis)
        return mean, variance

    def _left_out(
        self, values: Floats, group: Indices
    ) -> Iterator[tuple[SparseBlock, Indices, Conditional]]:
        for index, sparse in enumerate(self.sparse_blocks):
            block, unknowns = sparse.error.block, sparse.error.unknowns
            local = np.unique(group[block.cells], return_inverse=True)[1]
            for draws, typical in self._alike(sparse, values):
                mean = in_chunks(self.problem.means, self.theta(values[draws]), BATCH)[index]
                own = self.columns(values[draws], unknowns)
                yield (
                    sparse,
                    draws,
                    sparse.leave_groups_out(block.values - mean, own, typical, local),
                )

    def _alike(
        self, sparse: SparseBlock, values: Floats
    ) -> Iterator[tuple[Indices, tuple[Floats, Floats]]]:
        """Sets of draws, each with the block's unknowns and the parameters of a typical one."""
        own = self.columns(values, sparse.error.unknowns)
        order = np.argsort(own[:, 0] if sparse.anchored else values[:, 0])
        for draws in np.array_split(order, np.clip(len(values) // DRAWS_PER_KERNEL, 1, KERNELS)):
            middle = draws[[len(draws) // 2]]
            yield draws, (own[middle], self.theta(values)[middle])
