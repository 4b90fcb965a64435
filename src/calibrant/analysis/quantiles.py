"""Quantiles of equal mixtures of many Gaussians: nearly all the cost of a large prediction."""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant.numerics.arrays import Floats, Indices, chunks

CACHED_NUMBERS = 24_000  # in each array of the inner loop
REACH, STEPS = 8, 1024  # of the table of the normal distribution: in sds, and in one sd
SHARP = 0.02  # of the mixture's sd: narrower Gaussians count as points


class Mixtures:
    """One for each cell. A draw has one variance, and a Gaussian at each of its points."""

    def __init__(self, centres: Floats, variances: Floats) -> None:
        """Of [draws, points, cells] and [draws, cells]."""
        self._centres = centres = np.ascontiguousarray(centres.T)
        variances = np.ascontiguousarray(variances.T)
        self._sds = np.sqrt(np.maximum(variances, 1e-300))
        self._steps = STEPS / self._sds[:, None]
        self._least, self._greatest = centres.min(axis=1), centres.max(axis=1)
        self._mean = centres.mean(axis=(1, 2))
        deviations = centres.reshape(len(centres), -1) - self._mean[:, None]
        between = np.vecdot(deviations, deviations) / deviations.shape[1]
        self._sd = np.sqrt(between + variances.mean(axis=1))
        self._sharp = self._sds.mean(axis=1) < SHARP * self._sd

    def quantile(self, share: float) -> Floats:
        """By Newton's method, between the least and the greatest of the Gaussians' own."""
        offsets, sharp = ndtri(share) * self._sds, self._sharp
        low, high = (self._least + offsets).min(axis=1), (self._greatest + offsets).max(axis=1)
        value: Floats = np.clip(self._mean + ndtri(share) * self._sd, low, high)
        if sharp.any():
            value[sharp] = np.quantile(self._centres[sharp], share, axis=(1, 2))
        active = np.flatnonzero(~sharp & (high > low))
        for _ in range(60):
            if not len(active):
                break
            below, density = self._distribution(value, active)
            excess = below - share
            low[active] = np.where(excess < 0, value[active], low[active])
            high[active] = np.where(excess < 0, high[active], value[active])
            newton = value[active] - excess / np.maximum(density, 1e-300)
            inside = (low[active] <= newton) & (newton <= high[active])
            value[active] = np.where(inside, newton, (low[active] + high[active]) / 2)
            active = active[~inside | (np.abs(excess) > 1e-3)]
        return value

    def _distribution(self, value: Floats, cells: Indices) -> Floats:
        """[2, cells]: the probability below `value`, and the density there."""
        (intercepts, slopes), size = _normal_table(), self._centres[0].size
        sums = np.empty((2, len(cells)))
        for part in chunks(len(cells), CACHED_NUMBERS // size):
            own = cells[part]
            places, steps = self._centres[own], self._steps[own]
            np.subtract(value[own, None, None], places, out=places)
            places *= steps
            places += REACH * STEPS
            places.clip(0.0, 2.0 * REACH * STEPS, out=places)
            pieces = places.astype(np.intp)
            slope = slopes.take(pieces, mode="clip")
            below = intercepts.take(pieces, mode="clip").sum(axis=2) + np.vecdot(slope, places)
            sums[:, part] = below.sum(axis=1), np.vecdot(slope, steps).sum(axis=1)
        sums /= size
        return sums


@cache
def _normal_table() -> tuple[Floats, Floats]:
    """Straight pieces that are within 3e-8 of `ndtr`, and several times as quick."""
    places = np.arange(2 * REACH * STEPS + 1)
    heights = ndtr(places / STEPS - REACH)
    slopes = np.diff(heights, append=heights[-1])
    slopes[0] = 0  # all that lies beyond the table is moved to its ends
    return heights - slopes * places, slopes
