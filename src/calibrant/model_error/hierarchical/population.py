"""The distribution that each group draws its parameters from, as a map from standard normals.

It is N(μ, Σ), in logs where the prior is. Where a bound cuts it, each marginal is truncated and
a Gaussian copula joins them: that needs no normalising constant, and no draw is ever outside.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from calibrant.model_error.hierarchical import stacks
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.kernels import correlation_matrix
from calibrant.parameters import Continuous, Exponential, Parameters

LKJ_SHAPE = 2.0  # the prior of the correlations is proportional to det(R) ** (shape - 1)


@dataclass(frozen=True)
class Varying:
    """The parameters that differ between groups, and the unknowns that describe how."""

    parameters: Parameters
    names: tuple[str, ...]
    correlated: bool

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def positions(self) -> Indices:
        return np.array([self.parameters.names.index(name) for name in self.names])

    @cached_property
    def logs(self) -> list[bool]:
        return [self.parameters.calibrated[j].prior.log for j in self.positions]

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(len(self)), 2)) if self.correlated else []

    @cached_property
    def bounds(self) -> Floats:
        """[2, varying], scaled."""
        return self.scaled(self.parameters.bounds).T

    @cached_property
    def widths(self) -> Floats:
        """Of the priors, scaled: the sd of one that is Gaussian."""
        priors = (
            each.prior.from_normal(np.array([-1.0, 1.0])) for each in self.parameters.calibrated
        )
        widths: Floats = np.diff(self.scaled(np.stack(list(priors), axis=1)))[:, 0] / 2
        return widths

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        """The spreads, then the correlations, whose joint prior is in `correlations`."""
        spreads = (
            Unknown(f"{name}.spread", Exponential(width / 2))
            for name, width in zip(self.names, self.widths.tolist(), strict=True)
        )
        pairs = (f"{self.names[i]}.{self.names[j]}.correlation" for i, j in self.pairs)
        return (*spreads, *(Unknown(name, Continuous(-1.0, 1.0)) for name in pairs))

    def scaled(self, theta: Floats) -> Floats:
        """[varying, batch] from [batch, parameters], in logs where the prior is."""
        own = theta.T[self.positions]
        with np.errstate(divide="ignore"):
            own[self.logs] = np.log(own[self.logs])
        return own

    def correlations(self, z: Floats) -> Floats:
        """LKJ draws [batch, pairs] from standard normals, by way of partial correlations."""
        if not self.pairs:
            return z
        first, second = np.transpose(self.pairs)
        shape = LKJ_SHAPE + (len(self) - 2 - first) / 2
        partials = np.sign(z) * (1 - 2 * betaincinv(shape, shape, ndtr(-abs(z))))
        by_rows = partials[:, np.lexsort((first, second))]
        correlations: Floats = correlation_matrix(by_rows, len(self))[:, first, second]
        return correlations

    def population(self, values: Floats) -> Population:
        """`values` are [batch, the parameters, `unknowns`, anything else]."""
        theta, own = np.split(values, [len(self.parameters)], axis=1)
        matrix = stacks.plus_identity(np.zeros((len(self), len(self), len(values))))
        for (i, j), column in zip(self.pairs, own.T[len(self) :], strict=False):
            matrix[j, i] = column
        fields = self.scaled(theta), own.T[: len(self)], stacks.root(matrix)
        return Population(self, theta, *(each[..., None, :, None] for each in fields))


@dataclass(frozen=True)
class Population:
    """One for each of a batch. A `germ` is standard normals [varying, nodes, batch, groups]."""

    varying: Varying
    common: Floats  # [batch, parameters]
    centre: Floats  # [varying, 1, batch, 1], scaled
    spread: Floats
    mixing: Floats  # [varying, varying, 1, batch, 1]: the root of the correlation matrix

    @cached_property
    def cut(self) -> Floats:
        """[2, varying, 1, batch, 1]: the shares of each Gaussian below and above the bounds."""
        low, high = self.varying.bounds[..., None, None, None]
        shares: Floats = ndtr(np.stack([low - self.centre, self.centre - high]) / self.spread)
        return shares

    @cached_property
    def _bounded(self) -> Indices:
        return np.flatnonzero(np.isfinite(self.varying.bounds).any(axis=0))

    @cached_property
    def log_correlation_prior(self) -> Floats:
        """[batch], up to a constant."""
        return 2 * (LKJ_SHAPE - 1) * stacks.log_diagonal(self.mixing).ravel()

    def uncorrelated(self) -> Population:
        return replace(self, mixing=stacks.plus_identity(np.zeros_like(self.mixing)))

    def scaled(self, germ: Floats) -> tuple[Floats, Floats]:
        """The scaled parameters, and each one's slope in its own correlated normal."""
        standard = stacks.dot(self.mixing.swapaxes(0, 1), germ[:, None])
        slope = np.ones_like(standard)
        for j in self._bounded:
            # Each half is worked from its own tail, where the CDF keeps its digits.
            (below, above), normal = self.cut[:, j], standard[j]
            mass = 1 - below - above
            share = np.where(normal < 0, below, above) + mass * ndtr(-abs(normal))
            moved = np.where(share > 0, np.where(normal < 0, 1, -1) * ndtri(share), normal)
            slope[j], standard[j] = mass * np.exp((moved**2 - normal**2) / 2), moved
        return self.centre + self.spread * standard, self.spread * slope

    def stiffness(self, germ: Floats, pull: Floats) -> Floats:
        """The curvature that a bound adds where the data, with this slope, press against it."""
        scaled, stretch = self.scaled(germ)
        normal = stacks.dot(self.mixing.swapaxes(0, 1), germ[:, None])
        flattening = normal - (scaled - self.centre) * stretch / self.spread**2
        pressed = np.maximum(stacks.backward(self.mixing, pull) * flattening, 0)
        pressed[~np.isfinite(self.varying.bounds).any(axis=0)] = 0
        return stacks.dot(self.mixing[:, :, None], (pressed[:, None] * self.mixing)[:, None])

    def germ_near(self, untruncated: Floats) -> Floats:
        """The germ that lands where this one would without bounds, or as near as they allow."""
        standard = stacks.dot(self.mixing.swapaxes(0, 1), untruncated[:, None])
        for j in self._bounded:
            (below, above), wanted = self.cut[:, j], standard[j]
            tail = np.where(wanted < 0, below, above)
            share = np.maximum(ndtr(-abs(wanted)) - tail, 0.02 * tail) / (1 - below - above)
            standard[j] = np.where(share > 0, np.where(wanted < 0, 1, -1) * ndtri(share), wanted)
        return stacks.forward(self.mixing, standard)

    def theta(self, scaled: Floats) -> Floats:
        """[nodes, batch, groups, parameters], in the user's units."""
        theta = np.empty((self.common.shape[1], *scaled.shape[1:]))
        theta[...] = self.common.T[:, None, :, None]
        bounds = self.varying.parameters.bounds
        for j, log, own in zip(self.varying.positions, self.varying.logs, scaled, strict=True):
            # The clip only undoes round-off. A germ that is NaN already has no likelihood.
            inside = np.clip(np.exp(own) if log else own, *bounds[:, j])
            np.copyto(theta[j], inside, where=np.isfinite(inside))
        return np.moveaxis(theta, 0, -1)

    def at(self, germ: Floats) -> Floats:
        return self.theta(self.scaled(germ)[0])
