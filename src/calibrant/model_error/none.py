"""No model error: `y = f(x, θ) + ε`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.random import Generator

from calibrant.model_error import blending
from calibrant.model_error.block_error import BlockError
from calibrant.model_error.cell_errors import CellErrors, Segments
from calibrant.model_error.first_fit import least_squares
from calibrant.model_error.problem import Problem
from calibrant.model_error.sparse import Sparse, needs_approximation, reference, references
from calibrant.model_error.treatment import (
    Errors,
    Method,
    Plan,
    Predictive,
    State,
    Treatment,
    for_every_draw,
)
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Array, Floats, in_chunks
from calibrant.numerics.gaussian import (
    Conditional,
    Misfit,
    add_spreads,
    combine,
    gaussian,
    leave_groups_out,
)
from calibrant.numerics.patched import Patched
from calibrant.numerics.whitening import Whitening
from calibrant.target import Target


@dataclass(frozen=True)
class NoiseOnly(Treatment):
    @cached_property
    def errors(self) -> tuple[BlockError, ...]:
        return tuple(BlockError(block, ()) for block in self.problem.blocks)

    @property
    def extras(self) -> tuple[Unknown, ...]:
        return self.problem.noise_unknowns

    def moments(self, values: Array) -> list[tuple[Array, Array]]:
        moments = []
        predictions = self.problem.respond(self.theta(values))
        for block, prediction in zip(self.problem.blocks, predictions, strict=True):
            noise = block.noise_spread(self.columns(values, block.noise_unknowns))
            moments.append((prediction.mean, add_spreads(noise, prediction.spread)))
        return moments

    def target(self) -> Target:
        def misfit(z: Array) -> Misfit:
            pairs = zip(self.problem.blocks, self.moments(self.values(z)), strict=True)
            return combine(
                [gaussian(block.values - mean, spread) for block, (mean, spread) in pairs]
            )

        limit = self.problem.batch_limit(dense=False)
        whole = Target.whole(len(self.names), misfit, limit)
        return replace(whole, many_tails=self.problem.many_tails)

    def predict(self, values: Floats, query: Problem) -> Predictive:
        mean, emulator = blending.marginals(query, self.theta(values))
        return Predictive(mean, for_every_draw(0.0, mean), emulator)


@dataclass(frozen=True)
class NoiseAndInputError(NoiseOnly):
    """The same likelihood with no matrix, where an uncertain input moves several cells."""

    portable = False

    @cached_property
    def _tests(self) -> Segments:
        return Segments(self.problem.data.cell_tests)

    @property
    def _limit(self) -> int:
        return max(100_000 // len(self.problem.data.values), 32)

    def _errors(self, values: Floats) -> tuple[Floats, CellErrors]:
        mean, _, effects = self.problem.cell_errors(self.theta(values), "variance")
        noise = np.empty_like(mean)
        for block in self.problem.blocks:
            noise[:, block.cells] = block.noise_variance(self.columns(values, block.noise_unknowns))
        return self.problem.data.values - mean, CellErrors.of(noise, tuple(effects), self._tests)

    def target(self) -> Target:
        def misfit(z: Floats) -> Misfit:
            residuals, errors = self._errors(self.values(z))
            return Misfit(errors.standardised(residuals), errors.log_density(0 * residuals).sum(1))

        return Target.whole(len(self.names), misfit, self._limit)

    def pointwise(self, values: Floats) -> Floats:
        def evaluate(part: Floats) -> Floats:
            residuals, errors = self._errors(part)
            variance, cells = 1 / errors.precision_diagonal, np.arange(residuals.shape[1])
            given_rest = errors.solve(residuals) * variance
            return leave_groups_out(given_rest, variance, cells, len(cells)).log_density

        return in_chunks(evaluate, values, self._limit) + self.problem.data.log_jacobian

    def leave_out(self, values: Floats) -> Conditional:
        def evaluate(part: Floats) -> Conditional:
            residuals, errors = self._errors(part)
            by_test = self._tests.sum(errors.log_density(residuals))
            return Conditional(residuals, errors.marginal_variance, by_test)

        return in_chunks(evaluate, values, self._limit)

    def errors_at(self, point: Floats) -> list[Errors]:
        if max(map(len, self.problem.blocks)) <= reference.MOST_EXACT_CELLS:
            return super().errors_at(point)
        return [self._test_by_test(each, point) for each in self.errors]

    def _test_by_test(self, error: BlockError, point: Floats) -> Errors:
        block, levels = error.block, self.columns(point, error.unknowns)
        fit = reference.FirstFit(self.problem, block, self.theta(point))
        patched = Patched.of(
            reference.patches(block),
            lambda cells: fit.covariance(cells) + error.among(cells).covariance(levels)[0],
            np.zeros((len(block), 1)),
        )
        mean = block.values - fit.residuals
        return Errors(mean, patched.variance, Whitening.of_patches(patched.patches))


@dataclass(frozen=True)
class SparseNoise(Sparse, NoiseOnly):
    pass


class NoneMethod(Method):
    kind: Literal["none"] = "none"
    takes_correlated_noise = True

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        if not needs_approximation(problem, [block for block in problem.blocks if block.links]):
            return {}
        first_fit = problem.parameters.from_normal(least_squares(problem, rng))
        return references(problem, NoiseOnly(problem).errors, first_fit, rng)

    def treatment(self, problem: Problem, state: State) -> NoiseOnly:
        if "reference.0" in state:
            return SparseNoise(problem, state)
        plain = all(each.exact for each in problem.predictors.values())
        plain &= not any(block.links for block in problem.blocks)
        shared = any(block.shares_input_error for block in problem.blocks)
        return NoiseAndInputError(problem) if plain and shared else NoiseOnly(problem)
