"""The `[parameters]` and `[correlations]` tables."""

from collections.abc import Mapping
from math import inf, log
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Continuous, Discrete, Parameter, Parameters, Prior, quantiles
from calibrant.parameters.reshaped import reshaped
from calibrant.settings import Number, Positive, Section, refuse

MOST_PARAMETERS = 200
MOST_LISTED = 5000  # with the fixed ones
FORMS = ("uniform", "loguniform", "normal", "lognormal", "discrete", "posterior", "value")

Correlation = Annotated[Number, Field(gt=-1, lt=1)]
type Correlations = Mapping[str, Mapping[str, float]]


class Taken(Section):
    """What a parameter took from an earlier posterior. Saved results hold it."""

    folder: str
    values: tuple[float, ...] = ()  # if it is discrete
    shares: tuple[float, ...] = ()
    normal: tuple[Number, Positive] = (0.0, 1.0)
    log: bool = False
    bounds: tuple[float, float] = (-inf, inf)
    knots: tuple[tuple[Number, Number], ...] = ()
    correlations: dict[str, Number] = Field(default_factory=dict)  # within the same folder

    @property
    def prior(self) -> Prior:
        if self.values:
            return Discrete(self.values, self.shares)
        return reshaped(Continuous(*self.bounds, self.normal, self.log), self.knots)


class ParameterSection(Section):
    uniform: tuple[Number, Number] | None = None
    loguniform: tuple[Positive, Positive] | None = None
    normal: tuple[Number, Positive] | None = None
    lognormal: tuple[Positive, Positive] | None = None
    discrete: list[Number] | None = None
    weights: list[Positive] | None = None
    value: Number | None = None
    posterior: Path | None = None  # a folder of results
    column: str | None = None  # of its samples, if not this parameter's name
    taken: Taken | None = None  # filled in from `posterior`
    bounds: tuple[float, float] | None = None
    nominal: Number | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, Mapping | cls):
            return given
        raise refuse("Give a prior, such as { uniform = [0, 5] }, or fix it with { value = 1 }.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        form = self.exactly_one(*FORMS)
        for key in ("column", "taken"):
            if getattr(self, key) is not None and form != "posterior":
                raise refuse("This goes with `posterior`. Remove it.", key)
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
        if form == "posterior" and self.taken is None:
            return self  # checked again once it has been read
        prior = self.prior
        if self.bounds and isinstance(prior, Discrete):
            raise refuse("List only the values that are allowed, and remove the bounds.", "bounds")
        if isinstance(prior, Continuous) and not (prior.low < prior.high and prior.mass > 1e-100):
            raise refuse("They leave nothing of the prior. Widen them, or move it.", "bounds")
        if self.nominal is not None:
            inside = prior.low <= self.nominal <= prior.high and (self.nominal > 0 or not prior.log)
            if not inside or (isinstance(prior, Discrete) and self.nominal not in prior.values):
                raise refuse("The prior rules this value out. Change one of the two.", "nominal")
        return self

    @property
    def prior(self) -> Prior:
        if self.discrete:
            weights = np.array(self.weights or [1.0] * len(self.discrete))
            pairs = sorted(zip(self.discrete, (weights / weights.sum()).tolist(), strict=True))
            return Discrete(*map(tuple, zip(*pairs, strict=True)))
        if self.taken:
            prior = self.taken.prior
        elif self.normal:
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
    if len(sections) > MOST_LISTED:
        problem = f"There are {len(sections):,}, and the limit is {MOST_LISTED:,}."
        raise InputError(problem, "Write the fixed ones into the simulator.", place="parameters")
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
    return Parameters(tuple(calibrated), fixed, _matrix(correlations, _taken(sections), names))


def _taken(sections: Mapping[str, ParameterSection]) -> dict[tuple[str, str], float]:
    """The correlations that came with earlier posteriors, each pair in both orders."""
    taken = {name: each.taken for name, each in sections.items() if each.taken}
    return {
        (name, other): value
        for name, each in taken.items()
        for other, value in each.correlations.items()
        if other != name and other in taken and taken[other].folder == each.folder
    }


def _matrix(
    correlations: Correlations, taken: Mapping[tuple[str, str], float], names: list[str]
) -> Floats | None:
    matrix, seen = np.eye(len(names)), set(taken)
    for (first, second), value in taken.items():
        matrix[names.index(first), names.index(second)] = value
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
