"""How much one emulator's error still matters, and where the next runs should go."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.random import Generator

from calibrant.adaptive.influence import Exposure, Influence
from calibrant.adaptive.likelihood_error import LikelihoodError
from calibrant.adaptive.risk import Risk
from calibrant.data.dataset import Dataset
from calibrant.emulators import Emulator
from calibrant.numerics.arrays import Floats, Indices
from calibrant.runs import Run

EXPLORING = 1 / 8  # of each wave
CANDIDATES, WORKING_NUMBERS = 1000, 2e7
LEAST_RATE = 2  # the error's variance falls at least as this power of the added runs
FORESEEN = 48  # runs whose gain is worked out; beyond them it is extrapolated


@dataclass(frozen=True)
class Advice:
    emulator: Emulator
    dataset: str  # by name
    own: Indices  # where the emulator's parameters stand among the study's
    exposure: Exposure

    @cached_property
    def shifts(self) -> Floats:
        """How far its error may have moved each parameter's mean, in posterior sds."""
        standard = self.exposure.standard / len(self.exposure.standard)
        variance = np.vecdot(standard, self._covariance @ standard, axis=0)
        # An error that bends the posterior and leaves its means alone matters too.
        overall = np.trace(self._centring @ self._covariance) / standard.size
        shifts: Floats = np.sqrt(np.maximum(variance, max(overall, 0)))
        return shifts

    def wave(self, count: int, rivals: Influence, risk: Risk, rng: Generator) -> list[Run]:
        """Most of it sharpens the posterior. The rest looks for a better fit elsewhere."""
        exploring = round(EXPLORING * count)
        error, identity = self._error_at(rivals), np.eye(len(rivals.theta))
        far = self._best(error, rivals, identity, exploring, risk, rng)
        influence = self.exposure.influence
        near = self._best(self._error, influence, self._centring, count - exploring, risk, rng)
        return [run for run, _ in (*near, *far)]

    def runs_needed(self, reduction: float, risk: Risk, rng: Generator) -> int:
        """About how many well placed runs would divide the error by `reduction`."""
        influence, contrasts = self.exposure.influence, self._centring
        best = self._best(self._error, influence, contrasts, FORESEEN, risk, rng)
        total = np.trace(contrasts @ self._covariance @ contrasts.T)
        left = np.maximum(1 - np.cumsum([gain for _, gain in best]) / max(total, 1e-300), 1e-12)
        if left[-1] <= reduction**-2:
            return int(np.argmax(left <= reduction**-2)) + 1
        # Later runs follow the narrowing posterior, and so gain more than these would.
        half = len(left) // 2
        rate = max(np.log(left[half] / left[-1]) / np.log(2), LEAST_RATE)
        return int(np.ceil(len(left) * (left[-1] * reduction**2) ** (1 / rate)))

    @cached_property
    def _error(self) -> LikelihoodError:
        return self._error_at(self.exposure.influence)

    @cached_property
    def _covariance(self) -> Floats:
        return self._error.covariance()

    @cached_property
    def _centring(self) -> Floats:
        """An error that is the same at every anchor leaves the posterior as it is."""
        count = len(self.exposure.standard)
        return np.eye(count) - 1 / count

    def _dataset(self, influence: Influence) -> Dataset:
        return next(each for each in influence.data.datasets if each.name == self.dataset)

    def _error_at(self, influence: Influence) -> LikelihoodError:
        dataset, cells = self._dataset(influence), influence.data.cells
        own = slice(cells[dataset.series[0].name].start, cells[dataset.series[-1].name].stop)
        theta, pull = influence.theta[:, self.own], influence.pull[:, own]
        return LikelihoodError.of(self.emulator, dataset, theta, pull)

    def _best(
        self,
        error: LikelihoodError,
        influence: Influence,
        contrasts: Floats,
        count: int,
        risk: Risk,
        rng: Generator,
    ) -> Iterator[tuple[Run, float]]:
        if not count:
            return
        parameters, tests = self.emulator.parameters, self._dataset(influence).conditions.tests
        size = max(min(CANDIDATES, int(WORKING_NUMBERS / error.size)), 4 * count, 100)
        z = parameters.to_normal(influence.theta[:, self.own]).clip(-6, 6)
        centre, first, second = z[rng.integers(len(z), size=(3, size))]
        # Runs somewhat beyond the anchors tell more of the slopes among them.
        theta = parameters.from_normal(centre + rng.random((size, 1)) ** 2 * (first - second))
        test = rng.permutation(size) % len(tests)
        runs = [Run(tests[t], parameters.named(row)) for t, row in zip(test, theta, strict=True)]
        # Steeper than the odds alone: the gain is greatest just where no run has succeeded.
        chance = np.clip(1 - risk.of(runs), 0.01, 1) ** 6
        picks = error.best_runs(contrasts, test, parameters.to_unit(theta), chance)
        yield from ((runs[pick], gain) for pick, gain in islice(picks, count))
