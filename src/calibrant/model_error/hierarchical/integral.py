"""Each group's likelihood with its own parameters integrated out.

The integral runs over the germ, so a spread of zero is an ordinary point. It starts from the
Gaussian that a linearisation gives, which is exact for a linear simulator far from any bound.
Arrays are [nodes, batch, groups or cells], behind an axis of varying parameters if they have one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibrant.model_error.cell_errors import CellErrors
from calibrant.model_error.hierarchical import stacks
from calibrant.model_error.hierarchical.groups import Groups
from calibrant.model_error.hierarchical.nodes import node_count, normal_nodes
from calibrant.model_error.hierarchical.population import Population
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.numerics.arrays import Floats, chunks, log_sum_exp

NUDGE = 1e-3  # of the germ, for slopes
BENDING_STEPS = 3

type Measured = tuple[Floats, CellErrors]


class Rule(NamedTuple):
    """How much work goes into the integral."""

    steps: int = 0  # of Gauss-Newton with fresh slopes; with none, the anchor's slopes serve
    order: int = 1  # of the nodes; one is Laplace's method
    bent: bool = False  # the nodes follow a curved ridge

    def runs(self, size: int) -> int:
        """Per test, for each evaluation."""
        per_node = BENDING_STEPS * (size + 1) if self.bent else self.order > 1
        return max(self.steps * (size + 1), 1) + node_count(size, self.order) * per_node


class Anchor(NamedTuple):
    """A linearisation near each group's own fit, from which the search for its peak starts."""

    scaled: Floats  # [varying, 1, 1, groups]
    residuals: Floats  # [1, 1, cells]
    slopes: Floats  # [varying, 1, 1, cells], in the scaled parameters
    variance: Floats  # [1, 1, cells], of all errors but the noise


@dataclass(frozen=True)
class Linear:
    """The model `data = slopes · germ + errors`, solved."""

    groups: Groups
    data: Floats
    slopes: Floats
    errors: CellErrors
    germ: Floats  # where it was linearised
    stiffness: Floats | None = None  # further curvature about that germ, which slopes miss

    @cached_property
    def pulls(self) -> Floats:
        return self.errors.solve(self.slopes)

    @cached_property
    def root(self) -> Floats:
        """Of the germ's precision."""
        size, total = len(self.slopes), self.groups.cells.sum
        precision = np.zeros((size, *self.pulls.shape[:-1], len(self.groups)))
        for j in range(size):
            precision[j:, j] = total(self.pulls[j:] * self.slopes[j])
            precision[j, j] += 1
        return stacks.root(precision if self.stiffness is None else precision + self.stiffness)

    @cached_property
    def peak(self) -> Floats:
        pull = self.groups.cells.sum(self.pulls * self.data)
        if self.stiffness is not None:
            pull = pull + stacks.dot(self.stiffness, self.germ[:, None])
        return stacks.backward(self.root, stacks.forward(self.root, pull))

    def residuals(self, germ: Floats) -> Floats:
        return self.data - stacks.dot(self.slopes, self.groups.cells.spread(germ))

    @cached_property
    def at_peak(self) -> Floats:
        return self.residuals(self.peak)

    def log_joint(self, germ: Floats, residuals: Floats) -> Floats:
        return (
            self.groups.cells.sum(self.errors.log_density(residuals)) - stacks.dot(germ, germ) / 2
        )

    @cached_property
    def log_likelihood(self) -> Floats:
        total = self.log_joint(self.peak, self.at_peak) - stacks.log_diagonal(self.root)
        if self.stiffness is None:
            return total
        move = self.peak - self.germ
        return total - stacks.dot(move, stacks.dot(self.stiffness, move[:, None])) / 2


