"""The embedding as a treatment of model error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from calibrant.finding import Finding
from calibrant.model_error.embedded import review
from calibrant.model_error.embedded.confinement import confine
from calibrant.model_error.embedded.expansion import Expansion
from calibrant.model_error.embedded.likelihoods import (
    Abc,
    Joint,
    Kde,
    Likelihood,
    Marginal,
    Rest,
    variances,
)
from calibrant.model_error.embedded.prediction import PushForward
from calibrant.model_error.embedded.propagation import Ladder, Propagator
from calibrant.model_error.embedded.settings import EmbeddedSettings
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import LEAST_NOISE, Predictive, Scatter, Treatment
from calibrant.model_error.unknown import Unknown, from_normal
from calibrant.numerics.arrays import Array, Floats, Indices, in_chunks, namespace, special, thinned
from calibrant.numerics.gaussian import Conditional, Misfit, add_spreads
from calibrant.numerics.quadrature import even_rule, from_shares
from calibrant.parameters import Discrete
from calibrant.samplers.fitting import effective_count
from calibrant.target import Target

KDE_NODES = 128
PRIOR_DRAWS, LEAST_EFFECTIVE = 4000, 30
CHECKED_DRAWS = 16
TOLERANCE = 0.15  # about the most posterior sds by which the quadrature may move an estimate
FINEST = 0.003  # of an sd: an error that does not matter, however many the measurements


@dataclass(frozen=True)
class Embedded(Treatment):
    """The state holds the `rung` of the rule, and may hold a `plane`, `tolerance` and `hint`."""

    settings: EmbeddedSettings = field(kw_only=True)
    absent: int = field(default=-1, kw_only=True)  # the test that is left out

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.settings, self.problem.parameters, self.problem.data)

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder(self.expansion)

    @property
    def rung(self) -> int:
        return int(self.state["rung"].item())

    @cached_property
    def push(self) -> Propagator:
        if self.settings.likelihood == "kde":
            rule = even_rule(self.settings.family, len(self.expansion.names), KDE_NODES)
        else:
            rule = self.ladder.rule(self.rung)
        return Propagator(self.expansion, self.problem, rule, self.state.get("plane"))

    @cached_property
    def likelihood(self) -> Likelihood:
        if self.settings.likelihood == "abc":
            present = self.problem.data.cell_tests != self.absent
            return Abc(self.push, present / self.state["tolerance"])
        if self.settings.likelihood == "kde":
            return Kde(self.push)
        return Joint(self.push) if self.settings.likelihood == "joint" else Marginal(self.push)

    @cached_property
    def extras(self) -> tuple[Unknown, ...]:
        return (*self.expansion.unknowns, *self.problem.noise_unknowns)

    @property
    def has_evidence(self) -> bool:  # type: ignore[override]
        return self.settings.likelihood != "abc" and self._log_prior_inside is not None

    @property
    def sharing(self) -> Indices | None:
        joint = self.settings.likelihood == "joint"
        return np.zeros_like(self.problem.data.cell_tests) if joint else None

    @property
    def hint(self) -> Floats:
        if "hint" in self.state:
            return self.state["hint"]
        # A small δ.
        own = np.where(self.expansion.ranges[0] < 0, 0.0, -2.0)
        centre = np.clip(self.problem.start, -1.5, 1.5)
        return np.concatenate([centre, own, np.zeros(len(self.problem.noise_unknowns))])

    def values(self, z: Array) -> Array:
        return in_chunks(lambda part: self._confined(part)[0], z, self.push.offset_limit)

    def log_prior_density(self, z: Floats) -> Floats:
        # Less the Jacobian, which the target counts with the likelihood.
        jacobian = in_chunks(lambda part: self._confined(part)[1], z, self.push.offset_limit)
        density: Floats = super().log_prior_density(z) - jacobian
        return density

    def _confined(self, z: Array) -> tuple[Array, Array]:
        """All the coefficients in one step, since there may be hundreds."""
        (low, high), first = self.expansion.ranges, len(self.problem.parameters)
        theta = self.problem.parameters.from_normal(z[:, :first])
        own = low + (high - low) * special(z).ndtr(z[:, first : first + len(low)])
        noise = from_normal(self.problem.noise_unknowns, z[:, first + len(low) :])
        return confine(self.push, namespace(z).concatenate([theta, own, noise], axis=1))

    def target(self) -> Target:
        # The prior is zero where a node leaves the bounds, and the rest must add up to one.
        excess = self._log_prior_inside or 0.0

        def misfit(z: Array) -> Misfit:
            values, log_jacobian = self._confined(z)
            residuals, offset = self.likelihood.misfit(values, self._rest(values))
            return Misfit(residuals, offset + log_jacobian - excess)

        priors = (each.prior for each in self.problem.parameters.calibrated)
        smooth = not any(isinstance(prior, Discrete) for prior in priors)
        return Target.whole(len(self.names), misfit, self._batch_limit, traceable=smooth)

    def moments(self, values: Floats) -> list[tuple[Floats, Floats]]:
        mean, variance = self._forecast(values)
        return [(mean[:, block.cells], variance[:, block.cells]) for block in self.problem.blocks]

    def predict(self, values: Floats, query: Problem) -> Predictive:
        with np.errstate(all="ignore"):
            return PushForward(self.expansion, query).predictive(values)

    def scatter_by_cells(self, values: Floats, query: Problem) -> Scatter:
        return PushForward(self.expansion, query).scatter(values)

    def handover(self, values: Floats, rng: Generator) -> dict[str, Floats]:
        """Where δ varies with the inputs, each draw is that of a test picked at random."""
        expansion, shapes = self.expansion, self.push.shapes
        shares = rng.random((len(values), 1, len(expansion.names)))
        germs, tests = (
            from_shares(self.settings.family, shares),
            rng.choice(len(shapes), len(values)),
        )
        theta = self.theta(values).copy()
        for test in np.unique(tests):
            own = tests == test
            offsets = expansion.truncated(values[own], germs[own], shapes[[test]], rng)
            theta[own] = expansion.shifted(values[own], offsets)[:, 0, 0]
        centres = zip(expansion.names, values.T[expansion.positions], strict=True)
        return super().handover(theta, rng) | {f"{name}.centre": each for name, each in centres}

    def details(self, values: Floats) -> Mapping[str, Any]:
        return {"embedding": review.describe(self.push, values)}

    def findings(self, values: Floats, rng: Generator) -> Sequence[Finding]:
        found = list(review.bound_findings(self.push, values))
        if self.settings.likelihood != "kde" and self.inaccuracy(values) > 3:
            message = (
                f"The quadrature of {len(self.push.rule)} nodes does not follow the simulator "
                "over the embedded spread, so the estimates may be off. Embed in fewer "
                'parameters, or use germ = "uniform" or likelihood = "kde".'
            )
            found.append(Finding("unconverged", "quadrature", message))
        return found

    def inaccuracy(self, values: Floats) -> float:
        """The rule's error at these draws, as a multiple of what does no harm."""
        values = thinned(values, CHECKED_DRAWS)
        with np.errstate(all="ignore"):
            others = variances(self._rest(values))
            errors = self.push.errors(values, self.ladder.reference(self.rung), others)
        allowed = max(TOLERANCE / np.sqrt(errors.shape[1]), FINEST)
        return float(np.sqrt(np.mean(np.nan_to_num(errors) ** 2, axis=1)).mean() / allowed)

    def leave_out(self, values: Floats) -> Conditional:
        """A test is forecast as `predict` would: with a germ of its own, even under `joint`."""
        if isinstance(likelihood := self.likelihood, Kde):
            # The draws take the kernels in turn, so that together they have the density's shape.
            def kernel(draws: Indices) -> tuple[Floats, Floats]:
                centres, width, _, _ = likelihood.kernels(values[draws], self._rest(values[draws]))
                return centres[np.arange(len(draws)), draws % KDE_NODES], width

            mean, variance = in_chunks(kernel, np.arange(len(values)), self._batch_limit)
        else:
            mean, variance = self._forecast(values)
        factors = self._factors(values, self.problem.data.cell_tests)
        return Conditional(self.problem.data.values - mean, variance, factors)

    def pointwise(self, values: Floats) -> Floats:
        data = self.problem.data
        return self._factors(values, np.arange(len(data.values))) + data.log_jacobian

    def without(self, test: int) -> Self:
        return replace(super().without(test), absent=test)

    def _rest(self, values: Array) -> Rest:
        """The noise, and the predictors' own uncertainty at λ."""
        problem, rest = self.problem, []
        for block in problem.blocks:
            scale = np.concatenate([np.full(len(each), each.scale) for each in block.series])
            noise = block.noise_variance(self.columns(values, block.noise_unknowns))
            rest.append(namespace(noise).where(noise > 0, noise, (LEAST_NOISE * scale) ** 2))
        if all(map(problem.certain, problem.blocks)):
            return rest
        pairs = zip(rest, problem.respond(self.theta(values), self.likelihood.spread), strict=True)
        return [add_spreads(noise, prediction.spread) for noise, prediction in pairs]

    def _forecast(self, values: Floats) -> tuple[Floats, Floats]:
        return in_chunks(
            lambda part: self.likelihood.forecast(part, self._rest(part)), values, self._batch_limit
        )

    def _factors(self, values: Floats, group: Indices) -> Floats:
        limit = self._batch_limit
        if self.settings.likelihood == "joint":
            limit //= min(len(self.push.rule), len(group))
        return in_chunks(
            lambda part: self.likelihood.factors(part, self._rest(part), group), values, limit
        )

    @cached_property
    def _batch_limit(self) -> int:
        dense = self.settings.likelihood == "joint" and len(self.push.rule) > len(
            self.problem.data.values
        )
        return min(self.push.batch_limit, self.problem.batch_limit(dense))

    @cached_property
    def _log_prior_inside(self) -> float | None:
        """The log of the prior's mass that has every node inside; None if too small to measure."""
        z = np.random.default_rng(0).standard_normal((PRIOR_DRAWS, len(self.names)))
        jacobian = np.exp(in_chunks(lambda x: self._confined(x)[1], z, self.push.offset_limit))
        known = jacobian.max() > 1e-100 and effective_count(jacobian) >= LEAST_EFFECTIVE
        return float(np.log(jacobian.mean())) if known else None
