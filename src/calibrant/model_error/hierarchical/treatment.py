"""`y = f(x, θ_g) + ε`, where each group of tests draws its own `θ_g` from one population."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from calibrant.finding import Finding
from calibrant.model_error import blending
from calibrant.model_error.hierarchical import conditioning, review
from calibrant.model_error.hierarchical.groups import Groups
from calibrant.model_error.hierarchical.likelihood import Likelihood
from calibrant.model_error.hierarchical.population import Varying
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import Predictive, Scatter, Treatment, for_every_draw
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Floats, Indices, in_chunks, thinned
from calibrant.numerics.gaussian import Conditional
from calibrant.numerics.quadrature import Rule, even_rule, gauss_rule
from calibrant.predictor import Spread
from calibrant.target import Target

GROUP_DRAWS, SHARE_DRAWS, CHECKED_DRAWS = 1000, 50, 24
SCATTER = 4096  # draws of a new group, behind the quantiles of a prediction
LARGE_GROUP = 32  # tests in a query: enough to be run on their own


@dataclass(frozen=True, kw_only=True)
class Hierarchical(Treatment):
    varying: Varying
    tag: str  # the column that names the groups

    portable = False

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.problem.data, self.tag)

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.problem, self.varying, self.groups, self.state)

    @cached_property
    def extras(self) -> tuple[Unknown, ...]:
        return (*self.varying.unknowns, *self.problem.noise_unknowns)

    @property
    def hint(self) -> Floats:
        return self.state["peak"]

    @property
    def known_groups(self) -> Mapping[str, Sequence[str]]:
        return {self.tag: list(self.groups.names)}

    @property
    def sharing(self) -> Indices:
        return self.groups.of_test[self.problem.data.cell_tests]

    def target(self) -> Target:
        return self.likelihood.target()

    def values(self, z: Floats) -> Floats:
        return self.likelihood.values(z)

    def log_prior_density(self, z: Floats) -> Floats:
        population = self.varying.population(self.values(z))
        return super().log_prior_density(z) + population.log_correlation_prior

    def moments(self, values: Floats) -> Sequence[tuple[Floats, Floats]]:
        """Of each cell alone. A group's cells are not independent: `leave_out` allows for that."""
        mean, model_error, emulator = self._new_group(values, self.problem)
        variance = model_error + emulator + self.likelihood.integrand(values).noise[0]
        return [(mean[:, each.cells], variance[:, each.cells]) for each in self.problem.blocks]

    def predict(self, values: Floats, query: Problem) -> Predictive:
        """A known group's own parameters are a posterior unknown, and leave no model error."""
        group = self.groups.positions(query.data)
        if (new := group < 0).all():
            return self._new_group(values, query)
        owner, own = query.data.cell_tests, self._own_parameters(values)
        # Cell by cell in memory, since they are filled in by columns.
        parts = np.zeros((3, len(owner), len(values))).mT
        if new.any():
            parts[..., new[owner]] = self._new_group(values, query.only(np.flatnonzero(new)))
        # Tests run far faster at one parameter vector than at one each.
        rest, sizes = ~new, np.bincount(group[~new])
        for large in np.flatnonzero(sizes >= LARGE_GROUP):
            rest &= ~(tests := group == large)
            made = blending.marginals(query.only(np.flatnonzero(tests)), own[:, large])
            parts[0][:, tests[owner]], parts[2][:, tests[owner]] = made
        if rest.any():
            made = query.only(np.flatnonzero(rest)).marginals(own[:, group[rest]])
            parts[0][:, rest[owner]], parts[2][:, rest[owner]] = made
        return Predictive(*parts)

    def scatter_by_cells(self, values: Floats, query: Problem) -> Scatter | None:
        """NaN for a known group, which has no model error to draw."""
        new = self.groups.positions(query.data) < 0
        if not new.any():
            return None
        size, points = len(self.varying), 2 * -(-SCATTER // (2 * len(values)))
        germ = even_rule("hermite", size, points * len(values)).nodes.T.reshape(size, points, -1, 1)
        with np.errstate(all="ignore"):
            theta = self.varying.population(values).at(germ).swapaxes(0, 1)
        drawn = _scatter(query.only(np.flatnonzero(new)), theta[:, :, 0])
        if new.all():
            return drawn
        is_new = new[query.data.cell_tests]
        before = np.cumulative_sum(is_new, include_initial=True)

        def at(cells: slice) -> Floats:
            start, stop, _ = cells.indices(len(is_new))
            outputs = np.full((stop - start, points, len(values)), np.nan)
            if before[stop] > before[start]:
                outputs[is_new[cells]] = drawn(slice(before[start], before[stop])).T
            return outputs.T

        return at

    def pointwise(self, values: Floats) -> Floats:
        cells = self.groups.cells

        def evaluate(part: Floats) -> Floats:
            linear, by_group = self.likelihood.evaluate(part)
            alone = cells.sizes[cells.owner] == 1
            return np.where(alone, cells.spread(by_group), conditioning.each_cell(linear))

        with np.errstate(all="ignore"):
            density = in_chunks(evaluate, values, self.likelihood.batch_limit)
        return density + self.problem.data.log_jacobian

    def leave_out(self, values: Floats) -> Conditional:
        """A test that is its whole group leaves a new group to predict, with no linearisation."""
        group, data = self.groups.of_test, self.problem.data
        alone = np.bincount(group)[group] == 1
        cells = alone[data.cell_tests]
        lone = self.problem.only(np.flatnonzero(alone))

        def evaluate(part: Floats) -> Conditional:
            linear, by_group = self.likelihood.evaluate(part)
            errors, variance, log_density = conditioning.each_test(linear)
            if alone.any():
                mean, *parts = self._new_group(part, lone)
                errors[:, cells] = data.values[cells] - mean
                noise = self.likelihood.integrand(part).noise[0]
                variance[:, cells] = noise[:, cells] + sum(parts)
                log_density[:, alone] = by_group[:, group[alone]]
            return Conditional(errors, variance, log_density)

        with np.errstate(all="ignore"):
            return in_chunks(evaluate, values, self.likelihood.batch_limit)

    def without(self, test: int) -> Self:
        group, correction = self.groups.of_test, self.state["correction"].copy()
        if np.sum(group == group[test]) == 1:
            correction[:, group[test]] = 0
        return replace(super().without(test), state={**self.state, "correction": correction})

    def handover(self, values: Floats, rng: Generator) -> dict[str, Floats]:
        germ = rng.standard_normal((len(self.varying), 1, len(values), 1))
        drawn = self.varying.population(values).at(germ)[0, :, 0]
        centres = super().handover(values, rng)
        return super().handover(drawn, rng) | {
            f"{k}.centre": centres[k] for k in self.varying.names
        }

    def details(self, values: Floats) -> Mapping[str, Any]:
        own = self._own_parameters(thinned(values, GROUP_DRAWS))[..., self.varying.positions]
        low, high = np.quantile(own, [0.025, 0.975], axis=0)
        figures = {"mean": own.mean(axis=0), "sd": own.std(axis=0), "q025": low, "q975": high}
        groups = {
            group: {
                name: {key: each[g, j] for key, each in figures.items()}
                for j, name in enumerate(self.varying.names)
            }
            for group, g in self.groups.names.items()
        }
        shares = self._shares(thinned(values, SHARE_DRAWS))
        cut = review.truncated(self.varying, values)
        parameters = {
            name: {"truncated": cut[name], "share": {k: each[name] for k, each in shares.items()}}
            for name in self.varying.names
        }
        return {"hierarchy": {"parameters": parameters, "groups": groups}}

    def findings(self, values: Floats, rng: Generator) -> Sequence[Finding]:
        with np.errstate(all="ignore"):
            return [
                *review.inaccuracy(self.likelihood, thinned(values, CHECKED_DRAWS)),
                *review.other_fits(self.likelihood, thinned(values, CHECKED_DRAWS // 4), rng),
                *review.at_bounds(self.varying, values),
            ]

    @cached_property
    def _drawn(self) -> list[Floats]:
        """The last `values` and their `_own_parameters`: every batch of a prediction needs them."""
        return []

    def _own_parameters(self, values: Floats) -> Floats:
        """A draw for each of `values`; for the joint maximum alone, each group's peak."""
        if len(values) > 1:
            # The same draws at every call, so that a prediction does not depend on the others.
            if not (self._drawn and np.array_equal(self._drawn[0], values)):
                own = self.likelihood.own_parameters(values, np.random.default_rng(0))
                self._drawn[:] = values.copy(), own
            return self._drawn[1]
        with np.errstate(all="ignore"):
            integrand, linear = self.likelihood.solve(values, self.likelihood.rule("reference"))
            return integrand.population.at(linear.peak)[0]  # type: ignore[no-any-return]

    def _new_group(self, values: Floats, query: Problem, only: int | None = None) -> Predictive:
        """With `only`, that parameter varies and the others stay at their centres."""
        size = len(self.varying) if only is None else 1
        rule = gauss_rule("hermite", size, {1: 8, 2: 4}.get(size, 2))
        germ = np.zeros((len(self.varying), len(rule), 1, 1))
        germ[slice(None) if only is None else [only], :, 0, 0] = rule.nodes.T

        population = self.varying.population(values)
        if only is not None:
            population = population.uncorrelated()
        with np.errstate(all="ignore"):
            theta = population.at(germ)[:, :, 0].swapaxes(0, 1)
        return _pushed(query, rule, theta)

    def _shares(self, values: Floats) -> dict[str, dict[str, float]]:
        """Per output, over the tests: the variance from each spread alone, as a share."""
        query, size = self.problem.at_every_cell(), len(self.varying)
        alone = np.stack([self._new_group(values, query, j).model_error for j in range(size)])
        totals = {k: np.nansum(alone[..., own], axis=(1, 2)) for k, own in query.data.cells.items()}
        return {
            name: dict(zip(self.varying.names, total / (total.sum() or 1), strict=True))
            for name, total in totals.items()
        }


def _scatter(query: Problem, theta: Floats) -> Scatter:
    """From [draws, points, parameters]."""
    # Without a spread, an uncertain input would not move the mean.
    spread: Spread = "variance" if any(each.input_sd for each in query.data.datasets) else "none"
    flat = theta.reshape(-1, theta.shape[-1])
    if blend := blending.means(query, flat, spread):
        return blend.scatter(theta.shape[1])
    made = query.marginals(flat, spread)[0].reshape(*theta.shape[:2], -1)
    return lambda cells: made[..., cells].copy()


def _pushed(query: Problem, rule: Rule, theta: Floats) -> Predictive:
    """From [batch, nodes, parameters]."""

    def evaluate(part: Floats) -> Predictive:
        outputs, emulator = (
            each.reshape(len(part), len(rule), -1)
            for each in query.marginals(part.reshape(-1, part.shape[-1]))
        )
        return _moments(rule, outputs, emulator)

    flat, weights = theta.reshape(-1, theta.shape[-1]), np.maximum(rule.weights, 0)
    spread = None if query.all_certain else blending.variances(query, flat)
    if (query.all_certain or spread) and (blend := blending.means(query, flat)):
        mean, variance = blend.averaged(rule.weights), blend.variance(rule)
        if spread is None:
            return Predictive(mean, variance, for_every_draw(0.0, mean))
        return Predictive(mean, variance, np.maximum(spread.averaged(weights / weights.sum()), 0))
    return in_chunks(evaluate, theta, WORKING_NUMBERS // (len(rule) * len(query.data.values)))


def _moments(rule: Rule, outputs: Floats, emulator: Floats) -> Predictive:
    """From [batch, nodes, cells]. Failed runs are left out, unless they are most of the weight."""
    # A sparse rule's negative weights could take a rough variance below zero.
    weights, worked = np.maximum(rule.weights, 0), np.isfinite(outputs)
    if worked.all():
        mean, root = rule.moments(outputs)
        variance = np.einsum("brc,brc->bc", root, root)
        return Predictive(mean, variance, weights @ emulator / weights.sum())
    kept = weights @ worked
    kept[kept < weights.sum() / 2] = np.nan
    typical = weights @ np.where(worked, outputs, 0) / kept
    mean, root = rule.moments(np.where(worked, outputs, typical[:, None]))
    variance = np.sum(root**2, axis=1) * weights.sum() / kept
    return Predictive(mean, variance, weights @ np.where(worked, emulator, 0) / kept)
