"""All of a study's data sets, with their tests and cells numbered end to end."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from calibrant.data.conditions import Column, Excerpt, Label
from calibrant.data.dataset import Dataset, Series
from calibrant.numerics.arrays import Floats, Indices, end_to_end

# Noise this many times an output's own variation leaves a measurement no say.
MUTING = 1e7


@dataclass(frozen=True)
class Campaign:
    """A cell is one output in one row. Cells run series by series, data set by data set."""

    datasets: tuple[Dataset, ...]

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return tuple(
            dataset.qualified(str(label)) if dataset.name else label
            for dataset in self.datasets
            for label in dataset.conditions.labels
        )

    @cached_property
    def tests(self) -> tuple[slice, ...]:
        """Each data set's tests."""
        return end_to_end([len(dataset.conditions.labels) for dataset in self.datasets])

    @cached_property
    def series(self) -> dict[str, Series]:
        return {series.name: series for dataset in self.datasets for series in dataset.series}

    @property
    def longest(self) -> int:
        """The most cells of any series."""
        return max(map(len, self.series.values()))

    @cached_property
    def cells(self) -> dict[str, slice]:
        """Each series' cells."""
        lengths = [len(series) for series in self.series.values()]
        return dict(zip(self.series, end_to_end(lengths), strict=True))

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([series.values for series in self.series.values()])

    @cached_property
    def cell_tests(self) -> Indices:
        return np.concatenate(
            [
                tests.start + dataset.conditions.test[series.rows]
                for dataset, tests in zip(self.datasets, self.tests, strict=True)
                for series in dataset.series
            ]
        )

    @cached_property
    def log_jacobian(self) -> Floats:
        """Per cell, what turns a log density on the modelled scale into one in the user's unit."""
        return np.concatenate([-each.values * each.output.log for each in self.series.values()])

    def tests_within(self, name: str, tests: Indices) -> Indices:
        """Those of these tests that are in the named data set, as positions within it."""
        own = self.tests[[dataset.name for dataset in self.datasets].index(name)]
        return np.flatnonzero(np.isin(np.arange(own.start, own.stop), tests))

    def dataset_of(self, series: str) -> Dataset:
        return next(each for each in self.datasets if any(s.name == series for s in each.series))

    def columns_of(self, series: str) -> dict[str, Column]:
        """The inputs at each of a series' cells."""
        columns = self.dataset_of(series).conditions.columns
        return {name: values[self.series[series].rows] for name, values in columns.items()}

    def only(self, tests: Indices) -> Self:
        """These tests, in their present order. A data set left with none is dropped."""
        kept = np.zeros(len(self.labels), dtype=bool)
        kept[tests] = True
        datasets = (
            dataset.only(np.flatnonzero(kept[own]))
            for dataset, own in zip(self.datasets, self.tests, strict=True)
            if kept[own].any()
        )
        return replace(self, datasets=tuple(datasets))

    def with_full_covariance(self) -> Self:
        """The same, marked so that an emulator gives its covariance however many rows it has."""
        datasets = (
            replace(each, conditions=Excerpt.of(each.conditions, np.arange(len(each.conditions))))
            for each in self.datasets
        )
        return replace(self, datasets=tuple(datasets))

    def muted(self, test: int) -> Self:
        """The same cells, with one test's drowned in noise: left out, yet every shape is kept."""

        def mute(series: Series) -> Series:
            inside = self.cell_tests[self.cells[series.name]] == test
            return replace(series, noise=np.where(inside, MUTING * series.scale, series.noise))

        # Its links go too, or a drowned cell would tell the others that its noise is zero.
        datasets = (
            replace(
                each,
                series=tuple(map(mute, each.series)),
                links=each.links_within(own.start + each.conditions.test != test),
            )
            for each, own in zip(self.datasets, self.tests, strict=True)
        )
        return replace(self, datasets=tuple(datasets))
