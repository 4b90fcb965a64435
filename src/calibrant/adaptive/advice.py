"""How much one emulator's error still matters, and where the next runs should go."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.adaptive.influence import Exposure, Influence
from calibrant.adaptive.placement import Anchors
from calibrant.adaptive.risk import Risk
from calibrant.emulators import Emulator
from calibrant.numerics.arrays import Floats, Indices
from calibrant.runs import Run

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
        covariance = self._posterior.covariance
        variance = np.vecdot(standard, covariance @ standard, axis=0)
        # An error that bends the posterior and leaves its means alone matters too.
        overall = np.trace(_centred(np.ones(len(standard))) @ covariance) / standard.size
        shifts: Floats = np.sqrt(np.maximum(variance, max(overall, 0)))
        return shifts

    def wave(
        self, count: int, exploring: int, rivals: Influence, risk: Risk, rng: Generator
    ) -> list[Run]:
        """Runs to sharpen the posterior, but for those `exploring` for a better fit elsewhere."""
        far = self._anchors(rivals).best_runs(np.eye(len(rivals.theta)), exploring, risk, rng)
        contrasts = _centred(_evened(self._posterior.covariance))
        near = self._posterior.best_runs(contrasts, count - exploring, risk, rng)
        return [run for run, _ in (*near, *far)]

    def runs_needed(self, reduction: float, risk: Risk, rng: Generator) -> int:
        """About how many well placed runs would divide the error by `reduction`."""
        contrasts = _centred(np.ones(len(self.exposure.standard)))
        best = self._posterior.best_runs(contrasts, FORESEEN, risk, rng)
        total = np.trace(contrasts @ self._posterior.covariance @ contrasts.T)
        left = np.maximum(1 - np.cumsum([gain for _, gain in best]) / max(total, 1e-300), 1e-12)
        if left[-1] <= reduction**-2:
            return int(np.argmax(left <= reduction**-2)) + 1
        # Later runs follow the narrowing posterior, and so gain more than these would.
        half = len(left) // 2
        rate = max(np.log(left[half] / left[-1]) / np.log(2), LEAST_RATE)
        return int(np.ceil(len(left) * (left[-1] * reduction**2) ** (1 / rate)))

    @cached_property
    def _posterior(self) -> Anchors:
        return self._anchors(self.exposure.influence)

    def _anchors(self, influence: Influence) -> Anchors:
        dataset = next(each for each in influence.data.datasets if each.name == self.dataset)
        cells = influence.data.cells
        own = slice(cells[dataset.series[0].name].start, cells[dataset.series[-1].name].stop)
        return Anchors(self.emulator, dataset, influence.theta[:, self.own], influence.pull[:, own])


def _centred(weights: Floats) -> Floats:
    """Contrasts that ignore an error shared by all anchors, which leaves the posterior as it is."""
    contrasts: Floats = np.sqrt(weights)[:, None] * (np.eye(len(weights)) - weights / weights.sum())
    return contrasts


def _evened(covariance: Floats) -> Floats:
    """Weights for the anchors, such that the least known ones do not take the whole wave.

    An error of many nats marks an anchor that fits badly, and that better runs will rule out.
    """
    variance = covariance.diagonal()
    weights: Floats = 1 / np.maximum(variance, max(np.quantile(variance, 0.25), 1))
    return weights
