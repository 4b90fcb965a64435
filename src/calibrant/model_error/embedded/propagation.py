"""The germ pushed through the predictors, by a rule that is fine enough for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from calibrant.model_error.embedded.expansion import Expansion
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.numerics.arrays import Array, Floats, Mask, in_chunks, namespace
from calibrant.numerics.quadrature import Rule, even_rule, gauss_rule, gauss_size

MOST_NODES = 3000
GAUSS_RUNGS = 9
BOUNDED_RUNGS = 4  # finer rules reach so far into a Gaussian's tails that a bound would squeeze δ
EVEN_NODES = 512
REFERENCE_NODES = 2048


class Pushed(NamedTuple):
    """The outputs over the germ; NaN where they needed a run outside the bounds."""

    mean: Array  # [batch, cells]
    factor: Array  # [batch, rank, cells]: `factor.mT @ factor` is the covariance

    @property
    def variance(self) -> Array:
        return namespace(self.factor).einsum("brc,brc->bc", self.factor, self.factor)


class Ladder:
    """Ever finer rules: Gauss's from the order of δ upwards, then evenly spread points."""

    def __init__(self, expansion: Expansion) -> None:
        self._germ = expansion.settings.family, len(expansion.names)
        order = expansion.settings.order
        self._levels = [
            level
            for level in range(order, order + GAUSS_RUNGS + 2)
            if gauss_size(len(expansion.names), level) <= MOST_NODES
        ]
        bounded = expansion.bounded and expansion.settings.germ == "gaussian"
        small = sum(gauss_size(self._germ[1], level) <= EVEN_NODES for level in self._levels)
        rungs = BOUNDED_RUNGS if bounded else int(np.clip(small, BOUNDED_RUNGS, GAUSS_RUNGS))
        self.top = min(len(self._levels), rungs)

    def rule(self, rung: int) -> Rule:
        if rung == self.top:
            return even_rule(*self._germ, EVEN_NODES)
        return gauss_rule(*self._germ, self._levels[rung])

    def reference(self, rung: int) -> Rule:
        if rung == self.top or not (finer := self._levels[rung + 1 : rung + 3]):
            return even_rule(*self._germ, REFERENCE_NODES)
        return gauss_rule(*self._germ, finer[-1])


@dataclass(frozen=True)
class Propagator:
    expansion: Expansion
    problem: Problem
    rule: Rule
    # [1 + parameters, cells]: the outputs at zero and their slopes, if those say all there is.
    plane: Floats | None = None

    @cached_property
    def shapes(self) -> Floats:
        return self.expansion.shapes(self.problem.data)

    @cached_property
    def _polynomials(self) -> Floats:
        return self.expansion.polynomials(self.rule.nodes)

    @cached_property
    def extremes(self) -> Floats:
        """[shapes, terms]: the most that a coefficient is multiplied by, at any node and test."""
        return np.outer(np.abs(self.shapes).max(axis=0), np.abs(self._polynomials).max(axis=0))

    @property
    def batch_limit(self) -> int:
        return self._limit(len(self.problem.data.values))

    @property
    def offset_limit(self) -> int:
        """The same where no output is worked out."""
        return self._limit(0)

    def _limit(self, cells: int) -> int:
        width = cells + len(self.shapes) * len(self.problem.parameters)
        return max(WORKING_NUMBERS // 8 // (len(self.rule) * width), 1)

    def offsets(self, values: Array) -> Array:
        return self.expansion.offsets(values, self._polynomials, self.shapes)

    def inside(self, values: Array) -> Array:
        return self.expansion.inside(values, self.offsets(values))

    def __call__(self, values: Array) -> Pushed:
        if self.plane is None:
            return self.at(values, self.offsets(values))
        table = self.expansion.coefficients(values)
        mean = self.plane[0] + values[:, : len(self.plane) - 1] @ self.plane[1:]
        return Pushed(mean, table.reshape(len(table), -1, table.shape[-1]).mT @ self._slopes)

    def at(self, values: Array, offsets: Array) -> Pushed:
        return Pushed(*self.rule.moments(self.outputs(values, offsets)))

    def outputs(self, values: Array, offsets: Array) -> Array:
        """[batch, points, cells]. No predictor is called outside the bounds."""
        xp, inside = namespace(values), self.expansion.inside(values, offsets)
        if xp is not np:
            outputs = self._means(values, xp.where(inside[:, None, None, None], offsets, 0.0))
            return xp.where(inside[:, None, None], outputs, np.nan)
        if inside.all():
            return self._means(values, offsets)
        outputs = np.full((*offsets.shape[:2], len(self.problem.data.values)), np.nan)
        if inside.any():
            outputs[inside] = self._means(values[inside], offsets[inside])
        return outputs

    def errors(self, values: Floats, reference: Rule, others: Floats | float) -> Floats:
        """[batch, cells]: how far the mean and the sd are from the reference's, in sds.

        `others` is the variance from other sources. Where the reference would leave the bounds,
        both rules are tried on a δ that is shrunk to fit. NaN where a run failed.
        """
        fine = Propagator(self.expansion, self.problem, reference)

        def moments(part: Floats) -> tuple[Floats, ...]:
            pairs = [(each, each.offsets(part)) for each in (self, fine)]
            reaches = [self.expansion.reach(part, offsets) for _, offsets in pairs]
            reach = np.concatenate(reaches, axis=1).max(axis=(1, 2), keepdims=True)
            shrunk = [each.at(part, x / np.maximum(reach * 1.001, 1)) for each, x in pairs]
            return tuple(figure for each in shrunk for figure in (each.mean, each.variance))

        mean, variance, true_mean, true_variance = in_chunks(moments, values, fine.batch_limit)
        others = others + (1e-9 * true_mean) ** 2 + 1e-300
        sd, true_sd = np.sqrt(variance + others), np.sqrt(true_variance + others)
        errors: Floats = np.hypot(mean - true_mean, sd - true_sd) / true_sd
        return errors

    def cut(self, values: Floats) -> Mask:
        """[batch, points, 1 or tests, embedded]: where δ passes a bound."""
        beyond: Mask = self.expansion.reach(values, self.offsets(values)) > 1
        return beyond

    def _means(self, values: Array, offsets: Array) -> Array:
        theta = self.expansion.shifted(values, offsets)
        if self.plane is not None and theta.shape[2] == 1:
            return self.plane[0] + theta[:, :, 0] @ self.plane[1:]
        predictions = self.problem.respond(theta.reshape(-1, *theta.shape[2:]), "none")
        means = namespace(values).concatenate([each.mean for each in predictions], axis=1)
        return means.reshape(*theta.shape[:2], -1)

    @cached_property
    def _slopes(self) -> Floats:
        """[shapes × embedded, cells]"""
        assert self.plane is not None
        shapes = self.shapes[self.problem.data.cell_tests % len(self.shapes)].T
        slopes: Floats = shapes[:, None] * self.plane[1 + self.expansion.positions]
        return slopes.reshape(-1, slopes.shape[-1])