@dataclass(frozen=True)
class Integrand:
    problem: Problem
    groups: Groups
    population: Population
    noise: Floats  # variances [1, batch or 1, cells]

    def anchor_at(self, germ: Floats) -> Anchor:
        """For a batch of one."""
        scaled = self.population.scaled(germ)[0]
        size, bounds = len(scaled), self.population.varying.bounds[..., None, None, None]
        step = NUDGE * self.population.spread
        step = np.where(scaled - bounds[0] < bounds[1] - scaled, step, -step)
        nudged = scaled + step * np.eye(size, size + 1, 1)[..., None, None]
        residuals = self._residuals(self.population.theta(nudged))
        slopes = (residuals[:1] - residuals[1:, None]) / self.groups.cells.spread(step)
        central, errors = self._measure(self.population.theta(scaled))
        fields = central, slopes, errors.marginal_variance - self.noise
        return Anchor(scaled, *(np.where(np.isfinite(each), each, 0.0) for each in fields))

    def linearise(self, anchor: Anchor, steps: int) -> Linear:
        """At or near each group's peak."""
        population, spread = self.population, self.groups.cells.spread
        gap = spread(population.centre - anchor.scaled)
        first = Linear(
            self.groups,
            anchor.residuals - stacks.dot(anchor.slopes, gap),
            self._chained(anchor, population.spread),
            CellErrors(self.noise + anchor.variance, (), self.groups.tests),
            np.zeros_like(population.centre),
        )
        germ = population.germ_near(first.peak)
        scaled, stretch = population.scaled(germ)
        theta = population.theta(scaled)
        residuals, errors = self._measure(theta)
        if not steps:
            return self._linear(germ, residuals, self._chained(anchor, spread(stretch)), errors)
        return self.descend(germ, steps, (residuals, errors))

    def descend(self, germ: Floats, steps: int, known: Measured | None = None) -> Linear:
        """Newton steps from this germ, whose residuals and errors may be `known`."""
        residuals, errors = known or self._measure(self.population.at(germ))
        linear = self._linear(germ, residuals, self._slopes(germ, residuals), errors)
        stiffness = self.population.stiffness(germ, self.groups.cells.sum(linear.pulls * residuals))
        linear = replace(linear, stiffness=stiffness)
        return linear if steps == 1 else self.descend(_towards(germ, linear.peak), steps - 1)

    def log_likelihood(self, linear: Linear, rule: Rule) -> Floats:
        """[batch, groups]"""
        if rule.order == 1:
            return linear.log_likelihood[0]  # type: ignore[no-any-return]
        nodes, weights = normal_nodes(len(linear.peak), rule.order, len(self.groups))
        parts = chunks(len(weights), WORKING_NUMBERS // (linear.slopes.size * len(nodes)))
        ratios = np.concatenate(
            [self.weigh(linear, nodes[:, part], rule.bent)[1] for part in parts]
        )
        total: Floats = log_sum_exp(ratios + np.log(weights)[:, None, None], axis=0)
        return total

    def weigh(self, linear: Linear, nodes: Floats, bent: bool) -> tuple[Floats, Floats]:
        """Where standard normal nodes land, and log ratios whose mean ratio is the likelihood."""
        germ = linear.peak + stacks.backward(linear.root, nodes)
        if bent:
            germ, ratios = self._bend(linear, nodes, germ)
        else:
            residuals, errors = self._measure(self.population.at(germ))
            joint = replace(linear, errors=errors).log_joint(germ, residuals)
            ratios = joint - stacks.log_diagonal(linear.root)
        ratios = ratios + stacks.dot(nodes, nodes) / 2
        return germ, np.where(np.isfinite(ratios), ratios, -np.inf)

    def _bend(self, linear: Linear, nodes: Floats, germ: Floats) -> tuple[Floats, Floats]:
        """Randomise-then-optimise (Bardsley, Solonen, Haario and Laine).

        Precise rows that are fewer than the parameters leave a thin curved ridge, which nodes on a
        Gaussian miss. So each node solves the peak's normal equations with the true residuals.
        """
        total = self.groups.cells.sum
        wanted = stacks.dot(linear.root.swapaxes(0, 1), nodes[:, None])
        for _ in range(BENDING_STEPS):
            residuals, errors = self._measure(self.population.at(germ))
            here = self._linear(germ, residuals, self._slopes(germ, residuals), errors)
            jacobian = stacks.plus_identity(total(linear.pulls[:, None] * here.slopes))
            matrices = np.moveaxis(jacobian, (0, 1), (-2, -1))
            sign, log_volume = np.linalg.slogdet(matrices)
            usable = (sign > 0) & np.isfinite(log_volume)
            matrices[~usable] = np.eye(len(germ))
            excess = np.moveaxis(wanted + total(linear.pulls * residuals) - germ, 0, -1)
            solved = germ + np.moveaxis(np.linalg.solve(matrices, excess[..., None])[..., 0], -1, 0)
            germ = _towards(germ, solved)
        joint = here.log_joint(solved, here.residuals(solved))
        ratios = joint + stacks.log_diagonal(linear.root) - log_volume
        return solved, np.where(usable, ratios, -np.inf)

    def _chained(self, anchor: Anchor, stretch: Floats) -> Floats:
        """The anchor's slopes, in the germ."""
        return stacks.dot(self.population.mixing, (anchor.slopes * stretch)[:, None])

    def _linear(
        self, germ: Floats, residuals: Floats, slopes: Floats, errors: CellErrors
    ) -> Linear:
        data = residuals + stacks.dot(slopes, self.groups.cells.spread(germ))
        return Linear(self.groups, data, slopes, errors, germ)

    def _slopes(self, germ: Floats, residuals: Floats) -> Floats:
        size = len(germ)
        if any(each.input_sd for each in self.problem.data.datasets):
            residuals = self._residuals(self.population.at(germ))  # at the stated inputs too
        nudged = germ[:, None] + NUDGE * np.eye(size)[..., None, None, None]
        theta = self.population.at(nudged.reshape(size, -1, *germ.shape[2:]))
        return (residuals - self._residuals(theta).reshape(size, *residuals.shape)) / NUDGE

    def _by_test(self, theta: Floats) -> Floats:
        flat = theta.reshape(-1, *theta.shape[2:])
        return (
            flat if len(self.groups) == len(self.groups.of_test) else flat[:, self.groups.of_test]
        )

    def _residuals(self, theta: Floats) -> Floats:
        mean = self.problem.cell_errors(self._by_test(theta), "none")[0]
        return (self.problem.data.values - mean).reshape(*theta.shape[:2], -1)

    def _measure(self, theta: Floats) -> Measured:
        """The residuals, and the errors that they hold at these parameters."""
        shape = *theta.shape[:2], -1
        mean, emulator, effects = self.problem.cell_errors(self._by_test(theta), "variance")
        variance = self.noise if emulator is None else self.noise + emulator.reshape(shape)
        shared = tuple(each.reshape(shape) for each in effects)
        residuals = (self.problem.data.values - mean).reshape(shape)
        return residuals, CellErrors.of(variance, shared, self.groups.tests)


def _towards(germ: Floats, goal: Floats) -> Floats:
    """A Newton step, kept short enough that a flat stretch does not throw it far off."""
    move, longest = goal - germ, 1.5 + np.sqrt(stacks.dot(germ, germ)) / 2
    return germ + move / np.maximum(np.sqrt(stacks.dot(move, move)) / longest, 1)
