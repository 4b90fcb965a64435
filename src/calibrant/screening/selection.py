"""Which parameters can be fixed, and a check of that choice at every test."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Indices, Mask
from calibrant.screening.survey import Rig

FAR = 2.0  # the check moves a parameter by about this many of its prior's standard deviations
MOST_ATTEMPTS = 8


def negligible(effects: Floats, threshold: float, correlation: Floats, spared: Mask) -> Mask:
    """The faintest parameters, as many as stay within the threshold together. NaN is unknown."""
    chosen = np.zeros(len(effects), dtype=bool)
    for j in np.argsort(effects, kind="stable"):
        chosen[j] = not spared[j]
        sizes = np.where(chosen, effects, 0)
        # Correlated parameters may all push the same way.
        if not sizes @ np.abs(correlation) @ sizes <= threshold**2:
            chosen[j] = False
            break
    return chosen


class Unconfirmed(Exception):
    """The check could not be finished, so nothing may be fixed. It says why."""


@dataclass
class Check:
    """Moves all the parameters that would be fixed at once, so that two runs cover a test.

    Where that changes the outputs, bisection finds the parameter behind it, which is then kept.
    """

    rig: Rig
    fixed: Mask
    runs_left: int
    # For each parameter that was taken back: the test that showed it, and its effect there.
    found: dict[int, tuple[int, float]] = field(default_factory=dict)

    def run(self, rounds: int, threshold: float, rng: Generator) -> float:
        """Shrinks `fixed` until its joint effect, which is returned, is within the threshold."""
        tests, start, end, before, after = self._pairs(rounds, rng)
        weights = 1 / (FAR**2 * np.bincount(tests)[tests])
        squares = weights * ((after - before) ** 2).sum(axis=1)
        current = np.ones(len(tests), dtype=bool)
        while (excess := squares.sum() - threshold**2) > 0 and self.fixed.any():
            order = np.argsort(-squares, kind="stable")
            if current[worst := order[0]]:
                self._trace(tests[worst], start[worst], end[worst], before[worst], after[worst])
                current[:] = False
                continue
            # Only the pairs that account for the excess are run again.
            order = order[: np.searchsorted(np.cumsum(squares[order]), excess) + 1]
            again = order[~current[order]]
            values = self._respond(tests[again], np.where(self.fixed, end[again], start[again]))
            current[again] = True
            worked = again[np.isfinite(values[:, 0])]
            after[worked] = values[np.isfinite(values[:, 0])]
            squares = weights * ((after - before) ** 2).sum(axis=1)
        return float(np.sqrt(squares.sum())) if self.fixed.any() else 0.0

    def _pairs(self, rounds: int, rng: Generator) -> tuple[Indices, Floats, Floats, Floats, Floats]:
        """Pairs of runs that both worked: their tests, their two points and their two outputs."""
        nominal, count = self.rig.space.nominal, len(self.rig.inputs)
        tests, parts = np.tile(np.arange(count), rounds), []
        works, checked = np.zeros((2, count), dtype=bool)
        for _ in range(MOST_ATTEMPTS):
            others, step = rng.random((2, len(tests), len(nominal)))
            # Every second round goes the other way, and no step is short.
            step = (
                0.25 + (step + (np.arange(len(tests)) // count + rng.integers(2))[:, None] % 2) / 4
            )
            start = np.where(self.fixed, nominal, others)
            end = np.where(self.fixed, (nominal + step) % 1, others)
            before, after = np.split(self._respond(np.tile(tests, 2), np.vstack([start, end])), 2)
            first, second = np.isfinite(before[:, 0]), np.isfinite(after[:, 0])
            parts.append([each[first & second] for each in (tests, start, end, before, after)])
            works[tests[first | second]] = True
            checked[tests[first & second]] = True
            if not len(tests := np.flatnonzero(~checked)):
                break
        if (works & ~checked).any() or not checked.any():
            raise Unconfirmed("Runs fail when the faint parameters are fixed, or when they move.")
        tests, start, end, before, after = map(np.concatenate, zip(*parts, strict=True))
        return tests, start, end, before, after

    def _trace(self, test: int, start: Floats, end: Floats, before: Floats, after: Floats) -> None:
        suspects, point = np.flatnonzero(self.fixed), start.copy()
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            trial = point.copy()
            trial[first] = end[first]
            middle = self._respond(np.array([test]), trial[None])[0]
            if np.isnan(middle[0]):
                break
            if np.linalg.norm(middle - before) >= np.linalg.norm(after - middle):
                suspects, after = first, middle
            else:
                suspects, before, point = second, middle, trial
        self.fixed[suspects] = False
        effect = float(np.linalg.norm(after - before)) / FAR
        self.found |= dict.fromkeys(suspects.tolist(), (int(test), effect))

    def _respond(self, tests: Indices, points: Floats) -> Floats:
        if len(tests) > self.runs_left:
            raise Unconfirmed("The runs ran out before the check was done: allow more runs.")
        self.runs_left -= len(tests)
        return self.rig.respond(tests, self.rig.space.theta(points))
