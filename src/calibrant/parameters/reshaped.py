"""A prior of any shape, for an earlier posterior that is no Gaussian."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import numpy as np

from calibrant.numerics.arrays import Array, Floats, namespace, special
from calibrant.parameters.priors import Continuous

type Knots = tuple[tuple[float, float], ...]

# In standard errors of the draws' CDF: what chance explains, and what knots then leave.
CHANCE, PRECISION = 3.3, 1.0
MOST_KNOTS = 60


@dataclass(frozen=True)
class Reshaped(Continuous):
    """`base`, with the standard normal behind it bent along straight lines between `knots`.

    A knot is a normal score and the base's score there. Beyond the knots, scores move together.
    """

    base: Continuous = field(kw_only=True)
    knots: Knots = field(kw_only=True)

    @cached_property
    def _score(self) -> Continuous:
        """The standard normal, cut where the bounds cut the base."""
        low, high = self._unbent(np.array([self.low, self.high])).tolist()
        low, high = (
            low if self.low > self.base.low else -inf,
            high if self.high < self.base.high else inf,
        )
        return Continuous(low, high, normal=(0.0, 1.0))

    @property
    def mass(self) -> float:
        return self._score.mass

    def from_normal(self, z: Array) -> Array:
        own, bases = np.array(self.knots).T
        value = self.base.from_normal(_bent(self._score.from_normal(z), own, bases))
        return namespace(z).clip(value, self.low, self.high)

    def to_normal(self, value: Floats) -> Floats:
        return self._score.to_normal(self._unbent(value))

    def log_density(self, value: Array) -> Array:
        own, bases = np.array(self.knots).T
        score = self.base.to_normal(value)
        slopes = np.concatenate([[1], np.diff(own) / np.diff(bases), [1]])
        change = np.log(slopes[np.searchsorted(bases, score)]) - np.log(self.mass)
        return self.base.log_density(value) + change + (score**2 - self._unbent(value) ** 2) / 2

    def _unbent(self, value: Floats) -> Floats:
        own, bases = np.array(self.knots).T
        score: Floats = _bent(self.base.to_normal(value), bases, own)
        return score


def reshaped(base: Continuous, knots: Knots) -> Continuous:
    if not knots:
        return base
    return Reshaped(base.low, base.high, base.normal, base.log, base=base, knots=knots)


def fit_knots(base: Continuous, draws: Floats, independent: float) -> Knots:
    """The few that make `base` follow the draws; none if it does so already."""
    functions = special(draws)
    bases, counts = np.unique(base.to_normal(draws), return_counts=True)
    shares = (np.cumsum(counts) - counts / 2) / len(draws)
    own = functions.ndtri(shares)

    def errors(scores: Floats) -> Floats:
        error = np.sqrt((shares * (1 - shares) + 4 / independent) / independent)
        found: Floats = np.abs(functions.ndtr(scores) - shares) / error
        return found

    if errors(bases).max() < CHANCE:
        return ()
    chosen = [0, len(bases) - 1]
    while len(chosen) < MOST_KNOTS:
        left = errors(np.interp(bases, bases[chosen], own[chosen]))
        if left.max() < PRECISION:
            break
        chosen = sorted([*chosen, int(left.argmax())])
    return tuple(zip(own[chosen].tolist(), bases[chosen].tolist(), strict=True))


def _bent(score: Array, start: Floats, end: Floats) -> Array:
    xp = namespace(score)
    return score + xp.interp(score, xp.asarray(start), xp.asarray(end - start))
