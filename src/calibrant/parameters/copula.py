"""The Gaussian copula of a set of draws, and whether it describes how they vary together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.numerics.arrays import Floats, Mask, special

# A correlation that the copula says is zero may reach the greater of these: 4% of a variance,
# and so many standard errors.
MOST_LEFT_OVER, CHANCE = 0.2, 5.0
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


def fit_copula(scores: Floats, independent: float, discrete: Mask) -> Copula:
    """`scores` [draws, parameters] are standard normal, or `rank_scores` where `discrete`."""
    standard = _standardised(scores)
    seen = standard.T @ standard / len(scores)
    # Steps weaken a correlation, by the sd that they leave of the normal behind them.
    kept = np.where(discrete, np.maximum(scores.std(axis=0), 1e-3), 1)
    left_over = _left_over(standard, _valid(seen))
    worst, other = np.unravel_index(left_over.argmax(), left_over.shape)
    fits = left_over.max() <= max(MOST_LEFT_OVER, CHANCE / np.sqrt(independent))
    return Copula(_valid(seen / kept / kept[:, None]), None if fits else (int(worst), int(other)))


def _left_over(scores: Floats, correlation: Floats) -> Floats:
    """[j, i]: how far what the others leave of score j still follows i, in level or in size."""
    rest = _standardised(scores @ np.linalg.inv(correlation))
    tame = np.clip(scores, -2.5, 2.5)
    # A cube less its linear part, which the correlation has taken already.
    cubic = tame**3 - scores * np.mean(tame**3 * scores, axis=0)
    shapes = [_standardised(each) for each in (tame, tame**2, cubic)]
    found = [
        np.abs(part.T @ shape) / len(scores)
        for part in (rest, _standardised(np.abs(rest)))
        for shape in shapes
    ]
    greatest: Floats = np.max(found, axis=0)
    np.fill_diagonal(greatest, 0)
    return greatest


def _standardised(columns: Floats) -> Floats:
    sd = columns.std(axis=0)
    standard: Floats = (columns - columns.mean(axis=0)) / np.where(sd > 1e-9, sd, np.inf)
    return standard


def _valid(matrix: Floats) -> Floats:
    """A positive definite correlation matrix near this one."""
    variances, axes = np.linalg.eigh(np.where(np.eye(len(matrix)), 1, matrix))
    matrix = axes * np.maximum(variances, LEAST_EIGENVALUE) @ axes.T
    sd = np.sqrt(np.diag(matrix))
    valid: Floats = np.where(np.eye(len(matrix)), 1, (matrix + matrix.T) / 2 / np.outer(sd, sd))
    return valid
