"""The runs, near some anchors, that best remove the emulator's error at those anchors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.random import Generator

from calibrant.adaptive.likelihood_error import LikelihoodError
from calibrant.adaptive.risk import Risk
from calibrant.data.dataset import Dataset
from calibrant.emulators import Emulator
from calibrant.numerics.arrays import Floats
from calibrant.runs import Run

CANDIDATES, WORKING_NUMBERS = 1000, 2e7


@dataclass(frozen=True)
class Anchors:
    emulator: Emulator
    dataset: Dataset
    theta: Floats  # [anchors, the emulator's parameters]
    pull: Floats  # [anchors, cells]: the weight of an error in each

    @cached_property
    def covariance(self) -> Floats:
        """[anchors, anchors]: of the weighted errors."""
        return self._error.covariance()

    def best_runs(
        self, contrasts: Floats, count: int, risk: Risk, rng: Generator
    ) -> Iterator[tuple[Run, float]]:
        """Each with the variance that it removes from the `contrasts` [any, anchors]."""
        if not count:
            return
        parameters, tests = self.emulator.parameters, self.dataset.conditions.tests
        size = max(min(CANDIDATES, int(WORKING_NUMBERS / self._error.size)), 4 * count, 100)
        # Runs somewhat beyond the anchors tell more of the slopes among them.
        theta = parameters.from_normal(offspring(parameters.to_normal(self.theta), size, rng))
        test = rng.permutation(size) % len(tests)
        runs = [Run(tests[t], parameters.named(row)) for t, row in zip(test, theta, strict=True)]
        # Steeper than the odds alone: the gain is greatest just where no run has succeeded.
        chance = np.clip(1 - risk.of(runs), 0.01, 1) ** 6
        picks = self._error.best_runs(contrasts, test, parameters.to_unit(theta), chance)
        yield from ((runs[pick], gain) for pick, gain in islice(picks, count))

    @cached_property
    def _error(self) -> LikelihoodError:
        return LikelihoodError.of(self.emulator, self.dataset, self.theta, self.pull)


def offspring(z: Floats, count: int, rng: Generator) -> Floats:
    """Points among and somewhat beyond these, in the sampler's coordinates."""
    centre, first, second = z.clip(-6, 6)[rng.integers(len(z), size=(3, count))]
    points: Floats = centre + rng.random((count, 1)) ** 2 * (first - second)
    return points
