"""Textbook distributions fitted to draws, with a verdict on whether they may stand in for them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import kolmogorov, ndtr, ndtri

from calibrant.analysis import families
from calibrant.analysis.families import Distribution, Family
from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import Misfit
from calibrant.numerics.optimise import climb
from calibrant.parameters import Discrete, Parameters
from calibrant.parameters.copula import Copula, fit_copula, rank_scores, standardised
from calibrant.samplers.diagnostics import bulk_ess

SIGNIFICANCE = 0.05
# The test passes anything if the draws are few, and overlooks a small mode far away.
MOST_DISTANCE, MOST_SD_ERROR = 0.05, 0.1
LEAST_MASS = 1e-6  # within the bounds; with less, the CDF loses its digits
HEAVY_KURTOSIS = 3.5
PREFERENCE = 4.0  # the deviance by which a family must beat a more familiar one

_BIN_SHARES = ndtr(np.linspace(-2.6, 2.6, 27))
_NODES = np.linspace(-4.5, 4.5, 37)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


class Candidate(NamedTuple):
    distribution: Distribution
    distance: float  # Kolmogorov-Smirnov's, on the thinned draws
    p_value: float
    fits: bool
    deviance: float


@dataclass(frozen=True)
class Marginal:
    draws: Floats
    independent: int  # how many are left after thinning
    candidates: tuple[Candidate, ...]  # the most familiar first; none if it is discrete

    @property
    def discrete(self) -> bool:
        return not self.candidates

    @property
    def best(self) -> Candidate | None:
        """None if no family fits."""
        fitting = [each for each in self.candidates if each.fits]
        least = min((each.deviance for each in fitting), default=inf)
        return next((each for each in fitting if each.deviance <= least + PREFERENCE), None)

    @property
    def levels(self) -> tuple[Floats, Floats]:
        """A discrete parameter's values and their probabilities."""
        values, counts = np.unique(self.draws, return_counts=True)
        return values, counts / len(self.draws)

    @property
    def table(self) -> tuple[Floats, Floats]:
        """Rising values and the CDF there, from 0 to 1: of the best fit, or else of the draws."""
        tail = ndtr(np.arange(-4.5, -2.6, 0.1))
        shares = np.concatenate([tail, np.arange(1, 200) / 200, 1 - tail[::-1]])
        best = self.best
        values = best.distribution.quantile(shares) if best else np.quantile(self.draws, shares)
        values, kept = np.unique(values, return_index=True)
        return values, np.concatenate([[0], shares[kept[1:-1]], [1]])


@dataclass(frozen=True)
class Joint:
    marginals: Mapping[str, Marginal]
    correlation: Floats  # Pearson's, of the draws
    copula: Copula

    @property
    def warnings(self) -> list[str]:
        """What does not fit, in plain words."""
        found = [
            f"No standard distribution fits {name!r} (the nearest is off by "
            f"{min(each.distance for each in marginal.candidates):.2f} in probability): it may "
            "have several modes or a long tail. Use its draws, or their histogram."
            for name, marginal in self.marginals.items()
            if not (marginal.discrete or marginal.best)
        ]
        if flaw := self.copula.flaw(list(self.marginals)):
            found.append(f"{flaw} Use the draws themselves, from `calibrant sample`.")
        return found


def fit_parameters(parameters: Parameters, draws: Mapping[str, Floats]) -> Joint:
    """Within their priors' bounds. `draws` may have further columns."""
    discrete = [each.name for each in parameters.calibrated if isinstance(each.prior, Discrete)]
    return fit_joint({name: draws[name] for name in parameters.names}, parameters.bounds, discrete)


def fit_joint(draws: Mapping[str, Floats], bounds: Floats, discrete: Collection[str] = ()) -> Joint:
    """`draws` are in the order of their chains, and `bounds` is [2, parameters]."""
    marginals = {
        name: Marginal(column, len(_independent(column)), ())
        if name in discrete
        else fit_marginal(column, low, high)
        for (name, column), (low, high) in zip(draws.items(), bounds.T.tolist(), strict=True)
    }
    matrix = np.column_stack(list(draws.values()))
    stepped = np.array([each.discrete for each in marginals.values()])
    scores = np.column_stack([_scores(each) for each in marginals.values()])
    independent = min(each.independent for each in marginals.values())
    return Joint(
        marginals, correlation_of(matrix), fit_copula(matrix, scores, independent, stepped)
    )


