"""The textbook distributions that a marginal may be fitted with, each cut to given bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np
from scipy import special

from calibrant.numerics.arrays import Array, Floats

type Pair = tuple[Array, Array]

# Past this ratio of mean to sd a Rician is a normal, and far slower to compute.
RICIAN_RATIO = 15


@dataclass(frozen=True)
class Family:
    """`cdf` and `quantile` take a value or a share, then the two arguments that `keys` name."""

    name: str
    keys: tuple[str, str]
    cdf: Callable[[Array, Array, Array], Array]
    quantile: Callable[[Array, Array, Array], Array]
    near: Callable[[Array, Array], Pair]  # arguments that give about this mean and sd
    positive: bool = True
    fixed: tuple[tuple[str, float], ...] = ()  # further arguments, which are not fitted


def _lognormal_near(mean: Array, sd: Array) -> Pair:
    variance = np.log1p((sd / mean) ** 2)
    return mean * np.exp(-variance / 2), np.sqrt(variance)


NORMAL = Family(
    "normal",
    ("mean", "sd"),
    lambda x, mean, sd: special.ndtr((x - mean) / sd),
    lambda p, mean, sd: mean + sd * special.ndtri(p),
    lambda mean, sd: (mean, sd),
    positive=False,
)
LOGNORMAL = Family(
    "lognormal",
    ("median", "sd_log"),
    lambda x, median, sd: special.ndtr(np.log(x / median) / sd),
    lambda p, median, sd: median * np.exp(sd * special.ndtri(p)),
    _lognormal_near,
)
GAMMA = Family(
    "gamma",
    ("shape", "scale"),
    lambda x, shape, scale: special.gammainc(shape, x / scale),
    lambda p, shape, scale: scale * special.gammaincinv(shape, p),
    lambda mean, sd: ((mean / sd) ** 2, sd**2 / mean),
)
WEIBULL = Family(
    "weibull",
    ("shape", "scale"),
    lambda x, shape, scale: -np.expm1(-((x / scale) ** shape)),
    lambda p, shape, scale: scale * (-np.log1p(-p)) ** (1 / shape),
    lambda mean, sd: (shape := 1.28 * mean / sd, mean / special.gamma(1 + 1 / shape)),
)
RICIAN = Family(
    "rician",
    ("nu", "sigma"),
    lambda x, nu, sigma: special.chndtr((x / sigma) ** 2, 2, (nu / sigma) ** 2),
    lambda p, nu, sigma: sigma * np.sqrt(special.chndtrix(p, 2, (nu / sigma) ** 2)),
    lambda mean, sd: (np.minimum(np.abs(mean), 2 * RICIAN_RATIO * sd), sd),
)
UNIFORM = Family(
    "uniform",
    ("low", "high"),
    lambda x, low, high: (x - low) / (high - low),
    lambda p, low, high: low + p * (high - low),
    lambda mean, sd: (mean - 3**0.5 * sd, mean + 3**0.5 * sd),
    positive=False,
)


def student_t(freedom: int) -> Family:
    return Family(
        "student_t",
        ("location", "scale"),
        lambda x, location, scale: special.stdtr(freedom, (x - location) / scale),
        lambda p, location, scale: location + scale * special.stdtrit(freedom, p),
        lambda mean, sd: (mean, sd * (1 - 2 / freedom) ** 0.5),
        positive=False,
        fixed=(("freedom", freedom),),
    )


def beta_between(low: float, high: float) -> Family:
    def near(mean: Array, sd: Array) -> Pair:
        total = (mean - low) * (high - mean) / sd**2 - 1
        return total * (mean - low) / (high - low), total * (high - mean) / (high - low)

    return Family(
        "beta",
        ("alpha", "beta"),
        lambda x, a, b: special.betainc(a, b, (x - low) / (high - low)),
        lambda p, a, b: low + (high - low) * special.betaincinv(a, b, p),
        near,
        positive=False,
    )


@dataclass(frozen=True)
class Distribution:
    """One member of a family, truncated. The arguments are those before the truncation."""

    family: Family
    arguments: Pair
    low: float = -inf
    high: float = inf

    @property
    def named(self) -> dict[str, float]:
        fitted = zip(self.family.keys, map(float, self.arguments), strict=True)
        return dict([*fitted, *self.family.fixed])

    @property
    def mass(self) -> Array:
        """The share that the bounds keep."""
        return self._whole_cdf(self.high) - self._whole_cdf(self.low)

    def cdf(self, values: Floats) -> Floats:
        start = self._whole_cdf(self.low)
        shares: Floats = (self._whole_cdf(values) - start) / (self._whole_cdf(self.high) - start)
        return shares

    def quantile(self, shares: Floats) -> Floats:
        whole = np.minimum(self._whole_cdf(self.low) + shares * self.mass, 1)
        with np.errstate(divide="ignore"):
            values: Floats = self.family.quantile(whole, *self.arguments)
        return np.clip(values, self.low, self.high)

    def _whole_cdf(self, values: Array) -> Array:
        if np.isscalar(values) and values == inf:
            return 1.0
        inside = np.clip(values, max(self.low, 0) if self.family.positive else self.low, self.high)
        with np.errstate(divide="ignore", over="ignore"):
            return self.family.cdf(inside, *self.arguments)
