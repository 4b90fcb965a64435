"""Quantiles of equal mixtures of many Gaussians: much of the cost of a large prediction."""

from functools import cache
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from calibrant.numerics.arrays import Array, Floats, Indices, Mask, chunks
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI

CACHED_NUMBERS = 150_000  # in each array of the inner loop; with fewer, threads wait on each other
REACH, STEPS = 6, 2048  # of the table of the normal distribution: in sds, and in one sd
SHARP = 0.02  # of the mixture's sd: beside narrower Gaussians, its moments are no guide
SLIGHT = 0.05  # of the centres' span about a quantile: narrower Gaussians count as points
POINT = 1e-25  # of the mixture's sd: the least sd of a Gaussian, which 32 bits can still invert
ALIKE = 1e-4  # of the mixture's variance: Gaussians that differ by less need no search

type Singles = NDArray[np.float32]


class Mixtures:
    """One for each cell. A draw has one variance, and a Gaussian at each of its points.

    Each is moved to a mean of zero and an sd of one, where 32 bits place a Gaussian within 1e-7
    of its distance from the mean. One with sharp Gaussians is moved to the quantile instead.
    """

    def __init__(self, centres: Floats, variances: Floats) -> None:
        """Of [draws, points, cells] and [draws or 1, cells]."""
        self._centres, self._variances = centres.T, variances.T
        self._mean = self._centres.mean(axis=(1, 2))
        deviations = np.subtract(self._centres, self._mean[:, None, None], order="C")
        flat, within = deviations.reshape(len(deviations), -1), variances.mean(axis=0)
        self._sd = np.sqrt(np.vecdot(flat, flat) / flat.shape[1] + within)
        self._unit = unit = 1 / np.maximum(self._sd, 1e-150)[:, None]
        standard, spreads = _singles(deviations, unit[:, None]), _singles(variances.T, unit**2)
        self._skewness, self._kurtosis = _shape(standard, spreads)
        sds = np.sqrt(np.maximum(spreads, 1e-30))
        self._widest = np.sqrt(variances.max(axis=0))
        self._sharp = sds.min(axis=1) < SHARP
        self._alike = spreads.min(axis=1) > 1 - ALIKE
        self._gaussians = _Gaussians(standard, sds, sds.mean(axis=1))

    def quantile(self, share: float) -> Floats:
        bracket = np.tile(_cantelli(share), len(self._sd))
        guess = np.clip(_cornish_fisher(ndtri(share), self._skewness, self._kurtosis), *bracket)
        sought = ~self._sharp & ~self._alike & np.isfinite(self._sd)
        value: Floats = self._mean + self._sd * self._gaussians.root(share, guess, bracket, sought)
        if len(sharp := np.flatnonzero(self._sharp)):
            value[sharp], span = _among_points(self._centres[sharp].reshape(len(sharp), -1), share)
            if len(cells := sharp[self._widest[sharp] > SLIGHT * span]):
                value[cells] += self._beyond_centres(share, value[cells], cells)
        return value

    def _beyond_centres(self, share: float, start: Floats, cells: Indices) -> Floats:
        """From the centres' quantile to the mixture's.

        A few far centres make every Gaussian sharp, though those near the quantile overlap.
        """
        unit, size = self._unit[cells], self._centres[0].size
        deviations = np.subtract(self._centres[cells], start[:, None, None], order="C")
        sds = np.maximum(_singles(np.sqrt(self._variances[cells]), unit), POINT)
        gaussians = _Gaussians(_singles(deviations, unit[:, None]), sds, sds.min(axis=1))
        guess = np.zeros(len(cells))
        below, _ = gaussians.distribution(guess, np.arange(len(cells)))
        # Among Gaussians that stand apart, the distribution rises by whole steps.
        sought = np.abs(below - share) > np.where(sds.mean(axis=1) < SHARP, 1 / size, 0)
        bracket = _cantelli(share) + (self._mean[cells] - start) * unit[:, 0]
        shift = gaussians.root(share, guess, bracket, sought)
        shift[np.abs(shift) <= REACH * POINT] = 0
        shift *= self._sd[cells]
        return shift


