"""Named columns as coordinates in the unit box, so that no method sees a unit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibrant.data.conditions import Column
from calibrant.numerics.arrays import Floats


def is_category(values: Column) -> bool:
    return values.dtype.kind not in "fiub"


@dataclass(frozen=True)
class Features:
    """Scales numbers to [0, 1] and gives each level of a category an axis of its own.

    Two different levels lie one unit apart. Columns that never vary are left out.
    """

    ranges: Mapping[str, tuple[float, float]]
    levels: Mapping[str, tuple[str, ...]]

    @classmethod
    def spanning(cls, columns: Mapping[str, Column]) -> Features:
        ranges, levels = {}, {}
        for name, values in columns.items():
            if is_category(values):
                if len(distinct := sorted(set(values.tolist()))) > 1:
                    levels[name] = tuple(distinct)
            elif len(values) and values.min() < values.max():
                ranges[name] = (float(values.min()), float(values.max()))
        return cls(ranges, levels)

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.ranges, *self.levels)

    @property
    def axis_names(self) -> tuple[str, ...]:
        """The column behind each axis."""
        return (*self.ranges, *(name for name, levels in self.levels.items() for _ in levels))

    def encode(self, columns: Mapping[str, Column], count: int) -> Floats:
        """Coordinates [count, axes]. The count is explicit because there may be no columns."""
        axes = [(columns[name] - low) / (high - low) for name, (low, high) in self.ranges.items()]
        for name, levels in self.levels.items():
            axes += [(columns[name] == level) * np.sqrt(0.5) for level in levels]
        return np.stack(axes, axis=1) if axes else np.zeros((count, 0))
