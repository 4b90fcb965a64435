"""The likelihood of the population: a target as small as its unknowns, however many the groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from calibrant.model_error.hierarchical.groups import Groups
from calibrant.model_error.hierarchical.integral import Anchor, Integrand, Linear, Rule
from calibrant.model_error.hierarchical.population import Varying
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import State
from calibrant.model_error.unknown import from_normal
from calibrant.numerics.arrays import Floats, in_chunks
from calibrant.numerics.gaussian import Misfit
from calibrant.target import Target


@dataclass(frozen=True)
class Likelihood:
    """`values` are [batch, parameters, spreads, correlations, inferred noise]."""

    problem: Problem
    varying: Varying
    groups: Groups
    state: State  # the anchor, the rules, and the correction of the one in use

    @cached_property
    def size(self) -> int:
        extras = len(self.varying.unknowns) + len(self.problem.noise_unknowns)
        return len(self.problem.parameters) + extras

    @cached_property
    def batch_limit(self) -> int:
        numbers = len(self.problem.data.values) * (len(self.varying) + 1) ** 2
        return int(np.clip(WORKING_NUMBERS // numbers, 32, 4096))

    def rule(self, name: str) -> Rule:
        """`rule` serves the sampler; `reference` is the one that was found to be accurate."""
        steps, order, bent = self.state[name].tolist()
        return Rule(int(steps), int(order), bool(bent))

    def changed(self, **state: Floats) -> Self:
        return replace(self, state={**self.state, **state})

    def values(self, z: Floats) -> Floats:
        sizes = len(self.problem.parameters), len(self.varying), len(self.varying.pairs)
        theta, spreads, pairs, noise = np.split(z, np.cumsum(sizes), axis=1)
        parts = (
            self.problem.parameters.from_normal(theta),
            from_normal(self.varying.unknowns[: len(self.varying)], spreads),
            self.varying.correlations(pairs),
            from_normal(self.problem.noise_unknowns, noise),
        )
        return np.hstack(parts)

    def integrand(self, values: Floats) -> Integrand:
        start, variances = self.size - len(self.problem.noise_unknowns), []
        for block in self.problem.blocks:
            levels = values[:, start : (start := start + len(block.noise_unknowns))]
            rows = len(values) if self.problem.noise_unknowns else 1
            variances.append(np.broadcast_to(block.noise_variance(levels), (rows, len(block))))
        noise = np.hstack(variances)[None]
        return Integrand(self.problem, self.groups, self.varying.population(values), noise)

    def solve(self, values: Floats, rule: Rule) -> tuple[Integrand, Linear]:
        integrand = self.integrand(values)
        anchor = Anchor(*(self.state[name] for name in Anchor._fields))
        return integrand, integrand.linearise(anchor, rule.steps)

    def by_group(self, values: Floats, rule: Rule) -> Floats:
        """[batch, groups], by this rule and uncorrected."""

        def evaluate(part: Floats) -> Floats:
            integrand, linear = self.solve(part, rule)
            return integrand.log_likelihood(linear, rule)

        return in_chunks(evaluate, values, self.batch_limit)

    def evaluate(self, values: Floats) -> tuple[Linear, Floats]:
        """The linearisation and the log likelihood [batch, groups] that the sampler sees."""
        rule = self.rule("rule")
        integrand, linear = self.solve(values, rule)
        by_group = integrand.log_likelihood(linear, rule)
        if "correction" in self.state:
            correction = self.state["correction"]
            terms = trend(values, self.state["range"], len(correction) > self.size + 1)
            by_group = by_group + terms[:, : len(correction)] @ correction
        return linear, by_group

    def target(self) -> Target:
        def misfit(z: Floats) -> Misfit:
            with np.errstate(all="ignore"):
                linear, by_group = self.evaluate(self.values(z))
                # They lend the search its curvature, and the offset makes the density whole.
                residuals = np.hstack(
                    [linear.errors.standardised(linear.at_peak)[0], *linear.peak[:, 0]]
                )
                return Misfit(residuals, by_group.sum(axis=1) + np.vecdot(residuals, residuals) / 2)

        return Target.whole(self.size, misfit, self.batch_limit)

    def own_parameters(self, values: Floats, rng: Generator) -> Floats:
        """[batch, groups, parameters]: a posterior draw of each group's, for each of the batch."""
        rule, shape = self.rule("reference"), (len(self.varying), 4 * self.rule("reference").order)

        def draw(part: Floats) -> Floats:
            integrand, linear = self.solve(part, rule)
            nodes = rng.standard_normal((*shape, len(part), len(self.groups)))
            germ, ratios = integrand.weigh(linear, nodes, rule.bent)
            chosen = np.argmax(ratios + rng.gumbel(size=ratios.shape), axis=0)
            picked = np.take_along_axis(germ, chosen[None, None], axis=1)
            return integrand.population.at(picked)[0]  # type: ignore[no-any-return]

        with np.errstate(all="ignore"):
            return in_chunks(draw, values, self.batch_limit // shape[1])


def trend(values: Floats, limits: Floats, quadratic: bool) -> Floats:
    """The terms of a correction, which is held level beyond `limits` [2, values]."""
    low, high = limits
    unit = (np.clip(values, low, high) - low) / np.where(high > low, high - low, 1)
    first, second = np.triu_indices(unit.shape[1] if quadratic else 0)
    return np.column_stack([np.ones(len(values)), unit, unit[:, first] * unit[:, second]])
