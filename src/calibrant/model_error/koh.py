"""Kennedy and O'Hagan: `y = f(x, θ) + δ(x) + ε`, with the Gaussian process δ integrated out.

δ may also take the shape of each parameter's effect. An error as large as the one that can be
seen may then hide where it cannot, instead of being charged to a parameter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from calibrant.data.campaign import Campaign
from calibrant.model_error import blending
from calibrant.model_error.block import Block
from calibrant.model_error.block_error import BlockError
from calibrant.model_error.discrepancy import (
    Discrepancy,
    Places,
    prepare_covariance,
    prepared_misfit,
)
from calibrant.model_error.first_fit import least_squares
from calibrant.model_error.problem import Problem
from calibrant.model_error.sparse import Sparse, needs_approximation, references
from calibrant.model_error.treatment import Method, Plan, Predictive, State, Treatment
from calibrant.model_error.unknown import Unknown, from_normal
from calibrant.numerics.arrays import Array, Floats, Indices, chunks, thinned
from calibrant.numerics.gaussian import add_diagonal, add_spreads, inverse_roots
from calibrant.numerics.machine import in_threads
from calibrant.parameters import Parameters
from calibrant.predictor import Prediction
from calibrant.target import Target, Term

MOST_SHARING = 6  # outputs; each pair has a correlation to infer
SLOPE_STEP = 1e-3  # in prior standard deviations
FAINT_EFFECT = 0.02  # of the strongest parameter's: the error takes half a share of this shape
PREDICTION_KERNELS = 48  # draws of like amplitude share a kernel, and so a factorisation
COVARIANCE_KERNELS = 16  # draws of a discrepancy's settings, behind its covariance in new tests
NEIGHBOURS = 600  # measurements that this covariance is conditioned on


@dataclass(frozen=True)
class KennedyOHagan(Treatment):
    """The outputs of a data set share one discrepancy if the problem is `joint`."""

    @cached_property
    def errors(self) -> tuple[BlockError, ...]:
        data, shapes = self.problem.data, self.shapes(self.problem)

        def kernels(block: Block) -> Iterator[Discrepancy]:
            for group in [block.series] if self.problem.joint else zip(block.series, strict=True):
                scales = {each.name: float(self.state[f"scale.{each.name}"]) for each in group}
                yield Discrepancy.on(data, scales, shapes)

        return tuple(BlockError(block, tuple(kernels(block))) for block in self.problem.blocks)

    @cached_property
    def extras(self) -> tuple[Unknown, ...]:
        return tuple(each for error in self.errors for each in error.unknowns)

    def target(self) -> Target:
        problem = self.problem

        def term(error: BlockError) -> Term:
            unknowns, certain = error.unknowns, problem.certain(error.block)

            def factorise(values: Floats) -> Array:
                return prepare_covariance(error.covariance(values), certain)

            def prepare(z: Array) -> Array:
                values = from_normal(unknowns, z)
                return in_threads(factorise, values, numbers=len(error.block) ** 2)

            return Term(len(unknowns), prepare, partial(prepared_misfit, error.block.values))

        def respond(z: Array) -> tuple[Prediction, ...]:
            return problem.respond(problem.parameters.from_normal(z))

        terms, limit = tuple(map(term, self.errors)), problem.batch_limit(dense=True)
        return Target(
            len(problem.parameters),
            respond,
            terms,
            limit,
            many_tails=problem.many_tails,
            quick_misfits=all(map(problem.certain, problem.blocks)),
        )

    def moments(self, values: Floats) -> list[tuple[Floats, Floats]]:
        moments = []
        predictions = self.problem.respond(self.theta(values))
        for error, prediction in zip(self.errors, predictions, strict=True):
            own = self.columns(values, error.unknowns)
            covariance = in_threads(error.covariance, own, numbers=len(error.block) ** 2)
            moments.append((prediction.mean, add_spreads(covariance, prediction.spread)))
        return moments

    def predict(self, values: Floats, query: Problem) -> Predictive:
        mean, emulator = blending.marginals(query, self.theta(values))
        model_error, shapes = np.zeros(mean.shape), self.shapes(query)
        residuals = self.problem.marginals(self.theta(values), "none")[0]
        np.subtract(self.problem.data.values, residuals, out=residuals)
        for index, error in enumerate(self.errors):
            for position, kernel in enumerate(error.kernels):
                if len(cells := _cells_of(kernel, query.data)):
                    places = kernel.locate(query.data, shapes)
                    own = slice(cells[0], cells[-1] + 1) if (np.diff(cells) == 1).all() else cells
                    shift, model_error[:, own] = self.discrepancy_at(
                        values, residuals[:, error.block.cells], index, position, places
                    )
                    mean[:, own] += shift
        return Predictive(mean, model_error, emulator)

    def discrepancy_at(
        self, values: Floats, residuals: Floats, index: int, position: int, places: Places
    ) -> tuple[Floats, Floats]:
        """The mean and variance [draws, places] of one block's kernel at this position."""
        error = self.errors[index]
        kernel, own = error.kernels[position], self.columns(values, error.unknowns)
        settings = error.settings(own)[position]
        mean, variance = np.empty((2, len(values), len(places.test)))
        alike = np.array_split(np.argsort(settings[:, 0]), min(PREDICTION_KERNELS, len(values)))
        typical = np.array([draws[len(draws) // 2] for draws in alike])

        def condition(groups: Indices, covariances: Floats) -> None:
            for group, whitener in zip(groups, inverse_roots(covariances), strict=True):
                draws, setting = alike[group], settings[typical[group]]
                reach = whitener[:, error.cells[position]] @ kernel.cross(setting, places)
                mean[draws] = residuals[draws] @ whitener.T @ reach
                left = kernel.variance(setting, places) - np.einsum("ij,ij->j", reach, reach)
                variance[draws] = np.maximum(left, 0)

        for part in chunks(len(alike), self.problem.batch_limit(dense=True)):
            covariances = error.covariance(own[typical[part]])
            if not self.problem.certain(error.block):
                prediction = self.problem.respond(self.theta(values[typical[part]]))[index]
                covariances = add_spreads(covariances, prediction.spread)
            groups, numbers = np.arange(len(alike))[part], len(kernel) * len(places.test)
            in_threads(condition, groups, covariances, numbers=numbers)
        return mean, variance

    def discrepancy_covariance(self, values: Floats, query: Problem) -> Floats:
        covariance, data = super().discrepancy_covariance(values, query), query.data
        values, shapes = thinned(values, COVARIANCE_KERNELS), self.shapes(query)
        for error in self.errors:
            levels = self.columns(values, error.block.noise_unknowns)
            noise = error.block.noise_variance(levels).mean(axis=0)
            settings = error.settings(self.columns(values, error.unknowns))
            for kernel, own, drawn in zip(error.kernels, error.cells, settings, strict=True):
                if len(cells := _cells_of(kernel, data)):
                    left = _unexplained(kernel, drawn, noise[own], data, shapes)
                    covariance[np.ix_(cells, cells)] = sum(left) / len(drawn)
        return covariance

    def shapes(self, problem: Problem) -> dict[str, Floats]:
        slopes = _slopes(problem, self.state["first_fit"], self.state["nudged"])
        return {
            name: slopes[cells] * self.state[f"shares.{name}"]
            for name, cells in problem.data.cells.items()
            if name in self.problem.data.series
        }


@dataclass(frozen=True)
class SparseKennedyOHagan(Sparse, KennedyOHagan):
    pass


class KohMethod(Method):
    kind: Literal["koh"] = "koh"
    shared: Annotated[bool, Field(strict=True)] = False
    takes_correlated_noise = True

    def plan(self, parameters: Parameters, data: Campaign) -> Plan:
        most = max(len(dataset.series) for dataset in data.datasets)
        if self.shared and not 2 <= most <= MOST_SHARING:
            problem = f"From 2 to {MOST_SHARING} measured outputs can share an error, not {most}."
            raise self.refusal("shared", problem, "Remove the key.")
        return super().plan(parameters, data)

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        parameters, z = problem.parameters, least_squares(problem, rng)
        first_fit = parameters.from_normal(z)
        nudged = parameters.from_normal(z - SLOPE_STEP * np.where(z > 0, 1, -1))
        state = {"first_fit": first_fit, "nudged": nudged}
        slopes = _slopes(problem, first_fit, nudged)
        residuals = problem.data.values - problem.marginals(first_fit[None], "none")[0][0]
        for name, cells in problem.data.cells.items():
            misfit = np.sqrt(np.mean(residuals[cells] ** 2))
            state[f"scale.{name}"] = np.maximum(0.2 * problem.data.series[name].scale, misfit)
            state[f"shares.{name}"] = _shares(slopes[cells])
        exact = self.treatment(problem, state)
        if needs_approximation(exact.problem, exact.problem.blocks):
            state |= references(exact.problem, exact.errors, first_fit, rng)
        return state

    def treatment(self, problem: Problem, state: State) -> KennedyOHagan:
        kind = SparseKennedyOHagan if "reference.0" in state else KennedyOHagan
        return kind(replace(problem, joint=self.shared), state)


def _unexplained(
    kernel: Discrepancy, settings: Floats, noise: Floats, new: Campaign, shapes: dict[str, Floats]
) -> Iterator[Floats]:
    """For each setting: the covariance in the new tests, given the measurements nearest to them."""
    there, places = kernel.moved_to(new, shapes), kernel.locate(new, shapes)
    ties = np.abs(kernel.cross(settings[0], places)).max(axis=1)
    nearest = np.argsort(-ties)[:NEIGHBOURS]
    known = kernel.among(kernel.places.take(nearest))
    for setting in settings:
        measured = add_diagonal(known.covariance(setting[None]), noise[nearest])
        reach = inverse_roots(measured)[0] @ known.cross(setting, places)
        yield there.covariance(setting[None])[0] - reach.T @ reach


def _cells_of(kernel: Discrepancy, data: Campaign) -> Indices:
    """Those of the kernel's outputs, in its own order."""
    spans = [data.cells[name] for name in kernel.scales if name in data.cells]
    ranges = (np.arange(span.start, span.stop) for span in spans)
    return np.concatenate([np.empty(0, np.intp), *ranges])


def _slopes(problem: Problem, centre: Floats, nudged: Floats) -> Floats:
    """[cells, parameters], per width of each parameter's range; zero where there is none."""
    points = np.vstack([centre, np.where(np.eye(len(centre), dtype=bool), nudged, centre)])
    outputs = problem.marginals(points, "none")[0]
    steps = problem.parameters.to_unit(nudged) - problem.parameters.to_unit(centre)
    with np.errstate(all="ignore"):
        slopes: Floats = (outputs[1:] - outputs[0]).T / steps
    return np.where(np.isfinite(slopes), slopes, 0.0)


def _shares(slopes: Floats) -> Floats:
    """Multipliers that give the shapes a mean square of one in all, in equal shares."""
    effects = np.mean(slopes**2, axis=0)
    if not effects.any():
        return effects
    softened = effects + FAINT_EFFECT**2 * effects.max()
    multipliers: Floats = 1 / np.sqrt(softened * np.sum(effects / softened))
    return multipliers
