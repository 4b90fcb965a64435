"""The fit as a linear Gaussian model at one point of the posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.model_error.treatment import LEAST_NOISE, Errors, Treatment
from calibrant.numerics.arrays import Floats, Indices, spaced
from calibrant.numerics.whitening import Whitening
from calibrant.parameters import Discrete, Parameter

STEP = 0.1  # of a posterior sd


@dataclass(frozen=True)
class Linearisation:
    """Each parameter is measured by the standard normal behind its prior, so it has no unit."""

    treatment: Treatment
    values: Floats  # draws from the posterior
    point: Floats  # [1, unknowns]
    rng: Generator

    @cached_property
    def prior_precision(self) -> Floats:
        correlation = self.treatment.problem.parameters.correlation
        return np.eye(self._size) if correlation is None else np.linalg.inv(correlation)

    @cached_property
    def slopes(self) -> Floats:
        """[cells, parameters]; zero where a run fails."""
        fitted, centre = self.treatment.fitted, self.point[0, : self._size]
        ends = np.where(np.eye(self._size, dtype=bool), self._ends[:, None], centre)
        outputs = fitted.marginals(ends.reshape(-1, self._size), "none")[0]
        low, high = self._normal(self._ends)
        slopes: Floats = (outputs[self._size :] - outputs[: self._size]).T / (high - low)
        slopes[~np.isfinite(slopes)] = 0
        return slopes

    @cached_property
    def residuals(self) -> Floats:
        """Independent standard normals, if the treatment is right."""
        return self._whitened((self.treatment.fitted.data.values - self._mean)[:, None])[:, 0]

    @cached_property
    def white_slopes(self) -> Floats:
        return self._whitened(self.slopes)

    @cached_property
    def nominal_misfit(self) -> Floats:
        """Each cell's misfit at the nominal values that the model error leaves, in its sds."""
        fitted = self.treatment.fitted
        both = np.vstack([fitted.parameters.nominal, self.point[0, : self._size]])
        nominal, here = fitted.marginals(both, "none")[0]
        variances = [each.variance for each in self._errors]
        misfit: Floats = fitted.data.values - nominal - (self._mean - here)
        return misfit / np.sqrt(np.concatenate(variances))

    @cached_property
    def precision(self) -> Floats:
        """Of the posterior, with the unknowns of the model error held."""
        if self._sharing is None:
            gained: Floats = self.white_slopes.T @ self.white_slopes
        else:
            gained = self._pooled(self._group_totals).sum(axis=0)
        return self.prior_precision + gained

    @cached_property
    def precision_without_error(self) -> Floats:
        """What the precision would be if the simulator were right."""
        gained: Floats = self._noise_slopes.T @ self._noise_slopes
        return self.prior_precision + gained

    def losses(self, part: Indices) -> Floats:
        """[parts, parameters, parameters]: the precision lost without each part of the cells."""
        count = int(part.max()) + 1
        if self._sharing is None:
            rows = [x.given_the_rest(self.slopes[own], part[own]) for own, x in self._whitenings]
            return _grams(np.vstack(rows), part, count)
        group = self._sharing[0]
        pairs, pair = np.unique(part * (group.max() + 1) + group, return_inverse=True)
        parts, groups = np.divmod(pairs, group.max() + 1)
        totals, losses = self._group_totals[groups], np.zeros((count, self._size, self._size))
        left = totals - _grams(self._noise_slopes, pair, len(pairs))
        np.add.at(losses, parts, self._pooled(totals) - self._pooled(left))
        return losses

    @property
    def _size(self) -> int:
        return len(self.treatment.problem.parameters)

    def _normal(self, theta: Floats) -> Floats:
        pairs = zip(self.treatment.problem.parameters.calibrated, theta.T, strict=False)
        return np.column_stack([each.prior.to_normal(column) for each, column in pairs])

    @cached_property
    def _ends(self) -> Floats:
        """[2, parameters]: a value to each side of the point."""
        parameters = self.treatment.problem.parameters.calibrated
        steps = np.maximum(STEP * self._normal(self.values).std(axis=0), 1e-7)
        centre = self.point[0, : self._size]
        return np.column_stack(list(map(_either_side, parameters, centre, steps, strict=True)))

    @cached_property
    def _errors(self) -> list[Errors]:
        return self.treatment.errors_at(self.point)

    @cached_property
    def _mean(self) -> Floats:
        return np.concatenate([each.mean for each in self._errors])

    @property
    def _whitenings(self) -> Iterator[tuple[slice, Whitening]]:
        pairs = zip(self.treatment.fitted.blocks, self._errors, strict=True)
        return ((block.cells, each.whitening) for block, each in pairs)

    def _whitened(self, columns: Floats) -> Floats:
        return np.vstack([each.whiten(columns[cells]) for cells, each in self._whitenings])

    @cached_property
    def _noise_slopes(self) -> Floats:
        """In sds of the noise and the predictor's own error."""
        treatment = self.treatment
        noise = [
            np.maximum(treatment.noise(self.point, series)[0], LEAST_NOISE * series.scale)
            for series in treatment.fitted.data.series.values()
        ]
        variance = treatment.fitted.marginals(treatment.theta(self.point))[1][0]
        slopes: Floats = self.slopes / np.sqrt(np.concatenate(noise) ** 2 + variance)[:, None]
        return slopes

    @cached_property
    def _sharing(self) -> tuple[Indices, Floats] | None:
        """Where cells share a draw of the parameters: each cell's group, and the draws' covariance.

        `Treatment.moments` gives such cells one by one, as if they shared nothing.
        """
        treatment = self.treatment
        if (group := treatment.sharing) is None:
            return None
        values = self.values[spaced(len(self.values))]
        drawn, names = treatment.handover(values, self.rng), treatment.problem.parameters.names
        offsets = np.column_stack([drawn[name] for name in names]) - treatment.theta(values)
        offsets *= np.diff(self._normal(self._ends), axis=0) / np.diff(self._ends, axis=0)
        return group, np.nan_to_num(offsets.T @ offsets / len(offsets))

    @cached_property
    def _group_totals(self) -> Floats:
        assert self._sharing is not None
        return _grams(self._noise_slopes, self._sharing[0], int(self._sharing[0].max()) + 1)

    def _pooled(self, own: Floats) -> Floats:
        """From the precision of each group's own parameters to that of their centre."""
        assert self._sharing is not None
        return np.linalg.solve(np.eye(self._size) + own @ self._sharing[1], own)


def _either_side(parameter: Parameter, value: float, step: float) -> Floats:
    prior = parameter.prior
    if isinstance(prior, Discrete):
        level = prior.values.index(value)
        return np.array([prior.values[max(level - 1, 0)], prior.values[level : level + 2][-1]])
    ends: Floats = prior.from_normal(prior.to_normal(np.array([value])) + np.array([-step, step]))
    return ends


def _grams(rows: Floats, part: Indices, count: int) -> Floats:
    """[parts, columns, columns]: the sums of the rows' outer products."""
    sums = [[np.bincount(part, first * second, count) for second in rows.T] for first in rows.T]
    return np.moveaxis(np.array(sums), -1, 0)
