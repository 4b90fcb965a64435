"""The Gaussian process on one output's model error, which `koh` and `modular` share."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.data.features import Features
from calibrant.errors import InputError
from calibrant.model_error.problem import Unknown
from calibrant.numerics.arrays import Array, Floats, Indices, in_chunks, namespace
from calibrant.numerics.gaussian import Misfit, add_spreads, cholesky, correlated, gaussian
from calibrant.numerics.kernels import matern
from calibrant.parameters import Continuous, Exponential
from calibrant.predictor import Prediction

MOST_CELLS = 5000  # of one output: each step factorises a matrix of this side
CACHED_NUMBERS = 40_000  # kernel entries that stay in the processor's cache
LENGTH_SPREAD = 0.75  # of a log length scale: seldom as short as noise or as long as a constant


class Places(NamedTuple):
    """Cells as the kernel sees them."""

    coordinates: Floats  # [cells, axes], in the unit box of the measured ones
    shapes: Floats  # [cells, shapes] that the error may take beside the smooth part


@dataclass(frozen=True)
class Discrepancy:
    """`a² (Matérn + shapes shapesᵀ)`, and within a test of several rows an error of its own.

    `settings` are values of `unknowns`: a, a length per input, then the test's own a and length.
    """

    name: str
    scale: float  # of each amplitude's prior
    features: Features
    places: Places
    test: Indices
    along_axis: int | None
    has_test_error: bool

    @classmethod
    def on(cls, data: Campaign, name: str, scale: float, shapes: Floats) -> Discrepancy:
        columns, test = data.columns_of(name), data.cell_tests[data.cells[name]]
        features = Features.spanning(columns)
        places = Places(features.encode(columns, len(test)), shapes)
        along = next(iter(data.dataset_of(name).conditions.profile), None)
        axis = features.names.index(along) if along in features.names else None
        # With a single test, its own error and the shared one are the same thing.
        return cls(name, scale, features, places, test, axis, 1 < len(set(test)) < len(test))

    def locate(self, data: Campaign, shapes: Floats) -> Places:
        """The same output's cells in other data."""
        return Places(self.features.encode(data.columns_of(self.name), len(shapes)), shapes)

    def moved_to(self, data: Campaign, shapes: Floats) -> Discrepancy:
        """The same kernel, among the same output's cells in other data."""
        test = data.cell_tests[data.cells[self.name]]
        return replace(self, places=self.locate(data, shapes), test=test)

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        def length(name: str, axes: int) -> Unknown:
            # Points in the unit box lie further apart the more axes it has.
            prior = Continuous(0.0, normal=(log(0.5 * sqrt(axes)), LENGTH_SPREAD), log=True)
            return Unknown(f"{self.name}.{name}", prior)

        names = self.features.names
        # A plain exponential keeps an error alive that is not there, and triples the intervals.
        amplitude = Exponential(self.scale, squared=True)
        unknowns = [Unknown(f"{self.name}.amplitude", amplitude)]
        unknowns += [length(f"length.{name}", len(names)) for name in names]
        if self.has_test_error:
            unknowns.append(Unknown(f"{self.name}.test_amplitude", amplitude))
            unknowns += [] if self.along_axis is None else [length("test_length", 1)]
        return tuple(unknowns)

    def covariance(self, settings: Array) -> Array:
        """[batch, cells, cells] among the measured cells."""
        return in_chunks(self._covariance, settings, CACHED_NUMBERS // len(self._pairs.products))

    def cross(self, setting: Floats, places: Places) -> Floats:
        """[measured cells, other cells], the others being in new tests."""
        stretch = np.sqrt(self._weights(setting[None])[0])
        mine, theirs = self.places.coordinates * stretch, places.coordinates * stretch
        squares = np.vecdot(mine, mine)[:, None] + np.vecdot(theirs, theirs) - 2 * mine @ theirs.T
        smooth = in_chunks(matern, np.maximum(squares, 0), CACHED_NUMBERS // len(theirs))
        kernel: Floats = setting[0] ** 2 * (smooth + self.places.shapes @ places.shapes.T)
        return kernel

    def variance(self, setting: Floats, places: Places) -> Floats:
        own = setting[1 + len(self.features.names)] ** 2 if self.has_test_error else 0.0
        total: Floats = setting[0] ** 2 * (1 + np.vecdot(places.shapes, places.shapes)) + own
        return total

    def _weights(self, settings: Array) -> Array:
        return settings[:, 1 + self._pairs.axis_owners] ** -2

    def _covariance(self, settings: Array) -> Array:
        xp, pairs = namespace(settings), self._pairs
        values = settings[:, :1] ** 2 * (
            matern(self._weights(settings) @ pairs.gaps) + pairs.products
        )
        if self.has_test_error:
            own = settings[:, 1 + len(self.features.names) :]
            shape = 1.0 if self.along_axis is None else matern(own[:, 1:2] ** -2 * pairs.along_gaps)
            within = values[:, : pairs.within] + own[:, :1] ** 2 * shape
            values = xp.concatenate([within, values[:, pairs.within :]], axis=1)
        return xp.take(values, pairs.position, axis=1, mode="clip")

    @cached_property
    def _pairs(self) -> _Pairs:
        count = len(self.test)
        first, second = np.triu_indices(count)
        apart = self.test[first] != self.test[second]
        order = np.argsort(apart, kind="stable")
        first, second, within = first[order], second[order], int(np.sum(~apart))
        position = np.empty((count, count), dtype=np.intp)
        position[first, second] = position[second, first] = np.arange(len(first))
        axes, shapes = self.places.coordinates.T, self.places.shapes
        along = np.zeros(count) if self.along_axis is None else axes[self.along_axis]
        return _Pairs(
            np.ascontiguousarray((axes[:, first] - axes[:, second]) ** 2),
            (shapes @ shapes.T)[first, second],
            within,
            (along[first[:within]] - along[second[:within]]) ** 2,
            position,
            np.array([self.features.names.index(name) for name in self.features.axis_names], int),
        )


class _Pairs(NamedTuple):
    """Each pair of cells once, those within one test first."""

    gaps: Floats  # [axes, pairs], squared
    products: Floats  # of the shapes
    within: int
    along_gaps: Floats  # [within], squared
    position: Indices  # [cells, cells]: which pair
    axis_owners: Indices  # the input behind each axis


def prepare_covariance(covariance: Array, certain: bool) -> Array:
    """Factorised at once if the prediction will add nothing to it."""
    return cholesky(covariance) if certain else covariance


def prepared_misfit(values: Floats, prediction: Prediction, prepared: Array) -> Misfit:
    residuals = values - prediction.mean
    if prediction.spread is None:
        return correlated(residuals, prepared)
    return gaussian(residuals, add_spreads(prepared, prediction.spread))


def check_size(data: Campaign, kind: str) -> None:
    for name, series in data.series.items():
        if len(series) > MOST_CELLS:
            raise InputError(
                f"{name!r} has {len(series):,} measurements, and {kind!r} takes {MOST_CELLS:,}.",
                "Average or thin the measurements, or choose another kind.",
                place="model_error.kind",
            )
