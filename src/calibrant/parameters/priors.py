"""Priors of one unknown. Every prior is a map from a standard normal."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, log, pi
from typing import Self

import numpy as np

from calibrant.numerics.arrays import Array, Floats, namespace, special

# An unbounded prior is emulated out to this many standard deviations: 99.95% of its mass.
EMULATED_SDS = 3.5


@dataclass(frozen=True)
class Continuous:
    """Uniform or, given `normal`, Gaussian between two bounds; in logs if `log`.

    The bounds are in the parameter's own unit. `normal` is a mean and an sd, of the log if `log`.
    """

    low: float = -inf
    high: float = inf
    normal: tuple[float, float] | None = None
    log: bool = False

    def _scaled(self, value: float) -> float:
        return (log(value) if value > 0 else -inf) if self.log else value

    @cached_property
    def _tail(self) -> tuple[float, float, float]:
        """A sign that turns the kept part towards the lower tail, and its CDF at both ends."""
        assert self.normal is not None
        mean, sd = self.normal
        low, high = (self._scaled(self.low) - mean) / sd, (self._scaled(self.high) - mean) / sd
        sign = -1.0 if low > -high else 1.0  # the CDF keeps its digits only in the lower tail
        start, end = sorted(special(0.0).ndtr([sign * low, sign * high]).tolist())
        return sign, start, end

    @property
    def mass(self) -> float:
        """The share of the Gaussian that the bounds keep."""
        return 1.0 if self.normal is None else self._tail[2] - self._tail[1]

    def from_normal(self, z: Array) -> Array:
        xp, functions = namespace(z), special(z)
        if self.normal is None:
            low, high = self._scaled(self.low), self._scaled(self.high)
            value = low + (high - low) * functions.ndtr(z)
        else:
            sign, start, end = self._tail
            if self.mass < 1:
                share = start + (end - start) * functions.ndtr(sign * z)
                z = sign * functions.ndtri(xp.clip(share, 1e-300, 1 - 1e-16))
            value = self.normal[0] + self.normal[1] * z
        # This only undoes round-off, which could otherwise step past a bound.
        return xp.minimum(xp.maximum(xp.exp(value) if self.log else value, self.low), self.high)

    def to_normal(self, value: Floats) -> Floats:
        functions = special(value)
        with np.errstate(divide="ignore"):
            scaled = np.log(np.maximum(value, 0)) if self.log else value
        if self.normal is None:
            low, high = self._scaled(self.low), self._scaled(self.high)
            sign, share = 1.0, (scaled - low) / (high - low)
        else:
            sign, start, end = self._tail
            standard = (scaled - self.normal[0]) / self.normal[1]
            if self.mass == 1:
                return standard
            share = (functions.ndtr(sign * standard) - start) / (end - start)
        z: Floats = sign * functions.ndtri(np.clip(share, 1e-300, 1 - 1e-16))
        return z

    def log_density(self, value: Array) -> Array:
        xp = namespace(value)
        scaled = xp.log(value) if self.log else value
        jacobian = -scaled if self.log else 0 * scaled
        if self.normal is None:
            return jacobian - log(self._scaled(self.high) - self._scaled(self.low))
        mean, sd = self.normal
        return jacobian - ((scaled - mean) / sd) ** 2 / 2 - log(sd * self.mass) - log(2 * pi) / 2

    def within(self, low: float, high: float) -> Self:
        return replace(self, low=max(self.low, low), high=min(self.high, high))

    @property
    def box(self) -> tuple[float, float]:
        """The finite range that an emulator must cover."""
        if self.normal is None:
            return self.low, self.high
        low, high = self.from_normal(np.array([-EMULATED_SDS, EMULATED_SDS])).tolist()
        # Reach a bound that is almost reached anyway, so that the prior is not cut twice.
        slack = 0.1 * (high - low)
        return (
            self.low if low - self.low < slack and not (self.log and self.low <= 0) else low,
            self.high if self.high - high < slack else high,
        )


@dataclass(frozen=True)
class Discrete:
    """One of a few rising values, with probabilities that add up to one."""

    values: tuple[float, ...]
    probabilities: tuple[float, ...]
    log = False

    @property
    def low(self) -> float:
        return self.values[0]

    @property
    def high(self) -> float:
        return self.values[-1]

    @property
    def box(self) -> tuple[float, float]:
        return self.low, self.high

    def from_normal(self, z: Array) -> Array:
        xp = namespace(z)
        steps = special(0.0).ndtri(np.cumsum(self.probabilities[:-1]))
        return xp.asarray(self.values)[xp.searchsorted(xp.asarray(steps), z)]

    def to_normal(self, value: Floats) -> Floats:
        middles = np.cumsum(self.probabilities) - np.array(self.probabilities) / 2
        z: Floats = special(value).ndtri(np.interp(value, self.values, middles))
        return z

    def log_density(self, value: Array) -> Array:
        xp = namespace(value)
        return xp.interp(value, xp.asarray(self.values), xp.log(xp.asarray(self.probabilities)))

    def within(self, low: float, high: float) -> Self:
        return self


@dataclass(frozen=True)
class Exponential:
    """The prior of a noise level or an amplitude: it shrinks towards zero.

    It is `scale` times an exponential variable to a `power`. Above one, that puts more mass near
    zero and more in the tail; the density is then the variable's, as the value's has no maximum.
    """

    scale: float
    power: float = 1.0
    low, high, log = 0.0, inf, False

    def from_normal(self, z: Array) -> Array:
        return self.scale * (-special(z).log_ndtr(-z)) ** self.power

    def log_density(self, value: Array) -> Array:
        return -((value / self.scale) ** (1 / self.power)) - log(self.scale)


type Prior = Continuous | Discrete


def quantiles(prior: Prior, *shares: float) -> list[float]:
    values: list[float] = prior.from_normal(special(0.0).ndtri(np.array(shares))).tolist()
    return values
