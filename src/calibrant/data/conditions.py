"""Where the simulator is wanted: tests, their inputs, and the rows within them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.numerics.arrays import Floats, Indices

type Label = int | str
# Floats, or strings for a category.
type Column = NDArray[Any]


@dataclass(frozen=True)
class Test:
    """One experiment, as a simulator sees it."""

    __test__ = False  # not a pytest class

    label: Label
    inputs: Mapping[str, float | str]
    # Empty, or `along` (rising, without repeats) followed by the inputs that vary along it.
    profile: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def along(self) -> Floats | None:
        return next(iter(self.profile.values()), None)


@dataclass(frozen=True)
class Conditions:
    """Rows grouped into tests. Rows may come in any order, and may repeat."""

    labels: tuple[Label, ...]
    inputs: Mapping[str, Column]  # one value per test
    test: Indices  # for each row, its test's position in `labels`
    # One value per row. Empty, or `along` followed by the inputs that vary along it.
    profile: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.test)

    @property
    def along(self) -> Floats | None:
        return next(iter(self.profile.values()), None)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Every input and profile, one value per row."""
        return {name: values[self.test] for name, values in self.inputs.items()} | {**self.profile}

    @cached_property
    def points(self) -> tuple[Indices, Indices]:
        """The distinct (test, along) pairs in rising order: a row for each, and each row's pair."""
        along = np.zeros(len(self)) if self.along is None else self.along
        order = np.lexsort((along, self.test))
        starts = np.ones(len(order), dtype=bool)
        starts[1:] = (np.diff(self.test[order]) != 0) | (np.diff(along[order]) != 0)
        point = np.empty(len(order), dtype=np.intp)
        point[order] = np.cumsum(starts) - 1
        return order[starts], point

    @cached_property
    def tests(self) -> tuple[Test, ...]:
        """Outputs of these tests, joined end to end and indexed by `points[1]`, match the rows."""
        rows = self.points[0]
        per_test = np.split(rows, np.flatnonzero(np.diff(self.test[rows])) + 1)
        inputs = {name: values.tolist() for name, values in self.inputs.items()}
        return tuple(
            Test(
                label,
                {name: values[position] for name, values in inputs.items()},
                {name: values[per_test[position]] for name, values in self.profile.items()},
            )
            for position, label in enumerate(self.labels)
        )

    def rows_of(self, tests: Indices) -> Indices:
        return np.flatnonzero(np.isin(self.test, tests))

    def take(self, rows: Indices) -> Conditions:
        """These rows alone; tests left with no row are dropped."""
        kept, test = np.unique(self.test[rows], return_inverse=True)
        return Conditions(
            tuple(self.labels[position] for position in kept),
            {name: values[kept] for name, values in self.inputs.items()},
            test,
            {name: values[rows] for name, values in self.profile.items()},
        )


@dataclass(frozen=True)
class Excerpt(Conditions):
    """Some rows of tests that remain whole, so that an emulator still sees all of their forcing."""

    whole_tests: tuple[Test, ...] = ()

    @classmethod
    def of(cls, conditions: Conditions, rows: Indices) -> Excerpt:
        part = conditions.take(rows)
        tests = tuple(conditions.tests[each] for each in np.unique(conditions.test[rows]))
        return cls(part.labels, part.inputs, part.test, part.profile, tests)

    @cached_property
    def tests(self) -> tuple[Test, ...]:
        return self.whole_tests


def first_seen(columns: Sequence[Column], count: int) -> Indices:
    """Numbers the distinct rows of these columns 0, 1, ... in the order that they first appear."""
    seen: dict[tuple[Any, ...], int] = {}
    rows = zip(*(column.tolist() for column in columns), strict=True) if columns else [()] * count
    return np.array([seen.setdefault(row, len(seen)) for row in rows], dtype=np.intp)