class _Gaussians:
    """Of mixtures whose sds are one."""

    def __init__(self, centres: Singles, sds: Singles, width: Singles) -> None:
        """[cells, points, draws], which it overwrites, [cells, draws or 1], and a typical sd."""
        self._steps, self._width = STEPS / sds, width
        centres *= self._steps[:, None]
        self._places = centres

    def root(self, share: float, value: Floats, bracket: Floats, sought: Mask) -> Floats:
        """From a first `value`, by Newton's method on the normal score, which is near straight."""
        score, (low, high), active = ndtri(share), bracket, np.flatnonzero(sought)
        for _ in range(60):
            if not len(active):
                break
            here = value[active]
            below, density = self.distribution(here, active)
            low[active] = left = np.where(below < share, here, low[active])
            high[active] = right = np.where(below < share, high[active], here)
            reached = ndtri(below.clip(1e-9, 1 - 1e-9))
            step = (score - reached) * _normal_density(reached) / np.maximum(density, 1e-300)
            inside = (left <= here + step) & (here + step <= right)
            value[active] = np.where(inside, here + step, (left + right) / 2)
            # Narrow Gaussians make a lumpy distribution, in which a step is soon wrong.
            near = np.where(np.abs(step) < self._width[active] / 16, 1e-3, 1e-4)
            active = active[~inside | (np.abs(below - share) > near)]
        return value

    def distribution(self, value: Floats, cells: Indices) -> Floats:
        """[2, cells]: the probability below `value`, and the density there."""
        table, size, steps = _normal_table(), self._places[0].size, self._steps[cells]
        origins = value.astype(np.float32)[:, None] * steps + (REACH * STEPS + 0.5)
        sums = np.empty((len(cells), self._places.shape[2]), table.dtype)
        for part in chunks(len(cells), CACHED_NUMBERS // size):
            places = self._places[cells[part]]
            np.subtract(origins[part, None], places, out=places)
            places.clip(0, len(table) - 1, out=places)
            sums[part] = _over_points(table.take(places.astype(np.intp), mode="clip"))
        ones = np.ones(sums.shape[1], table.dtype)
        both: Floats = np.array([np.vecdot(ones, sums).real, _weighted(sums.imag, steps)], float)
        both /= [[size], [size * STEPS]]
        return both


def _over_points(numbers: Array) -> Array:
    return numbers[:, 0] if numbers.shape[1] == 1 else numbers.sum(axis=1)


def _weighted(numbers: Singles, weights: Singles) -> Array:
    """The sum over the draws. They may all have one weight."""
    if weights.shape[1] == 1:
        return np.einsum("ij->i", numbers) * weights[:, 0]
    return np.vecdot(numbers, weights)


def _singles(numbers: Floats, factor: Floats) -> Singles:
    return np.multiply(numbers, factor, out=np.empty(numbers.shape, np.float32))


def _shape(centres: Singles, variances: Singles) -> tuple[Floats, Floats]:
    """The skewness and the excess kurtosis, of [cells, points, draws] and [cells, draws]."""
    squares = centres * centres
    flat, flat_squares = (each.reshape(len(each), -1) for each in (centres, squares))
    third = np.vecdot(flat_squares, flat) + 3 * _weighted(_over_points(centres), variances)
    fourth = np.vecdot(flat_squares, flat_squares) + 6 * _weighted(_over_points(squares), variances)
    within = np.vecdot(variances, variances).astype(float) / variances.shape[1]
    return third.astype(float) / flat.shape[1], fourth / flat.shape[1] + 3 * within - 3


def _cantelli(share: float) -> Floats:
    """[2, 1]: the least and the greatest that a standard quantile can be."""
    return 1.001 * np.array([[-sqrt((1 - share) / share)], [sqrt(share / (1 - share))]])


def _cornish_fisher(score: float, skewness: Floats, kurtosis: Floats) -> Floats:
    """A first guess at a standard quantile. Far from a Gaussian its series is no help."""
    shift = skewness * (score**2 - 1) / 6 + kurtosis * (score**3 - 3 * score) / 24
    shift -= skewness**2 * (2 * score**3 - 5 * score) / 36
    return score + np.where(np.abs(kurtosis) < 6, shift, 0)


def _among_points(points: Floats, share: float) -> tuple[Floats, Floats]:
    """`np.quantile` of each row, which is far slower, and the span about it. It reorders them.

    The span holds half as many points as the tail does, on the side where they lie closer.
    """
    if share > 0.5:
        value, span = _among_points(np.negative(points, out=points), 1 - share)
        return 0 - value, span  # never a negative zero
    last = points.shape[1] - 1
    rank = int(place := share * last)
    points.partition(inner := min(rank + 1 + rank // 2, last))
    tail = np.sort(points[:, : inner + 1])
    lower, upper = tail[:, rank], tail[:, min(rank + 1, last)]
    span = np.minimum(lower - tail[:, rank // 2], tail[:, inner] - upper)
    return lower + (place - rank) * (upper - lower), span


def _normal_density(score: Floats) -> Floats:
    density: Floats = np.exp(-(score**2) / 2 - LOG_ROOT_TWO_PI)
    return density


@cache
def _normal_table() -> NDArray[np.complex64]:
    """The probability and the density as one number, so that one look-up gives both."""
    scores = np.arange(2 * REACH * STEPS + 1) / STEPS - REACH
    density = _normal_density(scores)
    density[[0, -1]] = 0  # all that lies beyond the table is moved to its ends
    return np.asarray(ndtr(scores) + 1j * density, np.complex64)
