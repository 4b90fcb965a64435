"""Measurements of one simulator's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from calibrant.data.conditions import Column, Conditions
from calibrant.data.outputs import Output
from calibrant.numerics.arrays import Floats, Indices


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


@dataclass(frozen=True)
class Dataset:
    name: str  # empty if it is the study's only one
    conditions: Conditions
    outputs: tuple[Output, ...]  # the unobserved ones too
    series: tuple[Series, ...]
    input_sd: Mapping[str, Floats] = field(default_factory=dict)  # one value per test
    # Further columns, one value per test, that a treatment of model error asked for.
    tags: Mapping[str, Column] = field(default_factory=dict)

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
        return replace(
            self,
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
