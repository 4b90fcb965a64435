"""Where runs are likely to fail."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from calibrant.adaptive.reuse import vectors
from calibrant.data.conditions import Column
from calibrant.data.features import Features
from calibrant.emulators import GaussianProcess
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Parameters
from calibrant.runs import Run

MOST_RUNS = 800  # enough to outline a region


@dataclass(frozen=True)
class Risk:
    """A regression of failure on the inputs and parameters. Chance failures are its noise."""

    parameters: Parameters
    features: Features
    process: GaussianProcess | None  # None if no run has failed

    @classmethod
    def learn(
        cls, worked: Sequence[Run], failed: Sequence[Run], parameters: Parameters, rng: Generator
    ) -> Risk:
        runs = [*worked, *failed]
        features = Features.spanning(_inputs(runs))
        blank = cls(parameters, features, None)
        if not failed:
            return blank
        kept = rng.permutation(len(runs))[:MOST_RUNS]
        points = blank._points(runs)[kept]
        return cls(parameters, features, GaussianProcess.fit(points, kept >= len(worked), rng))

    def of(self, runs: Sequence[Run]) -> Floats:
        """The chance that each fails."""
        if self.process is None:
            return np.zeros(len(runs))
        return self.process.predict(self._points(runs))[0].clip(0, 1)

    def _points(self, runs: Sequence[Run]) -> Floats:
        unit = self.parameters.to_unit(vectors(runs, self.parameters))
        return np.hstack([self.features.encode(_inputs(runs), len(runs)), unit])


def _inputs(runs: Sequence[Run]) -> dict[str, Column]:
    return {name: np.array([run.test.inputs[name] for run in runs]) for name in runs[0].test.inputs}
