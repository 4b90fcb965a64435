"""Parameters and their priors. Every prior is a map from a standard normal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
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
        # The clip only undoes round-off, which could otherwise step past a bound.
        return xp.clip(xp.exp(value) if self.log else value, self.low, self.high)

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

    With `squared`, the value's root is exponential, which puts more mass near zero and more in
    the tail. Its density is then that of the root, since the value's own has no maximum.
    """

    scale: float
    squared: bool = False
    low, high, log = 0.0, inf, False

    def from_normal(self, z: Array) -> Array:
        return self.scale * (-special(z).log_ndtr(-z)) ** (2 if self.squared else 1)

    def log_density(self, value: Array) -> Array:
        return -((value / self.scale) ** (0.5 if self.squared else 1)) - log(self.scale)


type Prior = Continuous | Discrete


def quantiles(prior: Prior, *shares: float) -> list[float]:
    values: list[float] = prior.from_normal(special(0.0).ndtri(np.array(shares))).tolist()
    return values


@dataclass(frozen=True)
class Parameter:
    name: str
    prior: Prior
    nominal: float

    @property
    def width(self) -> float:
        """The prior's spread: its standard deviation if it is Gaussian."""
        low, high = self.prior.from_normal(np.array([-1.0, 1.0]))
        return float(high - low) / 2 or (self.prior.high - self.prior.low) / 2


@dataclass(frozen=True)
class Parameters:
    """The calibrated parameters in the order of the last axis of `theta`, and the fixed ones."""

    calibrated: tuple[Parameter, ...]
    fixed: Mapping[str, float] = field(default_factory=dict)
    # Of the standard normals behind the priors; between Gaussian priors, their own correlation.
    correlation: Floats | None = None

    def __len__(self) -> int:
        return len(self.calibrated)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.calibrated)

    @property
    def nominal(self) -> Floats:
        return np.array([parameter.nominal for parameter in self.calibrated])

    @property
    def nominal_coordinates(self) -> Floats:
        """The nominal values as standard normals, drawn in from a bound so that they can move."""
        return np.clip(self.to_normal(self.nominal), -5, 5)

    @property
    def bounds(self) -> Floats:
        """[2, parameters]: no simulator or emulator may be called outside."""
        return np.array([(each.prior.low, each.prior.high) for each in self.calibrated]).T

    @cached_property
    def _root(self) -> Floats | None:
        return None if self.correlation is None else np.linalg.cholesky(self.correlation)

    def _correlated(self, z: Array) -> Array:
        return z if self._root is None else z @ self._root.T

    def from_normal(self, z: Array) -> Array:
        """Independent standard normals [..., parameters] as draws from the prior."""
        z = self._correlated(z)
        columns = [each.prior.from_normal(z[..., j]) for j, each in enumerate(self.calibrated)]
        return namespace(z).stack(columns, axis=-1)

    def to_normal(self, theta: Floats) -> Floats:
        columns = [each.prior.to_normal(theta[..., j]) for j, each in enumerate(self.calibrated)]
        z = np.stack(columns, axis=-1)
        return z if self._root is None else z @ np.linalg.inv(self._root).T

    def log_density(self, z: Array) -> Array:
        """The prior's density in the user's units, at the point that `z` maps to."""
        theta = self.from_normal(z)
        total = sum(each.prior.log_density(theta[..., j]) for j, each in enumerate(self.calibrated))
        if self._root is None:
            return total
        copula = (self._correlated(z) ** 2 - z**2).sum(axis=-1) / 2
        return total + copula - np.log(np.diag(self._root)).sum()

    def named(self, theta: Floats) -> dict[str, float]:
        """One parameter vector as a simulator takes it."""
        return dict(zip(self.names, theta.tolist(), strict=True)) | {**self.fixed}

    def only(self, names: Collection[str]) -> Parameters:
        """Those that one simulator takes, without their correlation."""
        fixed = {name: value for name, value in self.fixed.items() if name in names}
        return Parameters(tuple(each for each in self.calibrated if each.name in names), fixed)

    def within(self, box: Floats) -> Self:
        """The same parameters with their priors cut to `box` [2, parameters]."""
        cut = (
            Parameter(each.name, each.prior.within(low, high), min(max(each.nominal, low), high))
            for each, (low, high) in zip(self.calibrated, box.T.tolist(), strict=True)
        )
        return replace(self, calibrated=tuple(cut))

    @cached_property
    def box(self) -> Floats:
        """[2, parameters]: the finite range that an emulator must cover."""
        return np.array([each.prior.box for each in self.calibrated]).T

    def to_unit(self, theta: Array) -> Array:
        """Position in `box`, measured in logs where the prior is."""
        low, high = self._in_logs(self.box)
        return (self._in_logs(theta) - low) / (high - low)

    def from_unit(self, unit: Floats) -> Floats:
        """The inverse of `to_unit`; a discrete parameter's levels share the axis equally."""
        low, high = self._in_logs(self.box)
        theta: Floats = low + unit * (high - low)
        for j, each in enumerate(self.calibrated):
            if isinstance(each.prior, Discrete):
                levels = np.array(each.prior.values)
                position = np.minimum(unit[..., j] * len(levels), len(levels) - 1)
                theta[..., j] = levels[position.astype(int)]
            elif each.prior.log:
                theta[..., j] = np.exp(theta[..., j])
        return np.clip(theta, *self.box)

    def _in_logs(self, theta: Array) -> Array:
        logs = np.array([each.prior.log for each in self.calibrated])
        if not logs.any():
            return theta
        xp = namespace(theta)
        return xp.where(logs, xp.log(xp.where(logs, theta, 1.0)), theta)
