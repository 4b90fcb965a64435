"""Predictions of λ + δ as the next code gets it: truncated to the bounds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrant.model_error.embedded.expansion import Expansion
from calibrant.model_error.embedded.propagation import Ladder, Propagator
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import Predictive
from calibrant.numerics.arrays import Floats, Mask, chunks, in_chunks, thinned
from calibrant.numerics.quadrature import Rule, even_rule

NOTABLE_CUT = 0.01  # of the spread
TOLERANCE = 0.01  # of the model error's sd
TRIAL_DRAWS = 8
TRUNCATED_NODES = 128
SCATTER = 4096
EMULATOR_POINTS = 64  # the fewest over which the emulator's variance is averaged


@dataclass(frozen=True)
class PushForward:
    expansion: Expansion
    query: Problem

    def predictive(self, values: Floats) -> Predictive:
        gauss = self._accurate(thinned(values, TRIAL_DRAWS))
        even = self._with(self._even(max(TRUNCATED_NODES, SCATTER // len(values) // 2 * 2)))
        rng = np.random.default_rng(0)

        def is_whole(part: Floats) -> Mask:
            cut = even.cut(part).any(axis=-1).mean(axis=1).max(axis=1)
            whole: Mask = gauss.inside(part) & (cut <= NOTABLE_CUT)
            return whole

        def by_gauss(part: Floats) -> Floats:
            pushed = gauss(part)
            return np.stack([pushed.mean, pushed.variance], axis=1)

        def by_points(part: Floats) -> Floats:
            pushed = even.at(
                part, self.expansion.truncated(part, even.rule.nodes, even.shapes, rng)
            )
            return np.stack([pushed.mean, pushed.variance], axis=1)

        numbers = len(even.rule) * len(even.shapes) * len(self.expansion.names)
        whole = in_chunks(is_whole, values, WORKING_NUMBERS // 8 // numbers)
        moments = np.empty((len(values), 2, len(self.query.data.values)))
        for mask, method, push in ((whole, by_gauss, gauss), (~whole, by_points, even)):
            rows = np.flatnonzero(mask)
            for part in chunks(len(rows), push.batch_limit):
                moments[rows[part]] = method(values[rows[part]])
        return Predictive(moments[:, 0], moments[:, 1], self._emulator_variance(values))

    def scatter(self, values: Floats) -> Floats:
        """[draws, points, cells]: the outputs at a few germs of each draw's own."""
        return self._marginals(values, -(-SCATTER // len(values)), variance=False)

    def _emulator_variance(self, values: Floats) -> Floats:
        if all(map(self.query.certain, self.query.blocks)):
            return np.zeros((len(values), len(self.query.data.values)))
        points = -(-EMULATOR_POINTS // len(values))
        variance: Floats = self._marginals(values, points, variance=True).mean(axis=1)
        return variance

    def _marginals(self, values: Floats, points: int, variance: bool) -> Floats:
        count, rng = len(values) * points, np.random.default_rng(0)
        germs = self._even(count + count % 2).nodes[:count].reshape(len(values), points, -1)

        # This is the largest array of a prediction, so it is filled in place and never copied.
        made = np.empty((len(values), points, len(self.query.data.values)))
        numbers = points * len(self._shapes) * len(self.query.parameters)
        for draws in chunks(len(values), WORKING_NUMBERS // 8 // numbers):
            offsets = self.expansion.truncated(values[draws], germs[draws], self._shapes, rng)
            theta = self.expansion.shifted(values[draws], offsets)
            theta = theta.reshape(-1, *theta.shape[2:])
            flat = made[draws].reshape(len(theta), -1)
            for part in chunks(len(theta), WORKING_NUMBERS // 8 // flat.shape[1]):
                both = self.query.marginals(theta[part], "variance" if variance else "none")
                flat[part] = both[variance]
        return made

    def _accurate(self, values: Floats) -> Propagator:
        """New inputs and unobserved outputs may need a finer rule than the measurements did."""
        ladder = Ladder(self.expansion)
        for rung in range(ladder.top):
            push = self._with(ladder.rule(rung))
            errors = np.nan_to_num(push.errors(values, ladder.reference(rung), 0.0))
            if errors.mean(axis=0).max() <= TOLERANCE:
                return push
        return replace(push, rule=ladder.rule(ladder.top))

    def _with(self, rule: Rule) -> Propagator:
        return Propagator(self.expansion, self.query, rule)

    def _even(self, size: int) -> Rule:
        return even_rule(self.expansion.settings.family, len(self.expansion.names), size)

    @cached_property
    def _shapes(self) -> Floats:
        return self.expansion.shapes(self.query.data)