def fit_marginal(draws: Floats, low: float = -inf, high: float = inf) -> Marginal:
    """Every family that suits the bounds, fitted to all the draws and tested on thinned ones."""
    if not (len(draws) and np.isfinite(draws).all() and low <= draws.min() <= draws.max() <= high):
        raise InputError("The draws must be finite numbers within the bounds.", "Check both.")
    kept = np.sort(_independent(draws))
    if not np.ptp(draws):
        return Marginal(draws, len(kept), ())
    edges = np.unique(np.quantile(draws, _BIN_SHARES))
    observed = np.sqrt(_bins(np.searchsorted(np.sort(draws), edges, "right") / len(draws)))

    def residuals(distribution: Distribution) -> Floats:
        # Least Hellinger distance: as efficient as maximum likelihood, and needs only a CDF.
        gaps: Floats = np.sqrt(np.maximum(_bins(distribution.cdf(edges)), 0)) - observed
        return np.where(distribution.mass > LEAST_MASS, 2 * sqrt(len(kept)) * gaps, np.nan)

    def fitted(family: Family) -> Distribution:
        def member(z: Floats) -> Distribution:
            return Distribution(family, family.near(mean + sd * z[0], sd * np.exp(z[1])), low, high)

        def misfit(z: Floats) -> Misfit:
            return Misfit(residuals(member(z.T[..., None])), np.zeros(len(z)))

        return member(climb(misfit, np.zeros((1, 2)), steps=30).points[0])

    mean, sd = draws.mean(), draws.std()
    with np.errstate(all="ignore"):
        members = list(map(fitted, _suitable(draws, low, high)))
        if isfinite(high - low):
            members.insert(0, Distribution(families.UNIFORM, (low, high), low, high))
        judged = (_judged(each, draws, kept, np.sum(residuals(each) ** 2)) for each in members)
        return Marginal(draws, len(kept), tuple(x for x in judged if isfinite(x.deviance)))


def _independent(draws: Floats) -> Floats:
    return draws[:: thinning(draws[:, None])]


def thinning(draws: Floats) -> int:
    """The step that leaves about independent rows of [draws, parameters]."""
    ess = np.nan_to_num(bulk_ess(draws[None]), nan=len(draws)).min()
    return int(np.ceil(len(draws) / ess - 0.15)) or 1


def correlation_of(draws: Floats) -> Floats:
    """Of [draws, parameters]; zero for one that is constant."""
    standard = standardised(draws)
    matrix: Floats = standard.T @ standard / len(draws)
    np.fill_diagonal(matrix, 1)
    return matrix


def _suitable(draws: Floats, low: float, high: float) -> Iterator[Family]:
    yield families.NORMAL
    if draws.min() > 0:
        yield from (families.LOGNORMAL, families.GAMMA)
        if draws.mean() < families.RICIAN_RATIO * draws.std():
            yield families.RICIAN
        yield families.WEIBULL
    if isfinite(high - low):
        yield families.beta_between(low, high)
    if np.mean(((draws - draws.mean()) / draws.std()) ** 4) > HEAVY_KURTOSIS:
        yield from map(families.student_t, (10, 5, 3))


def _bins(shares: Floats) -> Floats:
    return np.diff(shares, prepend=0, append=1)


def _judged(distribution: Distribution, draws: Floats, kept: Floats, deviance: float) -> Candidate:
    count = len(kept)
    gaps = distribution.cdf(kept) - (np.arange(count) + 0.5) / count
    distance = float(np.abs(gaps).max() + 0.5 / count)
    # Stephens' correction of the limiting distribution.
    p_value = float(kolmogorov((sqrt(count) + 0.12 + 0.11 / sqrt(count)) * distance))
    values = distribution.quantile(ndtr(_NODES))
    sd = np.sqrt(_WEIGHTS @ (values - _WEIGHTS @ values) ** 2)
    close = distance <= MOST_DISTANCE and abs(sd / draws.std() - 1) <= MOST_SD_ERROR
    return Candidate(
        distribution, distance, p_value, bool(close and p_value >= SIGNIFICANCE), deviance
    )


def _scores(marginal: Marginal) -> Floats:
    """Through the fit where there is one: the noise of ranks would blur a thin ridge."""
    if not (best := marginal.best):
        return rank_scores(marginal.draws)
    scores: Floats = ndtri(np.clip(best.distribution.cdf(marginal.draws), 1e-6, 1 - 1e-6))
    return scores
