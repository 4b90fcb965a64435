"""The Gaussian process on model error, which `koh` and `modular` share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Column
from calibrant.data.features import Features
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Array, Floats, Indices, chunks, in_chunks, namespace
from calibrant.numerics.gaussian import Misfit, add_spreads, cholesky, correlated, gaussian
from calibrant.numerics.kernels import correlation_matrix, matern
from calibrant.parameters import Continuous, Exponential
from calibrant.predictor import Prediction

CACHED_NUMBERS = 40_000  # kernel entries that stay in the processor's cache
AMPLITUDE_POWER = 2.5  # at 2, a right simulator's intervals were over twice as wide as need be
LENGTH_SPREAD = 0.75  # of a log length scale: seldom as short as noise or as long as a constant
NEW_TEST = -1


class Places(NamedTuple):
    """Cells as the kernel sees them."""

    coordinates: Floats  # [cells, axes], in the unit box of the measured ones
    shapes: Floats  # [cells, shapes] that the error may take beside the smooth part
    test: Indices
    output: Indices  # among the discrepancy's own

    def take(self, cells: Indices) -> Places:
        return Places._make(field[cells] for field in self)

    @property
    def shapeless(self) -> Places:
        return self._replace(shapes=self.shapes[:, :0])


@dataclass(frozen=True)
class Discrepancy:
    """`a² (Matérn + shapes shapesᵀ)`, and within a test of several rows an error of its own.

    Outputs that share one have an amplitude each, common lengths, and a correlation matrix.
    `settings` are values of `unknowns`: the amplitudes, a length per input, the tests' own
    amplitudes and length, then the correlations.
    """

    scales: Mapping[str, float]  # of the priors on the amplitudes, by series
    features: Features
    places: Places
    along_axis: int | None
    has_test_error: bool

    @classmethod
    def on(
        cls, data: Campaign, scales: Mapping[str, float], shapes: Mapping[str, Floats]
    ) -> Discrepancy:
        names = list(scales)
        features = Features.spanning(_columns(data, names))
        places = _places(data, names, features, shapes)
        along = next(iter(data.dataset_of(names[0]).conditions.profile), None)
        axis = features.names.index(along) if along in features.names else None
        # With a single test, its own error and the shared one are the same thing.
        tests = [places.test[places.output == each] for each in range(len(names))]
        own_error = any(1 < len(set(each)) < len(each) for each in tests)
        return cls(scales, features, places, axis, own_error)

    @property
    def name(self) -> str:
        return "+".join(self.scales)

    def __len__(self) -> int:
        return len(self.places.test)

    def locate(self, data: Campaign, shapes: Mapping[str, Floats]) -> Places:
        """The same outputs' cells in other data, taken as new tests."""
        places = self.moved_to(data, shapes).places
        return places._replace(test=np.full(len(places.test), NEW_TEST))

    def moved_to(self, data: Campaign, shapes: Mapping[str, Floats]) -> Discrepancy:
        """The same kernel, among the same outputs' cells in other data."""
        return self.among(_places(data, list(self.scales), self.features, shapes))

    def among(self, places: Places) -> Discrepancy:
        return replace(self, places=places)

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        def length(name: str, axes: int) -> Unknown:
            # Points in the unit box lie further apart the more axes it has.
            prior = Continuous(0.0, normal=(log(0.5 * sqrt(axes)), LENGTH_SPREAD), log=True)
            return Unknown(f"{self.name}.{name}", prior)

        def amplitudes(kind: str) -> list[Unknown]:
            # A plain exponential keeps an error alive that is not there, and triples the intervals.
            pairs = self.scales.items()
            return [Unknown(f"{name}.{kind}", Exponential(x, AMPLITUDE_POWER)) for name, x in pairs]

        names, outputs = self.features.names, list(self.scales)
        unknowns = amplitudes("amplitude")
        unknowns += [length(f"length.{name}", len(names)) for name in names]
        if self.has_test_error:
            unknowns += amplitudes("test_amplitude")
            unknowns += [] if self.along_axis is None else [length("test_length", 1)]
        for second, first in zip(*np.tril_indices(len(outputs), -1), strict=True):
            name = f"{outputs[first]}+{outputs[second]}.{'partial_' if first else ''}correlation"
            unknowns.append(Unknown(name, Continuous(-1.0, 1.0)))
        return tuple(unknowns)

    def covariance(self, settings: Array) -> Array:
        """[batch, cells, cells] among the measured cells."""
        size = max(len(self._pairs.products), 1)
        return in_chunks(self._covariance, settings, CACHED_NUMBERS // size)

    def cross(self, setting: Floats, places: Places) -> Floats:
        """[measured cells, other cells]"""
        stretch, own = np.sqrt(self._weights(setting[None])[0]), self.places
        mine, theirs = own.coordinates * stretch, places.coordinates * stretch
        # With these two further axes, one product gives the squared distances.
        mine = np.column_stack([-2 * mine, np.vecdot(mine, mine), np.ones(len(mine))])
        theirs = np.vstack([theirs.T, np.ones(len(theirs)), np.vecdot(theirs, theirs)])
        kernel: Floats = mine @ theirs
        pairs = (own.output[:, None], places.output) if len(self.scales) > 1 else (0, 0)
        of_smooth, of_shapes, of_test = (x[0][pairs] for x in self.sizes(setting[None]))
        for part in chunks(len(kernel), CACHED_NUMBERS // 4 // max(kernel.shape[1], 1)):
            kernel[part] = matern(np.abs(kernel[part]))
        if len(self.scales) > 1:
            kernel = of_smooth * kernel + of_shapes * (own.shapes @ places.shapes.T)
        else:
            kernel += own.shapes @ places.shapes.T
            kernel *= of_smooth
        if self.has_test_error:
            same = first, second = np.nonzero(own.test[:, None] == places.test)
            gaps = (self._along(own)[first] - self._along(places)[second]) ** 2
            sizes = np.broadcast_to(of_test, kernel.shape)[same]
            kernel[same] += sizes * self._test_shape(setting[None], gaps)[0]
        return kernel

    def variance(self, setting: Floats, places: Places) -> Floats:
        smooth, shapes, own = (
            each[0].diagonal()[places.output] for each in self.sizes(setting[None])
        )
        total: Floats = smooth + shapes * np.vecdot(places.shapes, places.shapes) + own
        return total

    def shape_basis(self, places: Places) -> Floats:
        """[cells, outputs x shapes]: each output's shapes, on its own cells alone."""
        owners = range(len(self.scales))
        return np.hstack([places.shapes * (places.output == each)[:, None] for each in owners])

    def shape_covariance(self, settings: Floats) -> Floats:
        """Of the coefficients of `shape_basis`."""
        return np.kron(self.sizes(settings)[1], np.eye(self.places.shapes.shape[1]))

    def sizes(self, settings: Array) -> tuple[Array, Array, Array]:
        """[batch, outputs, outputs] for the smooth part, the shapes and a test's own error."""
        count, start = len(self.scales), len(self.scales) + len(self.features.names)
        shared = settings[:, :count]
        own = settings[:, start : start + count] if self.has_test_error else 0 * shared
        shared, own = (each[:, :, None] * each[:, None] for each in (shared, own))
        if count == 1:
            return shared, shared, own
        end = len(self.unknowns)
        correlation = correlation_matrix(settings[:, end - count * (count - 1) // 2 : end], count)
        # Squared for the shapes: whatever its sign, a common error may mimic a common parameter.
        return shared * correlation, shared * correlation**2, own * correlation

    def _weights(self, settings: Array) -> Array:
        owners = [self.features.names.index(name) for name in self.features.axis_names]
        return settings[:, len(self.scales) + np.array(owners, int)] ** -2

    def _along(self, places: Places) -> Floats:
        axis = self.along_axis
        return np.zeros(len(places.test)) if axis is None else places.coordinates[:, axis]

    def _test_shape(self, settings: Array, gaps: Floats) -> Array:
        if self.along_axis is None:
            return np.ones((1, 1))
        return matern(
            settings[:, 2 * len(self.scales) + len(self.features.names), None] ** -2 * gaps
        )

    def _covariance(self, settings: Array) -> Array:
        xp, pairs = namespace(settings), self._pairs
        of_smooth, of_shapes, of_test = (x[:, *pairs.outputs] for x in self.sizes(settings))
        smooth = matern(_weighted_sums(self._weights(settings), pairs.gaps))
        if len(self.scales) == 1:
            values = of_smooth * (smooth + pairs.products)
        else:
            values = of_smooth * smooth + of_shapes * pairs.products
        if self.has_test_error:
            own = of_test[:, : pairs.within] * self._test_shape(settings, pairs.along_gaps)
            within = values[:, : pairs.within] + own
            values = xp.concatenate([within, values[:, pairs.within :]], axis=1)
        return xp.take(values, pairs.position, axis=1, mode="clip")

    @cached_property
    def _pairs(self) -> _Pairs:
        coordinates, shapes, test, output = self.places
        first, second = np.triu_indices(len(test))
        apart = test[first] != test[second]
        order = np.argsort(apart, kind="stable")
        first, second, within = first[order], second[order], int(np.sum(~apart))
        position = np.empty((len(test), len(test)), dtype=np.intp)
        position[first, second] = position[second, first] = np.arange(len(first))
        axes, along = coordinates.T, self._along(self.places)
        return _Pairs(
            np.ascontiguousarray((axes[:, first] - axes[:, second]) ** 2),
            (shapes @ shapes.T)[first, second],
            within,
            (along[first[:within]] - along[second[:within]]) ** 2,
            position,
            (output[first], output[second]) if len(self.scales) > 1 else (output[:1], output[:1]),
        )


class _Pairs(NamedTuple):
    """Each pair of cells once, those within one test first."""

    gaps: Floats  # [axes, pairs], squared
    products: Floats  # of the shapes
    within: int
    along_gaps: Floats  # [within], squared
    position: Indices  # [cells, cells]: which pair
    outputs: tuple[Indices, Indices]  # of each pair, or once for all


def _weighted_sums(weights: Array, gaps: Floats) -> Array:
    """`weights @ gaps` row by row, so that how threads split a batch changes no digit."""
    if len(gaps) == 1:
        return weights * gaps  # NumPy's products are slow over an axis of one
    return namespace(weights).vecmat(weights, gaps)


def _columns(data: Campaign, names: list[str]) -> dict[str, Column]:
    parts = list(map(data.columns_of, names))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _places(
    data: Campaign, names: list[str], features: Features, shapes: Mapping[str, Floats]
) -> Places:
    present = [name for name in names if name in data.series]
    test = np.concatenate([data.cell_tests[data.cells[name]] for name in present])
    output = np.repeat(list(map(names.index, present)), [len(data.series[x]) for x in present])
    coordinates = features.encode(_columns(data, present), len(test))
    stacked = np.vstack([shapes[name] for name in present]) if shapes else coordinates[:, :0]
    return Places(coordinates, stacked, test, output)


def prepare_covariance(covariance: Array, certain: bool) -> Array:
    """Factorised at once if the prediction will add nothing to it."""
    return cholesky(covariance) if certain else covariance


def prepared_misfit(values: Floats, prediction: Prediction, prepared: Array) -> Misfit:
    residuals = values - prediction.mean
    if prediction.spread is None:
        return correlated(residuals, prepared)
    return gaussian(residuals, add_spreads(prepared, prediction.spread))
