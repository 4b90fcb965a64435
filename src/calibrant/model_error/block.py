"""The cells that one factor of the likelihood covers, and their noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.data.dataset import Dataset, Series
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Array, Floats, Indices
from calibrant.numerics.gaussian import add_spreads
from calibrant.parameters import Exponential


@dataclass(frozen=True)
class Block:
    """Cells whose errors may be correlated: one output, or all of a data set."""

    dataset: Dataset
    series: tuple[Series, ...]
    cells: slice

    def __len__(self) -> int:
        return sum(map(len, self.series))

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([series.values for series in self.series])

    @cached_property
    def rows(self) -> Indices:
        return np.concatenate([each.rows for each in self.series])

    @cached_property
    def tests(self) -> Indices:
        return self.dataset.conditions.test[self.rows]

    @cached_property
    def links(self) -> list[tuple[Indices, Floats]]:
        """Sets of its cells whose noise is correlated, each with its correlation matrix."""
        cell = np.zeros((len(self.series), len(self.dataset.conditions)), dtype=np.intp)
        owner = np.repeat(np.arange(len(self.series)), list(map(len, self.series)))
        cell[owner, self.rows] = np.arange(len(self))
        position = {series.name: index for index, series in enumerate(self.series)}
        return [
            (cell[[position[name] for name in link.series], link.rows], link.correlation)
            for link in self.dataset.links
            if link.series[0] in position
        ]

    @cached_property
    def same_test(self) -> Floats:
        matrix: Floats = (self.tests[:, None] == self.tests).astype(float)
        return matrix

    @cached_property
    def shares_input_error(self) -> bool:
        """True if an uncertain input moves several of its cells together."""
        return bool(self.dataset.input_sd) and int(np.bincount(self.tests).max()) > 1

    @cached_property
    def noise_unknowns(self) -> tuple[Unknown, ...]:
        inferred = (series for series in self.series if series.infers_noise)
        return tuple(Unknown(f"{each.name}.noise", Exponential(each.scale)) for each in inferred)

    @cached_property
    def _noise_parts(self) -> tuple[Floats, Floats]:
        noise = np.concatenate([series.noise for series in self.series])
        owner = np.repeat(np.arange(len(self.series)), list(map(len, self.series)))
        inferring = np.flatnonzero([series.infers_noise for series in self.series])
        return np.nan_to_num(noise) ** 2, 1.0 * (np.isnan(noise) & (owner == inferring[:, None]))

    def noise_variance(self, levels: Array) -> Array:
        """[batch, cells], given the values of `noise_unknowns`; a batch of one if it has none."""
        known, inferred = self._noise_parts
        return known + levels**2 @ inferred if len(inferred) else known[None]

    def noise_spread(self, levels: Array, cells: Indices | None = None) -> Array:
        """The same among all cells or these, as a covariance if the noise is correlated."""
        variance = self.noise_variance(levels)
        variance = variance if cells is None else variance[:, cells]
        if not self.links:
            return variance
        return add_spreads(
            variance, self._all_linked if cells is None else self.linked_noise(cells)
        )

    @cached_property
    def _all_linked(self) -> Floats:
        return self.linked_noise(np.arange(len(self)))

    @cached_property
    def _link_of(self) -> Indices:
        """[2, cells]: each cell's link, or -1, and its place in that link."""
        where = np.full((2, len(self)), -1)
        for index, (cells, _) in enumerate(self.links):
            where[0, cells], where[1, cells] = index, np.arange(len(cells))
        return where

    def linked_noise(self, cells: Indices) -> Floats:
        """[1, cells, cells]: the noise's covariance, without its diagonal."""
        (link, place), sd = self._link_of[:, cells], np.sqrt(self._noise_parts[0][cells])
        matrix = np.zeros((len(cells), len(cells)))
        for index in np.unique(link[link >= 0]):
            own = np.flatnonzero(link == index)
            matrix[np.ix_(own, own)] = self.links[index][1][np.ix_(place[own], place[own])]
        np.fill_diagonal(matrix, 0)
        covariance: Floats = matrix[None] * np.outer(sd, sd)
        return covariance
