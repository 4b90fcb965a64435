"""The four ways to weigh the measurements against the outputs' distribution over the germ."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import pi, sqrt
from typing import ClassVar

import numpy as np

from calibrant.model_error.embedded.propagation import Propagator
from calibrant.numerics.arrays import Array, Floats, Indices, log_sum_exp, namespace
from calibrant.numerics.gaussian import (
    Misfit,
    add_spreads,
    block_diagonal,
    cholesky,
    combine,
    gaussian,
    independent,
    leave_groups_out,
)
from calibrant.predictor import Spread

# For each block, the variance or covariance of all but the model error.
type Rest = Sequence[Array]

SD_PER_MISFIT = sqrt(pi / 2)  # a Gaussian's sd over its mean absolute deviation


@dataclass(frozen=True)
class Likelihood(ABC):
    push: Propagator
    spread: ClassVar[Spread] = "covariance"  # what it can use of a predictor's uncertainty

    @abstractmethod
    def misfit(self, values: Array, rest: Rest) -> Misfit: ...

    @abstractmethod
    def factors(self, values: Floats, rest: Rest, group: Indices) -> Floats:
        """[batch, groups]: what the log likelihood would lose without each group of cells."""

    def forecast(self, values: Floats, rest: Rest) -> tuple[Floats, Floats]:
        """For each draw, a Gaussian for new measurements of the same cells."""
        pushed = self.push(values)
        return pushed.mean, pushed.variance + variances(rest)

    @property
    def measured(self) -> Floats:
        return self.push.problem.data.values


class Marginal(Likelihood):
    """Each measurement has a draw of the germ to itself, and a Gaussian's shape."""

    def _blocks(self, values: Array, rest: Rest) -> list[tuple[Array, Array]]:
        pushed = self.push(values)
        residuals, variance = self.measured - pushed.mean, pushed.variance
        return [
            (residuals[:, block.cells], add_spreads(variance[:, block.cells], spread))
            for block, spread in zip(self.push.problem.blocks, rest, strict=True)
        ]

    def misfit(self, values: Array, rest: Rest) -> Misfit:
        return combine([gaussian(*pair) for pair in self._blocks(values, rest)])

    def factors(self, values: Floats, rest: Rest, group: Indices) -> Floats:
        pairs = zip(self.push.problem.blocks, self._blocks(values, rest), strict=True)
        total = np.zeros((len(values), group.max() + 1))
        for block, pair in pairs:
            present, local = np.unique(group[block.cells], return_inverse=True)
            total[:, present] += leave_groups_out(*pair, local, len(present)).log_density
        return total


class Joint(Likelihood):
    """All measurements, of every output and data set, share one draw of the germ."""

    def misfit(self, values: Array, rest: Rest) -> Misfit:
        pushed, xp = self.push(values), namespace(values)
        if any(each.ndim == 3 for each in rest) or pushed.factor.shape[1] > len(self.measured):
            return gaussian(self.measured - pushed.mean, _covariance(pushed.factor, rest))
        variance = variances(rest)
        white, offset = independent(self.measured - pushed.mean, variance)
        # Woodbury's identity, as least squares in the germ.
        factor = pushed.factor / xp.sqrt(variance)[:, None]
        precision = factor @ factor.mT + xp.eye(factor.shape[1])
        diagonal = xp.diagonal(cholesky(precision), axis1=1, axis2=2)
        usable = xp.isfinite(diagonal).all(axis=1)[:, None, None]
        precision = xp.where(usable, precision, xp.eye(factor.shape[1]))
        germ = xp.linalg.solve(precision, factor @ white[..., None])
        left = xp.concatenate([white - (germ.mT @ factor)[:, 0], germ[..., 0]], axis=1)
        return Misfit(left, offset - xp.log(diagonal).sum(axis=1))

    def factors(self, values: Floats, rest: Rest, group: Indices) -> Floats:
        pushed, groups = self.push(values), int(group.max()) + 1
        residuals, rank = self.measured - pushed.mean, pushed.factor.shape[1]
        if any(each.ndim == 3 for each in rest) or rank**3 > len(group) ** 2:
            covariance = _covariance(pushed.factor, rest)
            return leave_groups_out(residuals, covariance, group, groups).log_density
        sd = np.sqrt(variances(rest))
        factor = pushed.factor / sd[:, None]
        precision = factor @ factor.mT + np.eye(rank)
        germ = np.linalg.solve(precision, factor @ (residuals / sd)[..., None])
        left = residuals - (germ.mT @ pushed.factor)[:, 0]
        without = precision[..., None] - _by_group(factor[:, None] * factor[:, :, None], group)
        without = np.moveaxis(without, -1, 1)
        pull = _by_group(factor * (left / sd)[:, None], group).mT
        moved = np.vecdot(pull, np.linalg.solve(without, pull[..., None])[..., 0])
        volume = np.linalg.slogdet(precision)[1][:, None] - np.linalg.slogdet(without)[1]
        own = leave_groups_out(left, sd**2, group, groups).log_density
        total: Floats = own - (moved + volume) / 2
        return total


