"""Waves for an emulator that cannot yet tell a good fit from a bad one.

Its posterior is then a sharp peak in the wrong place, and somewhere else after each wave. So these
waves ignore it. They fill the region that fits at least as well as the best few runs, which shrinks
as they do.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.adaptive.placement import Anchors, offspring
from calibrant.adaptive.risk import Risk
from calibrant.adaptive.start import MOST_TRIED, misfits
from calibrant.data.campaign import Campaign
from calibrant.data.dataset import Dataset
from calibrant.emulators import Emulator, GaussianProcess
from calibrant.emulators.envelope import spans_widely
from calibrant.model_error.problem import Problem
from calibrant.numerics.arrays import Floats
from calibrant.runs import Run

VAGUE = 0.3  # the emulator's sd, as a share of the measurements' own variation
SPARE = 3  # the best few runs are this many more than the parameters
SCOUTS, ANCHORS = 1024, 128


@dataclass(frozen=True)
class Scouting:
    emulator: Emulator
    dataset: Dataset
    made: Floats  # [runs, parameters]

    @property
    def needed(self) -> bool:
        """Only an output that spans orders of magnitude misleads so badly."""
        models = (model for output in self.emulator.outputs.values() for model in output.models)
        if not any(
            isinstance(each, GaussianProcess) and spans_widely(each.left_out.actual)
            for each in models
        ):
            return False
        data, variance = self._problem.data, self._problem.marginals(self._best)[1]
        return any(
            np.median(variance[:, data.cells[name]].mean(axis=1)) > (VAGUE * series.scale) ** 2
            for name, series in data.series.items()
        )

    def wave(self, count: int, risk: Risk, rng: Generator) -> list[Run]:
        problem, parameters = self._problem, self.emulator.parameters
        z = rng.standard_normal((SCOUTS, len(parameters)))
        z = np.vstack([z, offspring(parameters.to_normal(self._best), SCOUTS // 8, rng)])
        theta = np.vstack([self._best, parameters.from_normal(z)])
        # A point has the benefit of the emulator's doubt, or the region could never move.
        theta = theta[misfits(problem, theta, "none") <= misfits(problem, self._best).max()]
        theta = theta[:ANCHORS]
        # With random signs, every cell of every anchor counts alike.
        sd = np.sqrt(problem.marginals(theta)[1] + 1e-300)
        anchors = Anchors(self.emulator, self.dataset, theta, rng.choice([-1, 1], sd.shape) / sd)
        return [run for run, _ in anchors.best_runs(np.eye(len(theta)), count, risk, rng)]

    @cached_property
    def _problem(self) -> Problem:
        predictors = {self.dataset.name: self.emulator}
        return Problem(self.emulator.parameters, Campaign((self.dataset,)), predictors)

    @cached_property
    def _best(self) -> Floats:
        theta = np.unique(self.made[-MOST_TRIED:], axis=0)
        best: Floats = theta[misfits(self._problem, theta).argsort()[: theta.shape[1] + SPARE]]
        return best
