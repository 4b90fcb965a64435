"""A predictive distribution: for each cell, an equal mixture of one Gaussian per draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant.analysis.quantiles import Mixtures
from calibrant.data.outputs import Output
from calibrant.numerics.arrays import Floats, log_sum_exp, scattered
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI


@dataclass(frozen=True)
class Forecast:
    """It is given on the modelled scale, as [draws, cells], and answers in the output's unit."""

    output: Output
    centres: Floats
    variances: Mapping[str, Floats]  # by source; a single row serves every draw
    # [draws, points, cells]: the centres with their "model_error" drawn, where that is no Gaussian.
    scatter: Floats | None = None

    @cached_property
    def _scattered(self) -> Forecast | None:
        """The same distribution with its true shape: a Gaussian for each point of the scatter."""
        if self.scatter is None:
            return None
        rest = np.broadcast_to(self._unscattered, self.centres.shape).repeat(
            self.scatter.shape[1], 0
        )
        return Forecast(self.output, self._points.reshape(rest.shape), {"rest": rest})

    @cached_property
    def _points(self) -> Floats:
        assert self.scatter is not None
        if (finite := np.isfinite(self.scatter)).all():
            return self.scatter
        return np.where(finite, self.scatter, self.centres[:, None])

    @cached_property
    def _unscattered(self) -> Floats:
        others = (each for name, each in self.variances.items() if name != "model_error")
        return sum(others, np.zeros_like(self.centres[:1]))

    @cached_property
    def _variance(self) -> Floats:
        return self._unscattered + self.variances.get("model_error", 0.0)

    @cached_property
    def _means(self) -> Floats:
        if not self.output.log:
            return self.centres
        means: Floats = np.exp(self.centres + self._variance / 2)
        # The lognormal's formula is off by a factor that the scatter tells.
        if self.scatter is not None:
            means *= self._point_means.mean(axis=(1, 2)) / means.mean(axis=0)
        return means

    @cached_property
    def _point_means(self) -> Floats:
        """[cells, points, draws]: of a log output's scatter, in its own unit."""
        means: Floats = np.add(self._points.T, self._unscattered.T.copy()[:, None] / 2, order="C")
        return np.exp(means, out=means)

    @property
    def mean(self) -> Floats:
        mean: Floats = self._means.mean(axis=0)
        return mean

    @cached_property
    def parts(self) -> dict[str, Floats]:
        """Standard deviations whose squares add up to the whole variance."""
        variances = self.variances
        if self.output.log:
            # A lognormal's variance, shared out in proportion to the sources' parts in the log.
            tiny = np.maximum(self._variance, 1e-300)
            scale = self._means**2 * np.expm1(tiny) / tiny
            variances = {name: scale * each for name, each in variances.items()}
        within = {name: each.mean(axis=0) for name, each in variances.items()}
        if self.output.log and self.scatter is not None:
            deviations = self._point_means - self._means.T.copy()[:, None]
            flat = deviations.reshape(len(deviations), -1)
            within["model_error"] = np.vecdot(flat, flat) / flat.shape[1]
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
        natural: Floats = self.output.natural(self._mixtures.quantile(share))
        return natural

    @cached_property
    def _mixtures(self) -> Mixtures:
        if self.scatter is None:
            return Mixtures(self.centres[:, None], self._variance)
        return Mixtures(self._points, self._unscattered)

    def crps(self, modelled: Floats) -> Floats:
        """The continuous ranked probability score, on one evenly placed point per Gaussian."""
        if self._scattered:
            return self._scattered.crps(modelled)
        count = len(self.centres)
        ranks = scattered(count)  # so that a point's place does not follow its draw's in the chain
        points = self.centres + self._sds * ndtri((ranks[:, None] + 0.5) / count)
        points = np.sort(self.output.natural(points), axis=0)
        spread = (2 * np.arange(count) - count + 1) @ points / count**2
        score: Floats = np.abs(points - self.output.natural(modelled)).mean(axis=0) - spread
        return score

    @cached_property
    def _sds(self) -> Floats:
        return np.sqrt(np.maximum(self._variance, 1e-300))
