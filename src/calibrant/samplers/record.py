"""Where the walkers have been, and how near any stretch of that comes to the goal."""

from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.samplers.diagnostics import bulk_ess, rhat_and_ess
from calibrant.samplers.goal import Goal

CHAINS = 4
KEPT = 2.3  # draws for each effective one wanted; every draw kept costs a pointwise likelihood


class Moving(Protocol):
    points: Floats

    @property
    def log_posterior(self) -> Floats: ...

    def sweep(self, rng: Generator) -> None: ...


class Stretch:
    """Sweeps in a row, thinned and diagnosed."""

    def __init__(self, paths: Floats, heights: Floats, sweeps: int, goal: Goal) -> None:
        self.paths, self._heights = paths, heights  # [kept sweeps, walkers, coordinates or none]
        self.sweeps, self.goal = sweeps, goal
        values = goal.values(self.chains.reshape(-1, paths.shape[-1]))
        self.rhat, self.ess = rhat_and_ess(values.reshape(*self.chains.shape[:2], -1))

    @cached_property
    def chains(self) -> Floats:
        """Each is the paths of a quarter of the walkers, end to end."""
        return self.paths.swapaxes(0, 1).reshape(CHAINS, -1, self.paths.shape[-1])

    @property
    def log_posterior(self) -> Floats:
        return self._heights.T.reshape(CHAINS, -1)

    @cached_property
    def least_ess(self) -> float:
        counted = self.ess[: self.goal.counted]
        least = float(np.nanmin(counted, initial=np.inf))
        if np.isnan(counted).any():
            # A value that never varies is judged by the coordinates behind it.
            return min(least, float(np.nan_to_num(bulk_ess(self.chains)).min()))
        return least

    @property
    def shortfall(self) -> float:
        """The factor by which it seems too short, by the effective sample size and R-hat."""
        excess = (np.nanmax(self.rhat, initial=1.0) - 1) / (self.goal.rhat - 1)
        return float(max(self.goal.ess / max(self.least_ess, 1), excess * (1 + 1e-9)))


class Record:
    """Every sweep at first, then ever fewer of them, so that its size is bounded."""

    def __init__(self, walkers: Moving, goal: Goal) -> None:
        self.walkers, self.goal = walkers, goal
        self.sweeps, self._thinning = 0, 1
        self._points: list[Floats] = []
        self._heights: list[Floats] = []
        self._most = max(int(KEPT * max(goal.ess, 1000)) // len(walkers.points), 8)

    def sweep(self, rng: Generator) -> None:
        self.walkers.sweep(rng)
        self.sweeps += 1
        if self.sweeps % self._thinning == 0:
            self._points.append(self.walkers.points.copy())
            self._heights.append(self.walkers.log_posterior)
        if len(self._points) == 8 * self._most:
            self._points, self._heights = self._points[1::2], self._heights[1::2]
            self._thinning *= 2

    def since(self, sweep: int) -> tuple[Floats, Floats]:
        """Points and log posteriors after so many sweeps, evenly thinned; sweeps come first."""
        first, last = min(sweep // self._thinning, len(self._points) - 1), len(self._points) - 1
        kept = np.linspace(first, last, min(last + 1 - first, self._most)).round().astype(int)
        return np.stack([self._points[x] for x in kept]), np.stack([self._heights[x] for x in kept])

    def stretch(self, start: int) -> Stretch:
        return Stretch(*self.since(start), self.sweeps - start, self.goal)
