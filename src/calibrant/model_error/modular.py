"""Wu's modular method: most tests train a discrepancy at the nominal values, the rest calibrate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
from numpy.random import Generator

from calibrant.allocation import Allocation, allocate
from calibrant.data.campaign import Campaign
from calibrant.data.features import Features
from calibrant.errors import InputError, SimulatorError
from calibrant.finding import Finding
from calibrant.model_error import blending
from calibrant.model_error.anchoring import anchored
from calibrant.model_error.bias import Bias, biases_of
from calibrant.model_error.block import Block
from calibrant.model_error.discrepancy import prepare_covariance, prepared_misfit
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import (
    Method,
    Plan,
    Predictive,
    State,
    Treatment,
    for_every_draw,
)
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import Conditional, add_spreads, block_diagonal, leave_groups_out
from calibrant.parameters import Parameters
from calibrant.predictor import Prediction
from calibrant.settings import Share
from calibrant.target import Target, Term

MOST_CELLS = 5000  # of one output: each step factorises a matrix of this side
SELF_TEST_SHIFT = 0.25  # of each prior's spread
MOVED = "moved."  # begins the keys of the state that the self-test uses


@dataclass(frozen=True)
class Modular(Treatment):
    has_evidence = False

    @property
    def extras(self) -> tuple[Unknown, ...]:
        return ()

    @cached_property
    def calibration(self) -> Indices:
        return self.state["calibration"].astype(np.intp)

    @cached_property
    def fitted(self) -> Problem:
        data = self.problem.data.only(self.calibration)
        return replace(self.problem, data=data.with_full_covariance())

    @cached_property
    def biases(self) -> dict[str, Bias]:
        return biases_of(self.problem.data, self.state)

    @property
    def estimates(self) -> Mapping[str, float]:
        return {
            unknown.name: value
            for bias in self.biases.values()
            for unknown, value in zip(bias.unknowns, bias.setting.tolist(), strict=True)
        }

    def findings(self, values: Floats, rng: Generator) -> list[Finding]:
        moved = {k.removeprefix(MOVED): x for k, x in self.state.items() if k.startswith(MOVED)}
        shift = moved["nominal"] - self.state["nominal"]
        return [anchored(values, replace(self, state={**self.state, **moved}), shift, rng)]

    def target(self) -> Target:
        fitted = self.fitted

        def term(block: Block, correction: tuple[Floats, Floats]) -> Term:
            prepared = prepare_covariance(correction[1], fitted.certain(block))
            return Term(
                0, lambda _: prepared, partial(prepared_misfit, block.values - correction[0])
            )

        def respond(z: Floats) -> tuple[Prediction, ...]:
            return fitted.respond(fitted.parameters.from_normal(z))

        terms = tuple(map(term, fitted.blocks, self._corrections, strict=True))
        return Target(len(fitted.parameters), respond, terms, fitted.batch_limit(dense=True))

    def moments(self, values: Floats) -> list[tuple[Floats, Floats]]:
        pairs = zip(self.fitted.respond(values), self._corrections, strict=True)
        return [
            (prediction.mean + shift, add_spreads(covariance, prediction.spread))
            for prediction, (shift, covariance) in pairs
        ]

    def leave_out(self, values: Floats) -> Conditional:
        """Each test is left out of whichever it informs: the discrepancy or the posterior."""
        data, calibrating = self.problem.data, super().leave_out(values)
        mean, variance = self.problem.marginals(values)
        errors, training = data.values - mean, ~np.isin(data.cell_tests, self.calibration)
        for name, bias in self.biases.items():
            cells = np.arange(len(training))[data.cells[name]][training[data.cells[name]]]
            covariance, test = bias.covariance(bias.setting[None]), bias.kernel.places.test
            left = leave_groups_out(bias.residuals[None], covariance, test, len(data.labels))
            errors[:, cells] -= bias.residuals - left.errors
            variance[:, cells] += left.variance
        errors[:, ~training], variance[:, ~training] = calibrating.errors, calibrating.variance
        log_density = np.zeros((len(values), len(data.labels)))
        log_density[:, self.calibration] = calibrating.log_density
        return Conditional(errors, variance, log_density)

    def predict(self, values: Floats, query: Problem) -> Predictive:
        mean, emulator = blending.marginals(query, values)
        model_error = np.zeros(mean.shape[1])
        for name, cells in query.data.cells.items():
            if bias := self.biases.get(name):
                places = bias.kernel.locate(query.data, {})
                shift, reach = bias.at(places)
                mean[:, cells] += shift
                left = bias.kernel.variance(bias.setting, places) - np.sum(reach**2, axis=0)
                model_error[cells] = np.maximum(left, 0)
        return Predictive(mean, for_every_draw(model_error, mean), emulator)

    def discrepancy_covariance(self, values: Floats, query: Problem) -> Floats:
        covariance, data = super().discrepancy_covariance(values, query), query.data
        for name in data.series.keys() & self.biases.keys():
            bias, own = self.biases[name], data.cells[name]
            reach = bias.at(bias.kernel.locate(data, {}))[1]
            prior = bias.kernel.moved_to(data, {}).covariance(bias.setting[None])[0]
            covariance[own, own] = prior - reach.T @ reach
        return covariance

    @cached_property
    def _corrections(self) -> list[tuple[Floats, Floats]]:
        """Per block of `fitted`: the discrepancy's mean, and its covariance with the noise."""
        corrections, data = [], self.fitted.data
        for block in self.fitted.blocks:
            shifts, covariances = [], []
            for series in block.series:
                bias = self.biases[series.name]
                there = bias.kernel.moved_to(data, {})
                shift, reach = bias.at(bias.kernel.locate(data, {}))
                shifts.append(shift)
                covariances.append(there.covariance(bias.setting[None]) - reach.T @ reach)
            levels = np.array([[self.estimates[each.name] for each in block.noise_unknowns]])
            covariance = add_spreads(block_diagonal(covariances), block.noise_spread(levels))
            corrections.append((np.concatenate(shifts), covariance))
        return corrections


