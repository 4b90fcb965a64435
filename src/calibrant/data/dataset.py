"""Measurements of one simulator's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from calibrant.data.conditions import Column, Conditions
from calibrant.data.outputs import Output
from calibrant.numerics.arrays import Floats, Indices, Mask


@dataclass(frozen=True)
class Series:
    """One output at the rows where it was measured, or is to be predicted."""

    name: str  # the output's, behind its data set's if the study has several
    output: Output
    rows: Indices
    values: Floats  # on the modelled scale
    noise: Floats  # the sd on the modelled scale; NaN where it is inferred
    infers_noise: bool = False
    scale: float = 1.0  # how much the values vary: the yardstick for every prior on an error

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rough_noise(self) -> Floats:
        """A yardstick for an emulator's error, even where the noise is inferred or zero."""
        return np.maximum(np.nan_to_num(self.noise, nan=0.03 * self.scale), 1e-3 * self.scale)


class NoiseLink(NamedTuple):
    """The correlation of the noise among some measured cells. No cell is in two links."""

    series: Column  # the name of each cell's
    rows: Indices
    correlation: Floats

    def take(self, kept: Mask) -> NoiseLink:
        correlation = self.correlation if kept.all() else self.correlation[np.ix_(kept, kept)]
        return NoiseLink(self.series[kept], self.rows[kept], correlation)


@dataclass(frozen=True)
class Dataset:
    name: str  # empty if it is the study's only one
    conditions: Conditions
    outputs: tuple[Output, ...]  # the unobserved ones too
    series: tuple[Series, ...]
    input_sd: Mapping[str, Floats] = field(default_factory=dict)  # one value per test
    # Further columns, one value per test, that a treatment of model error asked for.
    tags: Mapping[str, Column] = field(default_factory=dict)
    links: tuple[NoiseLink, ...] = ()

    @property
    def noise_spans_outputs(self) -> bool:
        return any((link.series != link.series[0]).any() for link in self.links)

    @property
    def noise_spans_tests(self) -> bool:
        return any(np.ptp(self.conditions.test[link.rows]) for link in self.links)

    def links_within(self, kept: Mask) -> tuple[NoiseLink, ...]:
        """The links among the rows that this marks."""
        links = (link.take(kept[link.rows]) for link in self.links)
        return tuple(link for link in links if len(link.rows) > 1)

    def qualified(self, name: str) -> str:
        return f"{self.name}.{name}" if self.name else name

    def only(self, tests: Indices) -> Self:
        """These tests, given in rising order. A series left with no rows is dropped."""
        if len(tests) == len(self.conditions.labels):
            return self
        rows = self.conditions.rows_of(tests)
        series = []
        for each in self.series:
            if (kept := np.isin(each.rows, rows)).any():
                moved = np.searchsorted(rows, each.rows[kept])
                series.append(
                    replace(each, rows=moved, values=each.values[kept], noise=each.noise[kept])
                )
        links = self.links_within(np.isin(self.conditions.test, tests))
        return replace(
            self,
            links=tuple(link._replace(rows=np.searchsorted(rows, link.rows)) for link in links),
            conditions=self.conditions.take(rows),
            series=tuple(series),
            input_sd={name: values[tests] for name, values in self.input_sd.items()},
            tags={name: values[tests] for name, values in self.tags.items()},
        )

    def unmeasured(self, conditions: Conditions) -> Dataset:
        """Every output at new conditions."""
        rows, unknown = np.arange(len(conditions)), np.full(len(conditions), np.nan)
        series = (
            Series(self.qualified(output.name), output, rows, unknown, unknown)
            for output in self.outputs
        )
        return Dataset(self.name, conditions, self.outputs, tuple(series))


def variation(values: Floats, noise: Floats) -> float:
    """A scale in the values' own unit, even if there is only one value."""
    typical_noise = np.sqrt(np.mean(np.nan_to_num(noise) ** 2))
    spread = values.std() if np.ptp(values) > 0 else 0.0
    return float(max(spread, typical_noise) or np.abs(values).max() or 1.0)
