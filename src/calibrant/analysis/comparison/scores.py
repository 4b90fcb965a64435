"""Compares forecasts of the same measurements: paired scores, and weights to combine them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax, stdtrit

from calibrant.analysis.validation import Scored, coverage
from calibrant.numerics.arrays import Floats, Indices

CONFIDENCE = 0.95
# Between forecasts closer than this, the standard error is too small (Sivula et al.).
LEAST_GAP = 4.0
LEAST_WEIGHT = 1e-3  # stacking only approaches zero
STACKING_STEPS, STACKING_TOLERANCE = 20_000, 1e-8


class Total(NamedTuple):
    """A sum over tests. The test is the unit, since its rows share their errors."""

    value: float
    error: float  # its standard error; NaN with fewer than two tests
    tests: int

    @classmethod
    def of(cls, by_test: Floats) -> Self:
        count = len(by_test)
        error = np.sqrt(count) * by_test.std(ddof=1) if count > 1 else np.nan
        return cls(float(by_test.sum()) if count else np.nan, float(error), count)

    @property
    def margin(self) -> float:
        """What a difference of scores must exceed to be more than chance."""
        if self.tests < 2:
            return np.inf
        return max(float(stdtrit(self.tests - 1, (1 + CONFIDENCE) / 2)) * self.error, LEAST_GAP)

    @property
    def clear(self) -> bool:
        return self.value > self.margin


@dataclass(frozen=True)
class Scores:
    """In an order that does not depend on that of a study's rows or outputs."""

    log_density: Floats  # of each measurement, in the user's unit
    test: Indices
    coverage: float  # of the 95% intervals

    @classmethod
    def of(cls, scored: Scored) -> Self:
        if not scored:
            return cls(np.empty(0), np.empty(0, dtype=np.intp), np.nan)
        order = np.lexsort((scored["measured"], scored["output"], scored["test"]))
        test = np.unique(scored["test"], return_inverse=True)[1]
        return cls(scored["log_density"][order], test[order], coverage(scored))

    @cached_property
    def by_test(self) -> Floats:
        return np.bincount(self.test, self.log_density).astype(float)

    @property
    def total(self) -> Total:
        return Total.of(self.by_test)

    def behind(self, other: Scores) -> Total:
        """Paired test by test, so that what is hard for both cancels."""
        return Total.of(other.by_test - self.by_test)


def stacking_weights(log_density: Floats) -> Floats:
    """The mixture of forecasts with the best log score, from [forecasts, measurements]."""
    density = softmax(log_density, axis=0)
    weights: Floats = np.full(len(density), 1 / len(density))
    for _ in range(STACKING_STEPS):
        # Expectation-maximisation. The largest slope, less one, bounds what is left to gain.
        slopes = density @ (1 / (weights @ density)) / density.shape[1]
        weights = weights * slopes
        if slopes.max() - 1 < STACKING_TOLERANCE:
            break
    # A forecast that alone explains one measurement has about this weight, and must keep it.
    weights[weights < min(LEAST_WEIGHT, 0.1 / density.shape[1])] = 0
    weights /= weights.sum()
    return weights
