"""The `[parameters]` and `[correlations]` tables."""

from collections.abc import Mapping
from math import inf, log
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Continuous, Discrete, Parameter, Parameters, Prior, quantiles
from calibrant.settings import Number, Positive, Section, refuse

MOST_PARAMETERS = 200

Correlation = Annotated[Number, Field(gt=-1, lt=1)]
type Correlations = Mapping[str, Mapping[str, float]]


class ParameterSection(Section):
    uniform: tuple[Number, Number] | None = None
    loguniform: tuple[Positive, Positive] | None = None
    normal: tuple[Number, Positive] | None = None
    lognormal: tuple[Positive, Positive] | None = None
    discrete: list[Number] | None = None
    weights: list[Positive] | None = None
    value: Number | None = None
    bounds: tuple[float, float] | None = None
    nominal: Number | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, Mapping | cls):
            return given
        raise refuse("Give a prior, such as { uniform = [0, 5] }, or fix it with { value = 1 }.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        form = self.exactly_one("uniform", "loguniform", "normal", "lognormal", "discrete", "value")
        for key in ("uniform", "loguniform", "bounds"):
            if (pair := getattr(self, key)) and not pair[0] < pair[1]:
                raise refuse("Give [low, high], with low below high.", key)
        if self.weights is not None and len(self.weights) != len(self.discrete or ()):
            raise refuse("Give one weight for each value of `discrete`.", "weights")
        if self.discrete is not None and not 2 <= len(set(self.discrete)) == len(self.discrete):
            raise refuse("Give two or more different values.", "discrete")
        if form == "value":
            if self.bounds or self.nominal is not None:
                raise refuse("A fixed parameter has no bounds or nominal value. Remove them.")
            return self
        if self.bounds and self.discrete:
            raise refuse("List only the values that are allowed, and remove the bounds.", "bounds")
        prior = self.prior
        if isinstance(prior, Continuous) and not (prior.low < prior.high and prior.mass > 1e-100):
            raise refuse("They leave nothing of the prior. Widen them, or move it.", "bounds")
        if self.nominal is not None:
            inside = prior.low <= self.nominal <= prior.high and (self.nominal > 0 or not prior.log)
            if not inside or self.nominal not in (self.discrete or [self.nominal]):
                raise refuse("The prior rules this value out. Change one of the two.", "nominal")
        return self

    @property
    def prior(self) -> Prior:
        if self.discrete:
            weights = np.array(self.weights or [1.0] * len(self.discrete))
            pairs = sorted(zip(self.discrete, (weights / weights.sum()).tolist(), strict=True))
            return Discrete(*map(tuple, zip(*pairs, strict=True)))
        if self.normal:
            prior = Continuous(normal=self.normal)
        elif self.lognormal:
            prior = Continuous(0.0, normal=(log(self.lognormal[0]), self.lognormal[1]), log=True)
        else:
            low, high = self.uniform or self.loguniform or (-inf, inf)
            prior = Continuous(low, high, log=self.uniform is None)
        return prior.within(*self.bounds) if self.bounds else prior


def build_parameters(
    sections: Mapping[str, ParameterSection], correlations: Correlations
) -> Parameters:
    calibrated = []
    for name, section in sections.items():
        if section.value is None:
            median = quantiles(section.prior, 0.5)[0]
            nominal = median if section.nominal is None else section.nominal
            calibrated.append(Parameter(name, section.prior, nominal))
    if not 0 < len(calibrated) <= MOST_PARAMETERS:
        raise InputError(
            f"{len(calibrated)} parameters have a prior.",
            f"Calibrate between 1 and {MOST_PARAMETERS}, and fix any others with `value`.",
            place="parameters",
        )
    fixed = {name: each.value for name, each in sections.items() if each.value is not None}
    names = [parameter.name for parameter in calibrated]
    return Parameters(tuple(calibrated), fixed, _matrix(correlations, names))


def _matrix(correlations: Correlations, names: list[str]) -> Floats | None:
    matrix, seen = np.eye(len(names)), set()
    for first, others in correlations.items():
        for second, value in others.items():
            place = f"correlations.{first}.{second}"
            for name in (first, second):
                if name not in names:
                    problem = f"{name!r} is not a calibrated parameter."
                    raise InputError(problem, suggest(name, names), place=place)
            if first == second or (second, first) in seen:
                raise InputError("This pair is already set.", "Remove it.", place=place)
            seen.add((first, second))
            i, j = names.index(first), names.index(second)
            matrix[i, j] = matrix[j, i] = value
    if np.linalg.eigvalsh(matrix)[0] < 1e-10:
        raise InputError(
            "No distribution has all these correlations at once.",
            "Weaken them, or add those that they imply: a pair left out is zero.",
            place="correlations",
        )
    return matrix if seen else None
