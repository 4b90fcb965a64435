"""A study's parameters, and their joint prior."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from calibrant.numerics.arrays import Array, Floats, namespace
from calibrant.parameters.priors import Discrete, Prior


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

    @cached_property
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