class ModularMethod(Method):
    kind: Literal["modular"] = "modular"
    calibration_share: Share = 0.25
    initial_share: Share = 0.05
    uniformity: Literal["wrap-around", "centred"] = "wrap-around"
    needs_nominal = True
    takes_correlated_noise = True

    def allocations(self, data: Campaign) -> list[Allocation]:
        """One for each data set."""
        allocations = []
        for conditions in (dataset.conditions for dataset in data.datasets):
            features = Features.spanning(conditions.inputs)
            try:
                allocation = allocate(
                    features.encode(conditions.inputs, len(conditions.labels)),
                    calibration_share=self.calibration_share,
                    initial_share=self.initial_share,
                    uniformity=self.uniformity,
                )
            except InputError as error:
                raise self.refusal("kind", error.problem, error.remedy) from None
            allocations.append(allocation)
        return allocations

    def plan(self, parameters: Parameters, data: Campaign) -> Plan:
        for name, series in data.series.items():
            if len(series) > MOST_CELLS:
                problem = (
                    f"{name!r} has {len(series):,} measurements, and the limit is {MOST_CELLS:,}."
                )
                raise self.refusal("kind", problem, 'Use kind = "koh", which has no limit.')
        if any(dataset.noise_spans_tests for dataset in data.datasets):
            problem = "The noise is correlated between tests, and this method splits them in two."
            raise self.refusal("kind", problem, 'Use kind = "koh".')
        pairs = zip(self.allocations(data), data.tests, strict=True)
        calibration = np.sort(np.concatenate([own.start + each.calibration for each, own in pairs]))
        for name, cells in data.cells.items():
            if np.sum(~np.isin(data.cell_tests[cells], calibration)) < 2:
                raise self.refusal(
                    "kind",
                    f"The discrepancy tests hold fewer than two measurements of {name!r}.",
                    'Use kind = "koh", which does not split the tests.',
                )
        return Plan(calibration, (parameters.nominal, _moved_nominal(parameters)))

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        others = real.only(np.setdiff1d(np.arange(len(real.data.labels)), plan.calibration))
        state = {"calibration": plan.calibration.astype(float)}
        for prefix, nominal in zip(("", MOVED), plan.runs_elsewhere, strict=True):
            mean, variance = others.marginals(nominal[None])
            if not np.isfinite(mean).all():
                label = others.data.labels[others.data.cell_tests[np.argmax(~np.isfinite(mean))]]
                raise SimulatorError(
                    f"The discrepancy needs a run of test {label} at "
                    f"{real.parameters.named(nominal)}, and that run failed.",
                    'Choose other nominal values, or kind = "koh".',
                )
            own = {"nominal": nominal, "residuals": others.data.values - mean[0]}
            own["residual_variance"] = variance[0]
            for name, bias in biases_of(problem.data, state | own).items():
                own[f"setting.{name}"] = bias.most_likely(rng)
            state |= {prefix + key: value for key, value in own.items()}
        return state

    def treatment(self, problem: Problem, state: State) -> Modular:
        return Modular(problem, state)


def _moved_nominal(parameters: Parameters) -> Floats:
    """Each nominal value shifted towards the middle of its prior."""
    z = np.clip(parameters.nominal_coordinates, -2, 2)
    moved: Floats = parameters.from_normal(z + SELF_TEST_SHIFT * np.where(z > 0, -1, 1))
    return moved
