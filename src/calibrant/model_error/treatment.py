"""The model-error seam: extra unknowns, a likelihood and a predictive distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from calibrant.allocation import Allocation
from calibrant.data.campaign import Campaign
from calibrant.data.dataset import Series
from calibrant.errors import InputError
from calibrant.finding import Finding
from calibrant.model_error.problem import Problem
from calibrant.model_error.unknown import Unknown, from_normal
from calibrant.numerics.arrays import Array, Floats, Indices, in_chunks, namespace
from calibrant.numerics.gaussian import Conditional, leave_groups_out
from calibrant.numerics.whitening import Whitening
from calibrant.parameters import Parameters
from calibrant.settings import Section
from calibrant.target import Target, log_prior

# Of an output's variation. It keeps a likelihood finite where neither noise nor model error acts.
LEAST_NOISE = 1e-6
# A target that takes fewer points at once is large enough to repay its compilation for a GPU.
LARGE_BELOW = 16

# What a treatment fitted before sampling, and needs again to predict. Results store it.
type State = Mapping[str, Floats]
# From adjacent cells to their part of `Treatment.scatter`. It calls no user's code.
type Scatter = Callable[[slice], Floats]


class Predictive(NamedTuple):
    """The true value given each draw, on the modelled scale. All are [draws, cells]."""

    mean: Floats
    model_error: Floats  # a variance
    emulator: Floats  # a variance


def for_every_draw(variance: Floats | float, mean: Floats) -> Floats:
    """A variance of `Predictive` that the draws share: it takes neither memory nor time."""
    return np.broadcast_to(variance, mean.shape)


class Errors(NamedTuple):
    """Of one block's measurements, at one point."""

    mean: Floats
    variance: Floats
    whitening: Whitening

    @classmethod
    def of(cls, mean: Floats, spread: Floats, whitening: Whitening | None = None) -> Errors:
        """From `moments` for a batch of one, which give the whitening too unless it is known."""
        variance = spread[0] if spread.ndim == 2 else spread[0].diagonal()
        return cls(mean[0], variance, whitening or Whitening.of_spread(spread[0]))


