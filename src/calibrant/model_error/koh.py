"""Kennedy and O'Hagan: `y = f(x, θ) + δ(x) + ε`, with the Gaussian process δ integrated out.

δ may also take the shape of each parameter's effect. An error as large as the one that can be
seen may then hide where it cannot, instead of being charged to a parameter.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.model_error.discrepancy import (
    Discrepancy,
    check_size,
    prepare_covariance,
    prepared_misfit,
)
from calibrant.model_error.problem import Block, Problem, Unknown
from calibrant.model_error.treatment import Method, Plan, Predictive, State, Treatment, from_normal
from calibrant.numerics.arrays import Array, Floats, end_to_end
from calibrant.numerics.gaussian import (
    Misfit,
    add_diagonal,
    add_spreads,
    block_diagonal,
    combine,
    independent,
    inverse_roots,
)
from calibrant.parameters import Parameters
from calibrant.predictor import Prediction
from calibrant.samplers.search import highest_peak
from calibrant.target import Target, Term

SLOPE_STEP = 1e-3  # in prior standard deviations
FAINT_EFFECT = 0.02  # of the strongest parameter's: the error takes half a share of this shape
PREDICTION_KERNELS = 48  # draws of like amplitude share a kernel, and so a factorisation


@dataclass(frozen=True)
class KennedyOHagan(Treatment):
    @cached_property
    def discrepancies(self) -> dict[str, Discrepancy]:
        data, shapes = self.problem.data, self._shapes(self.problem)
        return {
            name: Discrepancy.on(data, name, float(self.state[f"scale.{name}"]), shapes[name])
            for name in data.series
        }

    @cached_property
    def extras(self) -> tuple[Unknown, ...]:
        return tuple(each for block in self.problem.blocks for each in self._unknowns(block))

    def target(self) -> Target:
        problem = self.problem

        def term(block: Block) -> Term:
            unknowns, certain = self._unknowns(block), problem.certain(block)

            def prepare(z: Array) -> Array:
                return prepare_covariance(
                    self._covariance(block, from_normal(unknowns, z)), certain
                )

            return Term(len(unknowns), prepare, partial(prepared_misfit, block.values))

        def respond(z: Array) -> tuple[Prediction, ...]:
            return problem.respond(problem.parameters.from_normal(z))

        terms = tuple(map(term, problem.blocks))
        return Target(len(problem.parameters), respond, terms, problem.batch_limit(dense=True))

    def moments(self, values: Floats) -> list[tuple[Floats, Floats]]:
        moments = []
        predictions = self.problem.respond(self.theta(values))
        for block, prediction in zip(self.problem.blocks, predictions, strict=True):
            covariance = self._covariance(block, self.columns(values, self._unknowns(block)))
            if prediction.spread is not None:
                covariance = add_spreads(covariance, prediction.spread)
            moments.append((prediction.mean, covariance))
        return moments

    def predict(self, values: Floats, query: Problem) -> Predictive:
        mean, emulator = query.marginals(self.theta(values))
        model_error, shapes = np.zeros_like(mean), self._shapes(query)
        residuals = self.problem.data.values - self.problem.marginals(self.theta(values), "none")[0]
        for index, block in enumerate(self.problem.blocks):
            wanted = [
                (own, self.discrepancies[series.name])
                for series, own in zip(
                    block.series, end_to_end(map(len, block.series)), strict=True
                )
                if series.name in query.data.series
            ]
            places = [each.locate(query.data, shapes[each.name]) for _, each in wanted]
            by_amplitude = np.argsort(self.columns(values, self._unknowns(block))[:, 0])
            for draws in np.array_split(by_amplitude, min(PREDICTION_KERNELS, len(values))):
                typical = values[[draws[len(draws) // 2]]]
                whitener = inverse_roots(self._block_covariance(index, typical))[0]
                white = residuals[draws, block.cells] @ whitener.T
                for (own, discrepancy), there in zip(wanted, places, strict=True):
                    setting = self.columns(typical, discrepancy.unknowns)[0]
                    reach = whitener[:, own] @ discrepancy.cross(setting, there)
                    left = discrepancy.variance(setting, there) - np.einsum(
                        "ij,ij->j", reach, reach
                    )
                    cells = query.data.cells[discrepancy.name]
                    mean[draws, cells] += white @ reach
                    model_error[draws, cells] = np.maximum(left, 0)
        return Predictive(mean, model_error, emulator)

    def _block_covariance(self, index: int, values: Floats) -> Array:
        block = self.problem.blocks[index]
        covariance = self._covariance(block, self.columns(values, self._unknowns(block)))
        if self.problem.certain(block):
            return covariance
        return add_spreads(covariance, self.problem.respond(self.theta(values))[index].spread)

    def _unknowns(self, block: Block) -> tuple[Unknown, ...]:
        kernels = (self.discrepancies[series.name].unknowns for series in block.series)
        return (*(each for unknowns in kernels for each in unknowns), *block.noise_unknowns)

    def _covariance(self, block: Block, own: Array) -> Array:
        kernels = [self.discrepancies[series.name] for series in block.series]
        spans = end_to_end(len(kernel.unknowns) for kernel in kernels)
        parts = [each.covariance(own[:, span]) for each, span in zip(kernels, spans, strict=True)]
        return add_diagonal(block_diagonal(parts), block.noise_variance(own[:, spans[-1].stop :]))

    def _shapes(self, problem: Problem) -> dict[str, Floats]:
        slopes = _slopes(problem, self.state["first_fit"], self.state["nudged"])
        return {
            name: slopes[cells] * self.state[f"shares.{name}"]
            for name, cells in problem.data.cells.items()
            if name in self.problem.data.series
        }


class KohMethod(Method):
    kind: Literal["koh"] = "koh"

    def plan(self, parameters: Parameters, data: Campaign) -> Plan:
        check_size(data, self.kind)
        return super().plan(parameters, data)

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        parameters = problem.parameters
        with np.errstate(all="ignore"):
            z = highest_peak(_least_squares(problem), rng, parameters.nominal_coordinates)
        first_fit = parameters.from_normal(z)
        nudged = parameters.from_normal(z - SLOPE_STEP * np.where(z > 0, 1, -1))
        state = {"first_fit": first_fit, "nudged": nudged}
        slopes = _slopes(problem, first_fit, nudged)
        residuals = problem.data.values - problem.marginals(first_fit[None], "none")[0][0]
        for name, cells in problem.data.cells.items():
            misfit = np.sqrt(np.mean(residuals[cells] ** 2))
            state[f"scale.{name}"] = np.maximum(0.2 * problem.data.series[name].scale, misfit)
            state[f"shares.{name}"] = _shares(slopes[cells])
        return state

    def treatment(self, problem: Problem, state: State) -> KennedyOHagan:
        return KennedyOHagan(problem, state)


def _least_squares(problem: Problem) -> Target:
    """Independent errors, with each output's noise raised to its own misfit."""
    data = problem.data

    def misfit(z: Floats) -> Misfit:
        residuals = data.values - problem.marginals(problem.parameters.from_normal(z), "none")[0]
        parts = []
        for name, series in data.series.items():
            own, noise = residuals[:, data.cells[name]], np.nan_to_num(series.noise) ** 2
            excess = np.mean(own**2 - noise, axis=1, keepdims=True)
            parts.append(independent(own, noise + np.maximum(excess, (1e-3 * series.scale) ** 2)))
        return combine(parts)

    return Target.whole(len(problem.parameters), misfit, problem.batch_limit(dense=False))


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
