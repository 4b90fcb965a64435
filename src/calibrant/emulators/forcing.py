"""An input that varies along a test, as a few numbers: its principal components over the tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.components import principal_components

POINTS = np.linspace(0, 1, 256)  # within a test's window
MOST_FEATURES = 6
NEGLIGIBLE = 1e-4  # a share of the variance between the tests
# How much of a new history the features may miss, as a share of the spread of those that were run.
TOLERATED = 0.05


@dataclass(frozen=True)
class Forcing:
    name: str
    tests: Sequence[Test]
    mean: Floats
    modes: Floats  # [features, points]
    scores: Floats  # [tests, features]
    tolerance: float  # the root mean square of what the features may miss

    @classmethod
    def of(cls, name: str, tests: Sequence[Test], windows: Floats) -> Forcing:
        pairs = zip(tests, windows, strict=True)
        curves = np.array(
            [_at(test, name, low + (high - low) * POINTS) for test, (low, high) in pairs]
        )
        mean, scores, modes = principal_components(curves, MOST_FEATURES)
        kept = scores.var(axis=0) > NEGLIGIBLE * scores.var(axis=0).sum()
        scores, modes = scores[:, kept], modes[kept]
        missed = np.sqrt(((curves - mean - scores @ modes) ** 2).mean(axis=1)).max()
        tolerance = max(2 * missed, TOLERATED * curves.std(), 1e-5 * np.abs(curves).max())
        return cls(name, tests, mean, modes, scores, tolerance)

    def gaps(self, test: Test, among: Indices) -> Floats:
        """How far this test's history is from that of each of some tests that were run."""
        assert test.along is not None
        theirs = np.array([_at(self.tests[each], self.name, test.along) for each in among])
        gaps: Floats = np.abs(theirs - test.profile[self.name]).max(axis=1)
        return gaps / (self.tolerance or 1.0)

    def describe(self, test: Test, like: int, window: Floats) -> Floats:
        """A test's features. Where its rows leave them open, they are those of the test `like`."""
        assert test.along is not None
        if self.gaps(test, np.array([like]))[0] < 1e-3:
            return np.array(self.scores[like])
        along = window[0] + (window[1] - window[0]) * POINTS
        step = along[1] - along[0]
        seen = (test.along[0] - step / 2 <= along) & (along <= test.along[-1] + step / 2)
        modes = self.modes[:, seen].T
        gap = _at(test, self.name, along[seen]) - self.mean[seen] - modes @ self.scores[like]
        ridge = 1e-4 * seen.mean() * np.eye(len(self.modes))
        change = np.linalg.solve(modes.T @ modes + ridge, gap @ modes)
        if np.sqrt(np.mean((gap - modes @ change) ** 2)) > self.tolerance:
            raise InputError(
                f"In test {test.label}, {self.name} varies unlike in any test that was run.",
                "Add runs with that history, or call the simulator directly.",
            )
        features: Floats = self.scores[like] + change
        return features


def _at(test: Test, name: str, along: Floats) -> Floats:
    assert test.along is not None
    return np.interp(along, test.along, test.profile[name])
