"""`kind = "hierarchical"`: each group of tests has its own parameters, from one population."""

from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from calibrant.data.campaign import Campaign
from calibrant.data.group_names import spelling
from calibrant.errors import suggest
from calibrant.model_error.hierarchical.groups import BY_TEST, Groups
from calibrant.model_error.hierarchical.population import Varying
from calibrant.model_error.hierarchical.treatment import Hierarchical
from calibrant.model_error.hierarchical.tuning import tune
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Method, Plan, State
from calibrant.parameters import Continuous, Parameters

MOST_UNKNOWNS = 80  # spreads and correlations; more are out of reach without gradients


class HierarchicalMethod(Method):
    kind: Literal["hierarchical"] = "hierarchical"
    parameters: tuple[str, ...] | None = None  # default: all that are continuous
    group: Annotated[str, Field(min_length=1)] | None = None  # default: the test
    correlated: Annotated[bool, Field(strict=True)] = True

    @property
    def tags(self) -> tuple[str, ...]:
        return (self.group,) if self.group else ()

    def plan(self, parameters: Parameters, data: Campaign) -> Plan:
        if (count := len(self._varying(parameters).unknowns)) > MOST_UNKNOWNS:
            problem = (
                f"The population has {count} unknowns, and at most {MOST_UNKNOWNS} can be sampled."
            )
            raise self.refusal("parameters", problem, "List fewer, or set `correlated = false`.")
        names = Groups(data, self.group or BY_TEST).names
        if len(names) < 2:
            remedy = 'Name a column that tells two or more apart, or use kind = "embedded".'
            raise self.refusal(
                "group", "One group says nothing of a spread between groups.", remedy
            )
        spelt: dict[str | float, str] = {}
        for name in names if self.group else ():
            first = spelt.setdefault(key := spelling(name), name)
            if first != name and isinstance(key, str):
                problem = (
                    f"The groups {first!r} and {name!r} differ only in letter case or spacing."
                )
                raise self.refusal("group", problem, "Spell them alike, or rename one.")
        return super().plan(parameters, data)

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        with np.errstate(all="ignore"):
            return tune(self.treatment(problem, {}).likelihood, rng).state

    def treatment(self, problem: Problem, state: State) -> Hierarchical:
        varying = self._varying(problem.parameters)
        return Hierarchical(problem, state, varying=varying, tag=self.group or BY_TEST)

    def _varying(self, parameters: Parameters) -> Varying:
        allowed = [
            each.name for each in parameters.calibrated if isinstance(each.prior, Continuous)
        ]
        names = tuple(dict.fromkeys(allowed if self.parameters is None else self.parameters))
        for name in names:
            if name in parameters.fixed or (name in parameters.names and name not in allowed):
                problem = f"{name!r} is fixed or discrete, so it cannot vary between groups."
                raise self.refusal(
                    "parameters", problem, "Remove it, or give it a continuous prior."
                )
            if name not in allowed:
                problem = f"{name!r} is not in [parameters]."
                raise self.refusal("parameters", problem, suggest(name, allowed))
        if not names:
            problem = "No parameter varies between groups."
            raise self.refusal("parameters", problem, "List one or more with a continuous prior.")
        return Varying(parameters, names, self.correlated)
