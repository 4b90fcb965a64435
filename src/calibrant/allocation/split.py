"""Wu's sequential allocation: keep the hull, seed the calibration set, and fill it evenly."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from calibrant.allocation.coverage import order_by_coverage
from calibrant.allocation.hull import Hull
from calibrant.allocation.seeds import choose_seeds
from calibrant.allocation.uniformity import Measure, Uniformity, extend, measure_of
from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats, Indices

_FEW_LEVELS = 10
_ROUND_OFF = 1e-13


@dataclass(frozen=True, eq=False)
class Allocation:
    """A split of the tests. Every index is a row of the inputs."""

    # In the order chosen, so the seeds come first.
    calibration: Indices
    # All the other tests, rising: they teach the model error.
    discrepancy: Indices
    seeds: Indices
    # Plain sentences, where the split is not quite the one asked for.
    notes: tuple[str, ...]
    _hull: Hull = field(repr=False)

    @property
    def hull(self) -> Indices:
        """The vertices of the tests' convex hull, in the order that adds volume fastest."""
        return self._ordered[0]

    @property
    def coverage(self) -> Floats:
        """The share of the hull's volume after each test of `hull`; NaN where too costly."""
        return self._ordered[1]

    @cached_property
    def _ordered(self) -> tuple[Indices, Floats]:
        return order_by_coverage(self._hull)


def allocate(
    inputs: ArrayLike,
    *,
    calibration_share: float = 0.25,
    initial_share: float = 0.05,
    uniformity: Uniformity = "wrap-around",
) -> Allocation:
    """Split [tests, axes] so that the calibration tests are evenly spread inside the others."""
    measure = measure_of(uniformity)
    points = _unit_box(inputs)
    total = len(points)
    asked = _count("calibration_share", calibration_share, total)
    size = min(max(asked, 1), total - 1)
    seed_count = min(max(_count("initial_share", initial_share, total), 1), size)

    hull = Hull.around(points)
    inside = np.setdiff1d(np.arange(total), hull.vertices)
    if uniformity == "wrap-around":
        points = _part_the_ends(points)
    preferences = (inside, hull.vertices[~hull.extreme], hull.vertices[hull.extreme])
    calibration = _choose(measure, points, preferences, seed_count, size)

    notes = []
    if size != asked:
        notes.append(
            f"A share of {calibration_share:g} of {total} tests would leave one side empty, "
            "so that side has one test."
        )
    if size > len(inside):
        notes.append(
            f"Too few tests lie inside the convex hull of the inputs ({len(inside)} of {total}), "
            f"so {size - len(inside)} of its vertices had to calibrate. "
            "The model error is extrapolated there."
        )
    others = np.setdiff1d(np.arange(total), calibration)
    return Allocation(calibration, others, calibration[:seed_count].copy(), tuple(notes), hull)


def _choose(
    measure: Measure, points: Floats, pools: tuple[Indices, ...], seed_count: int, size: int
) -> Indices:
    """Seeds, then greedy steps, drawing on each pool only once those before it are used up."""
    chosen = np.empty(0, dtype=np.intp)
    for pool in pools:
        if (seeds := min(seed_count - len(chosen), len(pool))) > 0:
            chosen = np.append(chosen, pool[choose_seeds(measure, points[pool], seeds)])
        rest = np.setdiff1d(pool, chosen)
        steps = min(size - len(chosen), len(rest))
        chosen = np.append(chosen, rest[extend(measure, points[chosen], points[rest], steps)])
    return chosen


def _count(name: str, share: float, total: int) -> int:
    if not 0 < share < 1:
        raise InputError(f"{name} is {share}.", "Give a share above 0 and below 1, such as 0.25.")
    # In floating point, 0.29 * 100 falls just short of 29.
    return int(share * total * (1 + _ROUND_OFF))


def _unit_box(inputs: ArrayLike) -> Floats:
    """The inputs that vary, each scaled to [0, 1]."""
    remedy = "Give a number for each input (column) of each test (row)."
    try:
        table = np.asarray(inputs, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The inputs are not a table of numbers: {error}.", remedy) from error
    if table.ndim != 2:
        raise InputError(f"The inputs have the shape {table.shape}, not [tests, axes].", remedy)
    if len(table) < 2:
        raise InputError(f"A split needs at least 2 tests, not {len(table)}.", "Add tests.")
    if not np.isfinite(table).all():
        row, column = np.argwhere(~np.isfinite(table))[0]
        raise InputError(f"inputs[{row}, {column}] is {table[row, column]}.", remedy)
    varying = table[:, np.ptp(table, axis=0) > _ROUND_OFF * np.abs(table).max(axis=0)]
    if not varying.size:
        raise InputError(
            "No input varies between the tests, so there is nothing to split them by.",
            "Add an input that tells the tests apart.",
        )
    return np.asarray((varying - varying.min(axis=0)) / np.ptp(varying, axis=0))


def _part_the_ends(points: Floats) -> Floats:
    """Move the ends of inputs that repeat a few levels half a level inward.

    Wrapped around, 0 and 1 are one place, so the discrepancy would be blind to a category.
    """
    levels = np.array([len(np.unique(column.round(12))) for column in points.T])
    stepped = (levels <= _FEW_LEVELS) & (levels < len(points))
    return np.where(stepped, (points * (levels - 1) + 0.5) / levels, points)
