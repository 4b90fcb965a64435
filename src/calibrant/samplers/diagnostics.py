"""Whether chains have converged, and how many independent draws they are worth.

The rank-normalised estimators of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Each
function takes [chains, draws, unknowns] and returns [unknowns]. The answer is NaN for an unknown
that is constant or holds a non-finite draw, and for chains of fewer than four draws.
"""

import numpy as np
from scipy.special import ndtri

from calibrant.numerics.arrays import Floats

_LEAST_DRAWS = 4


def bulk_ess(chains: Floats) -> Floats:
    """The effective sample size of the centre of the distribution."""
    return _Ranking(chains).ess()


def rhat_and_ess(chains: Floats) -> tuple[Floats, Floats]:
    """Split R-hat and `bulk_ess`, from one ranking.

    R-hat is the larger of that of the draws and that of their distance from the median.
    """
    ranking = _Ranking(chains)
    return ranking.rhat(), ranking.ess()


class _Ranking:
    """The half chains of the unknowns that can be judged, ranked and mapped to normal scores."""

    def __init__(self, chains: Floats) -> None:
        series = np.asarray(chains, dtype=float).transpose(2, 0, 1)
        unknowns, count, draws = series.shape
        half = draws // 2
        halves = np.concatenate([series[..., :half], series[..., draws - half :]], axis=1)
        pooled = halves.reshape(unknowns, 2 * count * half)
        self.usable = (
            np.isfinite(series).all(axis=(1, 2))
            & (pooled != pooled[:, :1]).any(axis=1)
            & (draws >= _LEAST_DRAWS)
        )
        self.pooled = pooled[self.usable]
        self.shape = (len(self.pooled), 2 * count, half)
        # Ties share their mean rank, so every rank is a multiple of a half.
        size = pooled.shape[1]
        self.score_of_rank = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
        self.scores = self._normal_scores(self.pooled)

    def rhat(self) -> Floats:
        result = np.full(len(self.usable), np.nan)
        if self.usable.any():
            folded = np.abs(self.pooled - np.median(self.pooled, axis=1, keepdims=True))
            result[self.usable] = np.fmax(_rhat(self.scores), _rhat(self._normal_scores(folded)))
        return result

    def ess(self) -> Floats:
        result = np.full(len(self.usable), np.nan)
        if self.usable.any():
            result[self.usable] = _ess(self.scores)
        return result

    def _normal_scores(self, pooled: Floats) -> Floats:
        scores = np.empty(pooled.shape)
        for values, row in zip(pooled, scores, strict=True):
            order = np.argsort(values)
            rising = values[order]
            edges = np.flatnonzero(np.concatenate([[True], rising[1:] != rising[:-1], [True]]))
            first, past = edges[:-1], edges[1:]
            row[order] = np.repeat(self.score_of_rank[first + past - 1], past - first)
        return scores.reshape(self.shape)


def _rhat(scores: Floats) -> Floats:
    draws = scores.shape[2]
    between = scores.mean(axis=2).var(axis=1, ddof=1)
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that never move
        return np.asarray(np.sqrt(between / within + (draws - 1) / draws))


def _autocorrelation(scores: Floats) -> Floats:
    """[unknowns, lags], pooled over the chains, whose disagreement counts as correlation."""
    draws = scores.shape[2]
    means = scores.mean(axis=2, keepdims=True)
    length = min(factor << (2 * draws // factor).bit_length() for factor in (1, 3, 5))
    spectrum = np.fft.rfft(scores - means, n=length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, n=length)[:, :draws] / draws
    within = covariance[:, :1] * draws / (draws - 1)
    correlation: Floats = 1 - (within - covariance) / (
        covariance[:, :1] + means.var(axis=1, ddof=1)
    )
    correlation[:, 0] = 1
    return correlation


def _ess(scores: Floats) -> Floats:
    """Geyer's estimate: sum pairs of lags, made monotone, up to the first that is not positive."""
    unknowns, count, draws = scores.shape
    correlation = _autocorrelation(scores)
    last = max((draws - 3) // 2, 0)
    even = correlation[:, 0 : 2 * last + 1 : 2]
    pairs = even + correlation[:, 1 : 2 * last + 2 : 2]
    summed = np.logical_and.accumulate(pairs > 0, axis=1)
    summed[:, last] = False
    stop = np.arange(unknowns), summed.sum(axis=1)
    # Half of the next pair steadies the estimate for antithetic chains.
    remainder = np.where((even[stop] > 0) | (pairs[stop] >= 0), even[stop], 0)
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=summed) - 1 + remainder
    return np.asarray(count * draws / np.maximum(time, 1 / np.log10(count * draws)))
