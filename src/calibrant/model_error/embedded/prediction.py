"""Predictions of λ + δ as the next code gets it: truncated to the bounds."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrant.model_error.embedded.cloud import Cloud
from calibrant.model_error.embedded.expansion import Expansion
from calibrant.model_error.embedded.propagation import Ladder, Propagator
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import Predictive, Scatter, for_every_draw
from calibrant.numerics.arrays import Floats, Mask, in_chunks, thinned
from calibrant.numerics.quadrature import Rule, even_rule

NOTABLE_CUT = 0.01  # of the spread
TOLERANCE = 0.01  # of the model error's sd
TRIAL_DRAWS = 8
TRUNCATED_NODES = 128
SCATTER = 4096
EMULATOR_POINTS = 64  # the fewest over which the emulator's variance is averaged
CLOUD_POINTS = 50_000  # the most that are blended at once


@dataclass(frozen=True)
class PushForward:
    expansion: Expansion
    query: Problem

    def predictive(self, values: Floats) -> Predictive:
        gauss = self._accurate(thinned(values, TRIAL_DRAWS)).rule
        even = self._even(max(TRUNCATED_NODES, SCATTER // len(values) // 2 * 2))

        def is_whole(part: Floats) -> Mask:
            outside = self._cloud(part, gauss.nodes).cut_more_than(0)
            return ~(outside | self._cloud(part, even.nodes).cut_more_than(NOTABLE_CUT))

        numbers = max(len(even), len(gauss)) * self._shapes.shape[1] * len(self.expansion.names)
        whole = in_chunks(is_whole, values, WORKING_NUMBERS // 8 // numbers)
        mean, variance = (np.empty((len(values), len(self.query.data.values))) for _ in range(2))
        for inside, rule in ((True, gauss), (False, even)):
            if len(draws := np.flatnonzero(whole == inside)):
                clouds = min(-(-len(draws) * len(rule) // CLOUD_POINTS), len(draws))
                for own in np.array_split(draws, clouds):
                    cloud = self._cloud(values[own], rule.nodes)
                    mean[own], variance[own] = cloud.moments(rule, inside)
        if self.query.all_certain:
            return Predictive(mean, variance, for_every_draw(0.0, mean))
        return Predictive(mean, variance, self._spread(values, EMULATOR_POINTS).emulator_variance())

    def scatter(self, values: Floats) -> Scatter:
        return self._spread(values, SCATTER).scatter()

    def _spread(self, values: Floats, least: int) -> Cloud:
        """At least so many points in all, at a few germs of each draw's own."""
        count = len(values) * -(-least // len(values))
        nodes = self._even(count + count % 2).nodes[:count]
        return self._cloud(values, nodes.reshape(len(values), -1, nodes.shape[1]))

    def _cloud(self, values: Floats, germs: Floats) -> Cloud:
        return Cloud(self.expansion, self.query, self._shapes, values, germs)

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
