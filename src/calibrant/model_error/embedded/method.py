"""Checks a request before any run is spent, and makes the treatment."""

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.errors import suggest
from calibrant.model_error.embedded.expansion import Expansion
from calibrant.model_error.embedded.pilot import first_fit
from calibrant.model_error.embedded.propagation import MOST_NODES
from calibrant.model_error.embedded.settings import EmbeddedSettings
from calibrant.model_error.embedded.treatment import Embedded
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Plan, State
from calibrant.numerics.quadrature import gauss_size
from calibrant.parameters import Discrete, Parameters

MOST_COEFFICIENTS = 1000


class EmbeddedMethod(EmbeddedSettings):
    @property
    def allows_zero_noise(self) -> bool:
        return True

    def plan(self, parameters: Parameters, data: Campaign) -> Plan:
        self._check_names(parameters)
        expansion = Expansion(self, parameters, data)
        self._check_inputs(expansion)
        self._check_size(expansion)
        for name, series in data.series.items() if self.likelihood == "joint" else ():
            if (series.noise == 0).any():
                raise self.refusal(
                    "likelihood",
                    f'"joint" is singular without noise, and {name!r} has none.',
                    'Use "marginal" or "abc", or give the noise.',
                )
        return super().plan(parameters, data)

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        return first_fit(self.treatment(problem, {"rung": np.zeros(1)}), rng)

    def treatment(self, problem: Problem, state: State) -> Embedded:
        return Embedded(problem, state, settings=self)

    def _check_names(self, parameters: Parameters) -> None:
        priors = {each.name: each.prior for each in parameters.calibrated}
        for name in self.parameters or ():
            if name in parameters.fixed:
                problem, remedy = f"{name!r} is held fixed.", "Give it a prior, or leave it out."
            elif name not in priors:
                problem, remedy = f"There is no parameter {name!r}.", suggest(name, priors)
            elif isinstance(priors[name], Discrete):
                problem, remedy = f"{name!r} is discrete, so it has no spread.", "Leave it out."
            else:
                continue
            raise self.refusal("parameters", problem, remedy)
        if not self.embedded_in(parameters):
            raise self.refusal(
                "parameters",
                "There is no continuous parameter to embed the model error in.",
                'Name one or more, or use kind = "koh".',
            )

    def _check_inputs(self, expansion: Expansion) -> None:
        conditions = [dataset.conditions for dataset in expansion.data.datasets]
        inputs = [name for each in conditions for name in each.inputs]
        for name in self.varies_with:
            if any(name in each.profile for each in conditions):
                problem = f"{name!r} varies within a test, but a run has one value of a parameter."
                remedy = "Write that dependence into the simulator as a parameter, and embed it."
            elif name not in inputs:
                problem = f"There is no input {name!r}."
                remedy = suggest(name, inputs) or "List it under `data.inputs`."
            elif name not in expansion.varying_inputs:
                problem, remedy = f"{name!r} is the same in every test.", "Leave it out."
            else:
                continue
            raise self.refusal("varies_with", problem, remedy)

    def _check_size(self, expansion: Expansion) -> None:
        count = len(expansion.names)
        asked = f"Order {self.order} in {count} parameters needs"
        fewer = "Lower `order`, or embed in fewer `parameters` (`calibrant embed` ranks them)"
        key = "order" if self.order > 1 else "parameters"
        if (nodes := gauss_size(count, self.order)) > MOST_NODES:
            problem = f"{asked} a quadrature of {nodes:,} nodes, and the limit is {MOST_NODES:,}."
            raise self.refusal(key, problem, f"{fewer}.")
        if expansion.size > MOST_COEFFICIENTS:
            problem = (
                f"{asked} {expansion.size:,} coefficients; the limit is {MOST_COEFFICIENTS:,}."
            )
            raise self.refusal(key, problem, f"{fewer}, or set `correlated = false`.")
