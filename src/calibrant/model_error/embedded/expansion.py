"""δ as a polynomial chaos in the germ: its unknown coefficients, and the points that it gives."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import comb, sqrt

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.data.features import Features
from calibrant.model_error.embedded.settings import EmbeddedSettings
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Array, Floats, Indices, Mask, namespace
from calibrant.numerics.polynomials import basis, total_order
from calibrant.numerics.quadrature import from_shares
from calibrant.parameters import Continuous, Parameters

DEFAULT_BOUND = 3.0  # prior widths, shared out among a parameter's coefficients
REDRAWS = 30  # of a whole germ that fell outside the bounds
SWEEPS = 10  # of one axis at a time, where that is not enough
WITHIN = 1 - 1e-9  # of the way to a bound, so that round-off in λ + δ cannot step past it


@dataclass(frozen=True)
class Expansion:
    """The polynomials are orthonormal, so a coefficient is an sd whichever the germ.

    `values` are [batch, parameters, then `unknowns`, then any others].
    """

    settings: EmbeddedSettings
    parameters: Parameters
    data: Campaign

    @cached_property
    def names(self) -> list[str]:
        return self.settings.embedded_in(self.parameters)

    @cached_property
    def positions(self) -> Indices:
        return np.flatnonzero(np.isin(self.parameters.names, self.names))

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.parameters.bounds[:, self.positions]).any())

    @cached_property
    def size(self) -> int:
        """The number of coefficients, known without listing them."""
        order, count = self.settings.order, len(self.names)
        triangle = sum(comb(row + 1 + order, order) - 1 for row in range(count))
        return (triangle if self.settings.correlated else count * order) * len(self._shape_names)

    @property
    def scaled(self) -> bool:
        """Whether each parameter's coefficients are fractions of one more unknown, its scale.

        Under a flat prior on many coefficients nearly all the mass has a large δ, and too few
        measurements cannot outweigh that. A flat prior on the scale has no such leaning.
        """
        many = self.size > max(len(self.data.values) / 2, len(self.names))
        return many and self.settings.coefficient_bound is None

    @cached_property
    def indices(self) -> Indices:
        """[terms, germ axes], with the linear terms first."""
        count, order = len(self.names), self.settings.order
        if self.settings.correlated:
            return total_order(count, order)[1:]
        return np.vstack([n * np.eye(count, dtype=np.intp) for n in range(1, order + 1)])

    @cached_property
    def _used(self) -> Mask:
        """[shapes, embedded, terms]. A parameter uses its own axis and the earlier ones."""
        last = np.array([np.flatnonzero(index).max() for index in self.indices])
        rows = np.arange(len(self.names))[:, None]
        used = last <= rows if self.settings.correlated else last == rows
        return np.broadcast_to(used, (len(self._shape_names), *used.shape))

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        widths = [self.parameters.calibrated[position].width for position in self.positions]
        counts = self._used.sum(axis=(0, 2))
        bounds = [
            self.settings.coefficient_bound or DEFAULT_BOUND * width / sqrt(count)
            for width, count in zip(widths, counts, strict=True)
        ]
        unknowns = []
        for shape, row, term in np.argwhere(self._used).tolist():
            bound = 1.0 if self.scaled else bounds[row]
            # The germ is symmetric, so without this sign the posterior would have mirror images.
            prior = Continuous(0.0 if (shape, term) == (0, row) else -bound, bound)
            label = _term_name(self.indices[term]) + self._shape_names[shape]
            unknowns.append(Unknown(f"{self.names[row]}.{label}", prior))
        for name, bound in zip(self.names, bounds, strict=True) if self.scaled else ():
            unknowns.append(Unknown(f"{name}.scale", Continuous(0.0, bound)))
        return tuple(unknowns)

    @cached_property
    def ranges(self) -> Floats:
        """[2, unknowns]"""
        return np.array([(each.prior.low, each.prior.high) for each in self.unknowns]).T

    @cached_property
    def proportional(self) -> Floats:
        """[embedded, unknowns]: one for those that scale a parameter's δ if scaled together."""
        rows = np.eye(len(self.names))
        if self.scaled:
            return np.pad(rows, ((0, 0), (self.size, 0)))
        return rows[:, np.nonzero(self._used)[1]]

    @cached_property
    def _places(self) -> Indices:
        """Of the used coefficients, among the unknowns."""
        return np.maximum(np.cumsum(self._used).reshape(self._used.shape) - 1, 0)

    def coefficients(self, values: Array) -> Array:
        """[batch, shapes, embedded, terms]"""
        xp, own = namespace(values), values[:, len(self.parameters) :]
        table = xp.where(self._used, own[:, self._places], 0.0)
        if self.scaled:
            return table * own[:, None, self.size : self.size + len(self.names), None]
        return table

    @cached_property
    def _features(self) -> Features:
        parts = defaultdict(list)
        for dataset in self.data.datasets:
            for name in set(self.settings.varies_with) & set(dataset.conditions.inputs):
                parts[name].append(dataset.conditions.inputs[name])
        return Features.spanning({name: np.concatenate(parts[name]) for name in sorted(parts)})

    @cached_property
    def _shape_names(self) -> list[str]:
        levels = self._features.levels.items()
        others = [f"{name}={level}" for name, own in levels for level in own[1:]]
        return ["", *(f".{name}" for name in (*self._features.ranges, *others))]

    @property
    def varying_inputs(self) -> tuple[str, ...]:
        return self._features.names

    def shapes(self, data: Campaign) -> Floats:
        """[1 or tests, shapes]: one, each input from -1 to 1, and each level but the first."""
        if not self.varying_inputs:
            return np.ones((1, 1))
        blocks = []
        for dataset in data.datasets:
            inputs, ones = dataset.conditions.inputs, np.ones(len(dataset.conditions.labels))
            columns = [ones]
            for name, (low, high) in self._features.ranges.items():
                columns.append(
                    (2 * inputs[name] - low - high) / (high - low) if name in inputs else 0 * ones
                )
            for name, levels in self._features.levels.items():
                columns += [ones * (inputs.get(name, "") == level) for level in levels[1:]]
            blocks.append(np.column_stack(columns))
        return np.vstack(blocks)

    def polynomials(self, germs: Floats) -> Floats:
        terms: Floats = basis(self.settings.family, germs, self.indices)
        return terms

    def offsets(self, values: Array, polynomials: Floats, shapes: Floats) -> Array:
        """δ [batch, points, 1 or tests, embedded], given [points, terms] or a set for each draw."""
        table = self.coefficients(values)
        flat = polynomials @ table.reshape(len(table), -1, table.shape[-1]).mT
        by_shape = flat.reshape(*flat.shape[:2], *table.shape[1:3])
        return shapes @ by_shape if self.varying_inputs else by_shape

    def shifted(self, values: Array, offsets: Array) -> Array:
        """λ + δ, for all the parameters."""
        if len(self.names) < len(self.parameters):
            offsets = offsets @ np.eye(len(self.parameters))[self.positions]
        return values[:, None, None, : len(self.parameters)] + offsets

    def reach(self, values: Array, offsets: Array) -> Array:
        """How far each δ goes, as a share of the way to the bound on its side."""
        xp, (low, high) = namespace(values), self.parameters.bounds[:, self.positions]
        centre = values[:, None, None, self.positions]
        room = xp.where(offsets > 0, high - centre, centre - low)
        return xp.abs(offsets) / xp.maximum(room * WITHIN, 1e-150)

    def inside(self, values: Array, offsets: Array) -> Array:
        """[batch]"""
        return (self.reach(values, offsets) <= 1).all(axis=(1, 2, 3))

    def outside(self, values: Floats, offsets: Floats) -> Mask:
        """[batch, points, 1 or tests]: where `reach` is over one, for a fraction of its cost."""
        rooms = self.parameters.bounds[:, None, self.positions] - values[:, self.positions]
        down, up = np.maximum(np.abs(rooms) * WITHIN, 1e-150)[:, :, None, None]
        outside = np.zeros(offsets.shape[:-1], dtype=bool)
        for j in np.flatnonzero(np.isfinite(rooms[:, :1]).any(axis=(0, 1))):
            outside |= (offsets[..., j] < -down[..., j]) | (offsets[..., j] > up[..., j])
        return outside

    def by_shape(self, values: Floats, germs: Floats) -> Floats:
        """[batch, points, shapes, embedded]: δ is their sum, weighted by a test's shapes."""
        units = np.eye(len(self._shape_names))
        by_shape: Floats = self.offsets(values, self.polynomials(germs), units)
        return by_shape

    def truncated(self, values: Floats, germs: Floats, shapes: Floats, rng: Generator) -> Floats:
        """As `offsets`, but a germ that leaves the bounds is replaced by one that does not.

        The tests share a germ's replacements, and each takes the first that fits it.
        """
        offsets = in_tests(self.by_shape(values, germs), shapes)
        outside = self.outside(values, offsets)
        draws, points = np.nonzero(outside.any(axis=-1))
        outside = outside[draws, points]
        for _ in range(REDRAWS):
            if not len(draws):
                return offsets
            spare = from_shares(self.settings.family, rng.random((len(draws), 1, len(self.names))))
            moved = in_tests(self.by_shape(values[draws], spare), shapes)
            kept = offsets.mT[draws, points]
            offsets.mT[draws, points] = np.where(outside[:, None], moved.mT[:, 0], kept)
            outside &= self.outside(values[draws], moved)[:, 0]
            left = outside.any(axis=-1)
            draws, points, outside = draws[left], points[left], outside[left]
        rows, tests = np.nonzero(outside)
        if len(rows):
            swept = self._swept(values[draws[rows]], shapes[tests], rng)
            offsets[draws[rows], points[rows], tests] = swept
        return offsets

    def _swept(self, values: Floats, shapes: Floats, rng: Generator) -> Floats:
        """A δ inside the bounds for each row of both, drawn one axis at a time."""
        tables = np.einsum("bs,bsjk->bjk", shapes, self.coefficients(values))
        germs, offsets = np.zeros(tables.shape[:2]), np.zeros(tables.shape[:2])
        for axis in list(range(len(self.names))) * SWEEPS:
            trial = germs.copy()
            trial[:, axis] = from_shares(self.settings.family, rng.random(len(trial)))
            moved = np.matvec(tables, self.polynomials(trial))
            fits = self.inside(values, moved[:, None, None])
            germs[fits], offsets[fits] = trial[fits], moved[fits]
        return offsets


def in_tests(by_shape: Floats, shapes: Floats) -> Floats:
    """From [..., shapes, any] to [..., tests, any], with the tests adjacent in memory."""
    flat: Floats = by_shape.mT.reshape(-1, shapes.shape[1]) @ shapes.T
    return flat.reshape(*by_shape.mT.shape[:-1], len(shapes)).mT


def _term_name(index: Indices) -> str:
    return "_".join(f"xi{axis + 1}" for axis in np.repeat(np.arange(len(index)), index))
