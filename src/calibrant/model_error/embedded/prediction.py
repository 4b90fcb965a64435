"""Predictions of λ + δ as the next code gets it: truncated to the bounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.model_error import blending
from calibrant.model_error.embedded.expansion import Expansion
from calibrant.model_error.embedded.propagation import Ladder, Propagator
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import Predictive, Scatter, for_every_draw
from calibrant.numerics.arrays import Floats, Indices, Mask, chunks, in_chunks, thinned
from calibrant.numerics.quadrature import Rule, even_rule

NOTABLE_CUT = 0.01  # of the spread
TOLERANCE = 0.01  # of the model error's sd
TRIAL_DRAWS = 8
TRUNCATED_NODES = 128
SCATTER = 4096
EMULATOR_POINTS = 64  # the fewest over which the emulator's variance is averaged
BLENDED_VECTORS = 50_000  # in one blend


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

        def truncated(part: Floats) -> Floats:
            return self.expansion.truncated(part, even.rule.nodes, even.shapes, rng)

        numbers = len(even.rule) * len(even.shapes) * len(self.expansion.names)
        whole = in_chunks(is_whole, values, WORKING_NUMBERS // 8 // numbers)
        mean, variance = (np.empty((len(values), len(self.query.data.values))) for _ in range(2))
        for mask, push, offsets in ((whole, gauss, gauss.offsets), (~whole, even, truncated)):
            for draws, *moments in self._moments(push, offsets, values, np.flatnonzero(mask)):
                mean[draws], variance[draws] = moments
        if self.query.all_certain:
            return Predictive(mean, variance, for_every_draw(0.0, mean))
        return Predictive(mean, variance, self._emulator_variance(values))

    def scatter(self, values: Floats) -> Scatter:
        """The outputs at a few germs of each draw's own."""
        germs = self._germs(len(values), -(-SCATTER // len(values)))
        if self._shared:
            theta = self._theta(values, germs, np.random.default_rng(0))
            return blending.scatter(self.query, theta[:, :, 0])
        made = self._by_test(values, germs, variance=False)
        return lambda cells: made[..., cells].copy()

    def _moments(
        self,
        push: Propagator,
        offsets_of: Callable[[Floats], Floats],
        values: Floats,
        draws: Indices,
    ) -> Iterator[tuple[Indices, Floats, Floats]]:
        """Some of these draws at a time, with their means and variances over the germ."""
        most = max(BLENDED_VECTORS // len(push.rule), 1) if self._shared else push.batch_limit
        for own in np.array_split(draws, -(-len(draws) // most)) if len(draws) else ():
            offsets = offsets_of(values[own])
            if self._shared:
                theta = self.expansion.shifted(values[own], offsets)
                if blend := blending.means(self.query, theta.reshape(-1, theta.shape[-1])):
                    yield own, blend.averaged(push.rule.weights), blend.variance(push.rule)
                    continue
            for part in chunks(len(own), push.batch_limit):
                pushed = push.at(values[own[part]], offsets[part])
                yield own[part], pushed.mean, pushed.variance

    def _emulator_variance(self, values: Floats) -> Floats:
        germs = self._germs(len(values), points := -(-EMULATOR_POINTS // len(values)))
        if self._shared:
            theta = self._theta(values, germs, np.random.default_rng(0))
            if blend := blending.variances(self.query, theta.reshape(-1, theta.shape[-1])):
                return np.maximum(blend.averaged(np.full(points, 1 / points)), 0)
        variance: Floats = self._by_test(values, germs, variance=True).mean(axis=1)
        return variance

    def _germs(self, draws: int, points: int) -> Floats:
        count = draws * points
        return self._even(count + count % 2).nodes[:count].reshape(draws, points, -1)

    def _theta(self, values: Floats, germs: Floats, rng: Generator) -> Floats:
        """[draws, points, 1 or tests, parameters]"""
        offsets = self.expansion.truncated(values, germs, self._shapes, rng)
        theta: Floats = self.expansion.shifted(values, offsets)
        return theta

    def _by_test(self, values: Floats, germs: Floats, variance: bool) -> Floats:
        """[draws, points, cells], from every run."""
        # This is the largest array of a prediction, so it is filled in place.
        made = np.empty((*germs.shape[:2], len(self.query.data.values)))
        numbers = germs.shape[1] * len(self._shapes) * len(self.query.parameters)
        rng = np.random.default_rng(0)
        for draws in chunks(len(values), WORKING_NUMBERS // 8 // numbers):
            theta = self._theta(values[draws], germs[draws], rng)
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

    @property
    def _shared(self) -> bool:
        """True if all the tests have one δ."""
        return len(self._shapes) == 1

    @cached_property
    def _shapes(self) -> Floats:
        return self.expansion.shapes(self.query.data)
