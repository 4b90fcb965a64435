"""The Gaussian copula of a set of draws, and whether it describes how they vary together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.numerics.arrays import Floats, Mask, special

# A correlation that the copula says is zero may reach the greater of these: 9% of a variance,
# and so many standard errors.
MOST_LEFT_OVER, CHANCE = 0.3, 5.0
MOST_SHARED_TAILS = 0.5
MOST_WIDENING = 0.25  # of the sd of one parameter, given the others
IMITATIONS = 8000
LEAST_EIGENVALUE = 1e-9


@dataclass(frozen=True)
class Copula:
    correlation: Floats  # of the normal scores
    misfit: tuple[int, int] | None  # the pair that it describes worst, if it does not fit

    @property
    def fits(self) -> bool:
        return self.misfit is None

    def flaw(self, names: Sequence[str]) -> str | None:
        if self.misfit is None:
            return None
        first, second = (names[j] for j in sorted(self.misfit))
        return (
            f"No correlation describes how {first!r} and {second!r} vary together: their draws "
            "form a curve, a funnel or several clusters."
        )


def rank_scores(draws: Floats) -> Floats:
    """The normal score of each draw's rank; equal draws share the mean of theirs."""
    _, position, counts = np.unique(draws, return_inverse=True, return_counts=True)
    scores = special(draws).ndtri((np.arange(len(draws)) + 0.5) / len(draws))
    shared: Floats = np.add.reduceat(scores, np.cumsum(counts) - counts) / counts
    return shared[position]


def fit_copula(draws: Floats, scores: Floats, independent: float, discrete: Mask) -> Copula:
    """`scores` are the draws [draws, parameters] as normals; `rank_scores` where `discrete`."""
    # Steps weaken a correlation, by the sd that they leave of the normal behind them.
    kept = np.where(discrete, np.maximum(scores.std(axis=0), 1e-3), 1)
    scores = standardised(scores)
    correlation = _valid(scores.T @ scores / len(scores) / kept / kept[:, None])
    normals = np.random.default_rng(0).standard_normal((IMITATIONS, len(correlation)))
    normals = normals @ np.linalg.cholesky(correlation).T
    left_over = _left_over(scores)
    if discrete.any():
        left_over -= _left_over(standardised(_imitated(normals, scores, scores, discrete)))
    # Tails that widen together are the mark of an unknown amplitude or noise, and do little harm.
    left_over[1, 1] *= np.where(left_over[1, 1] > 0, MOST_LEFT_OVER / MOST_SHARED_TAILS, 1)
    others = 1 - np.eye(len(correlation))
    misfit = np.abs(left_over).max(axis=(0, 1)) * others
    if misfit.max() > max(MOST_LEFT_OVER, CHANCE / np.sqrt(independent)):
        return Copula(correlation, divmod(int(misfit.argmax()), len(misfit)))
    # Clusters leave little trace in the scores, but the copula then fills the space beside them.
    draws = standardised(draws)
    ridges = np.linalg.inv(_valid(draws.T @ draws / len(draws)))
    imitated = _imitated(normals, scores, draws, discrete)
    widening = (imitated @ ridges).std(axis=0) / np.sqrt(np.diag(ridges))
    worst = int(widening.argmax())
    chance = (CHANCE * np.sqrt(independent / 2) + len(ridges)) / independent
    if len(ridges) > 1 and widening[worst] > 1 + max(MOST_WIDENING, chance):
        return Copula(correlation, (worst, int(np.abs(ridges * others)[worst].argmax())))
    return Copula(correlation, None)


def _left_over(scores: Floats) -> Floats:
    """[level or size, power, j, i]: how what the others leave of score j follows a power of i."""
    rest = standardised(scores @ np.linalg.inv(_valid(scores.T @ scores / len(scores))))
    tame = np.clip(scores, -2.5, 2.5)
    # A cube less its linear part, which the correlation has taken already.
    cubic = tame**3 - scores * np.mean(tame**3 * scores, axis=0)
    powers = np.stack([standardised(each) for each in (tame, tame**2, cubic)])
    parts = np.stack([rest.T, standardised(np.abs(rest)).T])
    correlations: Floats = parts[:, None] @ powers / len(scores)
    return correlations


def _imitated(normals: Floats, scores: Floats, values: Floats, discrete: Mask) -> Floats:
    """The copula's own draws of `values`, which rise with `scores`; none beyond their range."""
    scores, values = np.sort(scores, axis=0), np.sort(values, axis=0)
    normals = normals[((scores[0] <= normals) & (normals <= scores[-1]) | discrete).all(axis=1)]
    places = (special(normals).ndtr(normals) * (len(values) - 1)).round().astype(int)
    smooth = np.column_stack(list(map(np.interp, normals.T, scores.T, values.T, strict=True)))
    return np.where(discrete, np.take_along_axis(values, places, axis=0), smooth)


def standardised(columns: Floats) -> Floats:
    varies = np.ptp(columns, axis=0) > 0
    sd = np.where(varies, columns.std(axis=0), np.inf)
    standard: Floats = (columns - columns.mean(axis=0)) / sd
    return standard


def _valid(matrix: Floats) -> Floats:
    """A positive definite correlation matrix near this one."""
    variances, axes = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, matrix))
    matrix = axes * np.maximum(variances, LEAST_EIGENVALUE) @ axes.T
    sd = np.sqrt(np.diag(matrix))
    valid: Floats = np.where(np.eye(len(matrix)), 1, (matrix + matrix.T) / 2 / np.outer(sd, sd))
    return valid