@dataclass(frozen=True)
class Treatment(ABC):
    """`values` are always [batch, parameters then extras], in the user's units."""

    problem: Problem
    state: State = field(default_factory=dict)

    # False if the likelihood is not a density of all the data, so that it has no evidence.
    has_evidence: ClassVar[bool] = True
    portable: ClassVar[bool] = True  # JAX can compile its target

    @property
    @abstractmethod
    def extras(self) -> tuple[Unknown, ...]: ...

    @abstractmethod
    def target(self) -> Target:
        """Its coordinates are in the order of `names`."""

    @abstractmethod
    def moments(self, values: Floats) -> Sequence[tuple[Floats, Floats]]:
        """Per block of `fitted`: the measurements' mean, and their variance or covariance.

        Where a matrix would be too large it may give variances; `errors_at` keeps the correlations.
        """

    @abstractmethod
    def predict(self, values: Floats, query: Problem) -> Predictive:
        """At the cells of `query`, taken as new tests."""

    @property
    def on_device(self) -> bool:
        return self.portable and self.problem.on_device

    @cached_property
    def fastest_target(self) -> Target:
        """`target`, on the GPU if it can be and is large."""
        target = self.target()
        if not self.on_device or target.batch_limit >= LARGE_BELOW:
            return target
        from calibrant.samplers.device import with_compiled_terms

        return replace(with_compiled_terms(target), on_device=True)

    def errors_at(self, point: Floats) -> list[Errors]:
        """Per block of `fitted`, at [1, unknowns], with correlations however many the cells."""
        return [Errors.of(*each) for each in self.moments(point)]

    def scatter(self, values: Floats, query: Problem) -> Floats | None:
        """[draws, points, cells]: true values with their model error, if that is no Gaussian."""
        by_cells = self.scatter_by_cells(values, query)
        return by_cells and by_cells(slice(None))

    def scatter_by_cells(self, values: Floats, query: Problem) -> Scatter | None:
        """`scatter` a few cells at a time, so that the whole need never be held."""
        return None

    def discrepancy_covariance(self, values: Floats, query: Problem) -> Floats:
        """[cells, cells]: what the data leave unknown of a discrepancy, averaged over the draws."""
        return np.zeros((len(query.data.values),) * 2)

    @property
    def fitted(self) -> Problem:
        """The part of the problem that is in the likelihood."""
        return self.problem

    @property
    def known_groups(self) -> Mapping[str, Sequence[str]]:
        """By tag, the groups that have their own parameters. A query needs each of these tags."""
        return {}

    @property
    def sharing(self) -> Indices | None:
        """Each fitted cell's group, if the cells of a group share one draw of the parameters."""
        return None

    @property
    def estimates(self) -> Mapping[str, float]:
        """Unknowns of the model error that were set once, not sampled."""
        return {}

    @property
    def hint(self) -> Floats:
        """A point of the target's shared coordinates that is worth searching from."""
        start = self.problem.start
        return np.pad(start, (0, self.target().shared - len(start)))

    @property
    def hints(self) -> Floats:
        """[any, shared coordinates]: `hint`, then the same with each other guess of the problem."""
        if (guesses := self.problem.guesses) is None:
            return self.hint[None]
        hints = np.tile(self.hint, (len(guesses), 1))
        hints[1:, : guesses.shape[1]] = guesses[1:]
        return hints

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.problem.parameters.names, *(extra.name for extra in self.extras))

    def theta(self, values: Array) -> Array:
        return values[:, : len(self.problem.parameters)]

    def columns(self, values: Array, unknowns: Sequence[Unknown]) -> Array:
        return values[:, np.array([self.names.index(each.name) for each in unknowns], dtype=int)]

    def values(self, z: Array) -> Array:
        count = len(self.problem.parameters)
        theta = self.problem.parameters.from_normal(z[:, :count])
        return namespace(z).concatenate([theta, from_normal(self.extras, z[:, count:])], axis=1)

    def log_prior_density(self, z: Floats) -> Floats:
        """Of the values that `z` maps to, in the user's units."""
        count = len(self.problem.parameters)
        total: Floats = self.problem.parameters.log_density(z[:, :count])
        for extra, column in zip(self.extras, z.T[count:], strict=True):
            total = total + extra.prior.log_density(extra.prior.from_normal(column))
        return total

    def log_posterior(self, z: Floats, sampled: Floats) -> Floats:
        """The sampler's log posterior at `z`, as a density in the user's units."""
        change = self.log_prior_density(z) - log_prior(z) + self.fitted.data.log_jacobian.sum()
        density: Floats = sampled + change.reshape(sampled.shape)
        return density

    def noise_level(self, values: Floats, series: str) -> Floats:
        """[batch, 1]: a series' inferred noise, or NaN if it has none."""
        name = f"{series}.noise"
        if name in self.names:
            return values[:, [self.names.index(name)]]
        return np.full((len(values), 1), self.estimates.get(name, np.nan))

    def noise(self, values: Floats, series: Series) -> Floats:
        """[batch, cells]: the sd of each measurement's noise, whether stated or inferred."""
        return np.where(np.isnan(series.noise), self.noise_level(values, series.name), series.noise)

    def handover(self, values: Floats, rng: Generator) -> dict[str, Floats]:
        """The draws that the next code should use, by column."""
        return dict(zip(self.problem.parameters.names, self.theta(values).T, strict=True))

    def details(self, values: Floats) -> Mapping[str, Any]:
        """Fields that this kind adds to the summary."""
        return {}

    def findings(self, values: Floats, rng: Generator) -> Sequence[Finding]:
        """What only this kind can tell."""
        return ()

    def pointwise(self, values: Floats) -> Floats:
        """[batch, cells of `fitted`]: each one's log density given all the others."""
        cells = np.arange(len(self.fitted.data.values))
        return self._condition(values, cells).log_density + self.fitted.data.log_jacobian

    def leave_out(self, values: Floats) -> Conditional:
        """Each test of the problem as the other tests and each draw predict it."""
        return self._condition(values, self.fitted.data.cell_tests)

    def without(self, test: int) -> Self:
        """The same unknowns and priors, with one test of the problem left out."""
        return replace(self, problem=replace(self.problem, data=self.problem.data.muted(test)))

    def _condition(self, values: Floats, group: Indices) -> Conditional:
        target = self.fastest_target
        if target.on_device and all(spread.ndim == 3 for _, spread in self.moments(values[:1])):
            from calibrant.model_error.on_device import conditional

            return conditional(self.moments, self.fitted.blocks, values, group, target.batch_limit)

        def evaluate(part: Floats) -> Conditional:
            errors, variances, log_density = [], [], np.zeros((len(part), group.max() + 1))
            for block, (mean, spread) in zip(self.fitted.blocks, self.moments(part), strict=True):
                present, local = np.unique(group[block.cells], return_inverse=True)
                each = leave_groups_out(block.values - mean, spread, local, len(present))
                errors.append(each.errors)
                variances.append(np.broadcast_to(each.variance, mean.shape))
                log_density[:, present] += each.log_density
            return Conditional(np.hstack(errors), np.hstack(variances), log_density)

        return in_chunks(evaluate, values, self.target().batch_limit)


@dataclass(frozen=True)
class Plan:
    """What a treatment will need, known before any run is spent."""

    calibration: Indices  # the tests in the likelihood, rising
    # Parameter vectors at which the other tests need real runs.
    runs_elsewhere: tuple[Floats, ...] = ()


class Method(Section, ABC):
    """The `[model_error]` table of one kind, and the maker of its treatment."""

    kind: str
    needs_nominal: ClassVar[bool] = False
    takes_correlated_noise: ClassVar[bool] = False

    @property
    def tags(self) -> tuple[str, ...]:
        """Further columns of the data that it needs, one value per test."""
        return ()

    @property
    def allows_zero_noise(self) -> bool:
        return False

    def allocations(self, data: Campaign) -> list[Allocation]:
        """Each data set's split of its tests, if this kind splits them."""
        return []

    def plan(self, parameters: Parameters, data: Campaign) -> Plan:
        """Raises `InputError` for a request that cannot be met."""
        return Plan(np.arange(len(data.labels)))

    def fit(self, problem: Problem, real: Problem, plan: Plan, rng: Generator) -> State:
        """`real` is the same problem with real runs in place of an emulator, where we can run."""
        return {}

    @abstractmethod
    def treatment(self, problem: Problem, state: State) -> Treatment: ...

    def refusal(self, key: str, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, place=f"model_error.{key}")
