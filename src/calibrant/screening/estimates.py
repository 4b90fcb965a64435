"""Means and ratios of independent samples, with 95% intervals. NaN is a sample that failed."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from calibrant.numerics.arrays import Floats


class Estimate(NamedTuple):
    """A value and its 95% interval; NaN where too few samples tell."""

    value: Floats
    low: Floats
    high: Floats

    def root(self) -> Estimate:
        return Estimate._make(map(np.sqrt, self))


def average(samples: Floats) -> Floats:
    """Over the first axis, like every function here."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(samples, axis=0) / np.isfinite(samples).sum(axis=0))


def deviation(samples: Floats) -> Floats:
    count = np.isfinite(samples).sum(axis=0)
    squares = np.nansum((samples - average(samples)) ** 2, axis=0)
    return np.asarray(np.sqrt(squares / np.where(count > 1, count - 1, np.nan)))


def mean(samples: Floats) -> Estimate:
    value, margin = average(samples), _margin(samples)
    return Estimate(value, value - margin, value + margin)


def positive_mean(samples: Floats) -> Estimate:
    """Symmetric in logs: sizes are skewed, so a few of them usually fall short of their mean."""
    value = average(samples)
    factor = np.exp(_margin(samples) / np.where(value > 0, value, 1))
    return Estimate(value, value / factor, value * factor)


def ratio(top: Floats, bottom: Floats) -> Estimate:
    """Of two means over the same samples, by the delta method. Zero if `bottom` is."""
    scale = average(bottom)
    scale = np.where(scale == 0, np.inf, scale)
    value = average(top) / scale
    margin = _margin(top - value * bottom) / scale
    return Estimate(value, value - margin, value + margin)


def filled(samples: Floats) -> Floats:
    """Without gaps, yet with the mean and the standard error of the samples that exist."""
    centre, present = average(samples), np.isfinite(samples)
    stretch = len(samples) / np.maximum(present.sum(axis=0), 1)
    return np.asarray(centre + np.where(present, samples - centre, 0) * stretch)


def pooled(samples: Floats, size: int) -> Floats:
    """Means of `size` neighbours, which need not be independent of each other."""
    if size == 1:
        return samples
    return np.asarray(filled(samples).reshape(-1, size, *samples.shape[1:]).mean(axis=1))


def _margin(samples: Floats) -> Floats:
    count = np.maximum(np.isfinite(samples).sum(axis=0), 2)
    return np.asarray(stdtrit(count - 1, 0.975) * deviation(samples) / np.sqrt(count))