@dataclass(frozen=True)
class Abc(Likelihood):
    """Approximate Bayesian computation: the mean matches the data, and the sd the misfit."""

    weights: Floats  # for each cell, one over the tolerance; zero if it is left out
    spread = "variance"

    def _gaps(self, values: Array, rest: Rest) -> tuple[Array, Array]:
        xp, (mean, variance) = namespace(values), self.forecast(values, rest)
        residuals = self.measured - mean
        excess = xp.sqrt(variance) - SD_PER_MISFIT * xp.abs(residuals)
        return self.weights * residuals, self.weights * excess

    def misfit(self, values: Array, rest: Rest) -> Misfit:
        xp = namespace(values)
        return Misfit(xp.concatenate(self._gaps(values, rest), axis=1), xp.zeros(len(values)))

    def factors(self, values: Floats, rest: Rest, group: Indices) -> Floats:
        return _by_group(-(np.hypot(*self._gaps(values, rest)) ** 2) / 2, group)


class Kde(Likelihood):
    """As `Marginal`, with a kernel density of the outputs at equally weighted nodes."""

    spread = "variance"

    def kernels(self, values: Array, rest: Rest) -> tuple[Array, Array, Array, Array]:
        """Their centres and variance, then the mean and variance of the whole."""
        outputs = self.push.outputs(values, self.push.offsets(values))
        mean, variance, other = outputs.mean(axis=1), outputs.var(axis=1), variances(rest)
        # Even nodes need half of Silverman's width. Drawing them in keeps the variance as it was.
        share = (0.53 * len(self.push.rule) ** -0.2) ** 2
        centres = mean[:, None] + sqrt(1 - share) * (outputs - mean[:, None])
        return centres, share * variance + other, mean, variance + other

    def _cells(self, values: Array, rest: Rest) -> tuple[Array, Array]:
        xp, (centres, width, mean, variance) = namespace(values), self.kernels(values, rest)
        exponents = -((self.measured - centres) ** 2) / (2 * width[:, None])
        scale = xp.log(2 * pi * width) / 2 + np.log(len(self.push.rule))
        return (self.measured - mean) / xp.sqrt(variance), log_sum_exp(exponents, axis=1) - scale

    def misfit(self, values: Array, rest: Rest) -> Misfit:
        standard, log_density = self._cells(values, rest)
        # The squares cancel; as residuals they lend the search a curvature.
        return Misfit(standard, (log_density + standard**2 / 2).sum(axis=1))

    def factors(self, values: Floats, rest: Rest, group: Indices) -> Floats:
        return _by_group(self._cells(values, rest)[1], group)


def variances(rest: Rest) -> Array:
    """[batch or 1, cells]"""
    xp, batch = namespace(*rest), max(map(len, rest))
    parts = [each if each.ndim == 2 else xp.diagonal(each, axis1=1, axis2=2) for each in rest]
    return xp.concatenate([xp.broadcast_to(x, (batch, x.shape[1])) for x in parts], axis=1)


def _covariance(factor: Array, rest: Rest) -> Array:
    xp = namespace(factor)
    empty = (xp.zeros((len(factor), each.shape[1], each.shape[1])) for each in rest)
    return factor.mT @ factor + block_diagonal(list(map(add_spreads, empty, rest, strict=True)))


def _by_group(cells: Floats, group: Indices) -> Floats:
    """Sums over the last axis."""
    total = np.zeros((*cells.shape[:-1], group.max() + 1))
    np.add.at(total.T, group, cells.T)
    return total
