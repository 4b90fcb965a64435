"""A predictive distribution: for each cell, an equal mixture of one Gaussian per draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant.data.outputs import Output
from calibrant.numerics.arrays import Floats, log_sum_exp
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI


@dataclass(frozen=True)
class Forecast:
    """It is given on the modelled scale, as [draws, cells], and answers in the output's unit."""

    output: Output
    centres: Floats
    variances: Mapping[str, Floats]  # by source
    # [draws, points, cells]: the centres with their "model_error" drawn, where that is no Gaussian.
    scatter: Floats | None = None

    @cached_property
    def _scattered(self) -> Forecast | None:
        """The same distribution with its true shape: a Gaussian for each point of the scatter."""
        if self.scatter is None:
            return None
        others = (each for name, each in self.variances.items() if name != "model_error")
        rest = np.repeat(sum(others, np.zeros_like(self.centres)), self.scatter.shape[1], axis=0)
        points = np.where(np.isfinite(self.scatter), self.scatter, self.centres[:, None])
        return Forecast(self.output, points.reshape(rest.shape), {"rest": rest})

    @cached_property
    def _variance(self) -> Floats:
        return sum(self.variances.values(), np.zeros_like(self.centres))

    @cached_property
    def _means(self) -> Floats:
        if not self.output.log:
            return self.centres
        means: Floats = np.exp(self.centres + self._variance / 2)
        # The lognormal's formula is off by a factor that the scatter tells.
        return means * self._scattered.mean / means.mean(axis=0) if self._scattered else means

    @property
    def mean(self) -> Floats:
        mean: Floats = self._means.mean(axis=0)
        return mean

    @cached_property
    def parts(self) -> dict[str, Floats]:
        """Standard deviations whose squares add up to the whole variance."""
        scale: Floats | float = 1.0
        if self.output.log:
            # A lognormal's variance, shared out in proportion to the sources' parts in the log.
            tiny = np.maximum(self._variance, 1e-300)
            scale = self._means**2 * np.expm1(tiny) / tiny
        within = {name: np.mean(scale * each, axis=0) for name, each in self.variances.items()}
        if self.output.log and self._scattered:
            points = self._scattered._means.reshape(len(self.centres), -1, self.centres.shape[1])
            within["model_error"] = np.mean((points - self._means[:, None]) ** 2, axis=(0, 1))
        whole = {"posterior": self._means.var(axis=0)} | within
        return {name: np.sqrt(variance) for name, variance in whole.items()}

    @property
    def sd(self) -> Floats:
        sd: Floats = np.linalg.norm(list(self.parts.values()), axis=0)
        return sd

    def probability_below(self, modelled: Floats) -> Floats:
        if self._scattered:
            return self._scattered.probability_below(modelled)
        share: Floats = ndtr((modelled - self.centres) / self._sds).mean(axis=0)
        return share

    def log_density(self, modelled: Floats) -> Floats:
        each = -(((modelled - self.centres) / self._sds) ** 2) / 2 - np.log(self._sds)
        density: Floats = log_sum_exp(each, axis=0) - np.log(len(each)) - LOG_ROOT_TWO_PI
        return density - modelled * self.output.log

    def quantile(self, share: float) -> Floats:
        if self._scattered:
            return self._scattered.quantile(share)
        # It lies between the least and the greatest of the Gaussians' own quantiles.
        each = self.centres + ndtri(share) * self._sds
        low, high = each.min(axis=0), each.max(axis=0)
        total = np.sqrt(self.centres.var(axis=0) + self._variance.mean(axis=0))
        value = np.clip(self.centres.mean(axis=0) + ndtri(share) * total, low, high)
        sharp = self._sds.mean(axis=0) < 0.02 * total
        value[sharp] = np.quantile(self.centres[:, sharp], share, axis=0)
        active = np.flatnonzero(~sharp & (high > low))
        for _ in range(60):
            if not len(active):
                break
            sds = self._sds[:, active]
            standard = (value[active] - self.centres[:, active]) / sds
            excess = ndtr(standard).mean(axis=0) - share
            density = np.mean(np.exp(-(standard**2) / 2) / sds, axis=0) / np.sqrt(2 * np.pi)
            low[active] = np.where(excess < 0, value[active], low[active])
            high[active] = np.where(excess < 0, high[active], value[active])
            newton = value[active] - excess / np.maximum(density, 1e-300)
            inside = (low[active] <= newton) & (newton <= high[active])
            value[active] = np.where(inside, newton, (low[active] + high[active]) / 2)
            active = active[~inside | (np.abs(excess) > 1e-3)]
        natural: Floats = self.output.natural(value)
        return natural

    def crps(self, modelled: Floats) -> Floats:
        """The continuous ranked probability score, on one evenly placed point per Gaussian."""
        if self._scattered:
            return self._scattered.crps(modelled)
        count = len(self.centres)
        # Steps of the golden ratio keep a point's place apart from its draw's place in the chain.
        ranks = np.argsort(np.arange(count) * 0.6180339887498949 % 1)
        points = self.centres + self._sds * ndtri((ranks[:, None] + 0.5) / count)
        points = np.sort(self.output.natural(points), axis=0)
        spread = (2 * np.arange(count) - count + 1) @ points / count**2
        score: Floats = np.abs(points - self.output.natural(modelled)).mean(axis=0) - spread
        return score

    @cached_property
    def _sds(self) -> Floats:
        return np.sqrt(np.maximum(self._variance, 1e-300))
