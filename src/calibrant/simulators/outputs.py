"""The one check that stands between whatever a simulator produced and the rest of the study."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from calibrant.data.conditions import Test
from calibrant.numerics.arrays import Floats
from calibrant.runs import Failure, Outcome, Success

# A code that prints six digits, or adds up its time steps, misses the last point by about this.
_GRID_ROUNDING = 5e-6


class BadOutput(Exception):
    """What a run produced cannot be used. The text is one sentence: the failure's reason."""


def collect(
    values: Mapping[str, ArrayLike],
    outputs: Sequence[str],
    test: Test,
    along: ArrayLike | None = None,
) -> Outcome:
    """Each output as a 1-D array: one value, or one per point of `along` (default: the test's)."""
    try:
        if missing := [name for name in outputs if name not in values]:
            given = ", ".join(map(str, list(values)[:20])) or "nothing"
            raise BadOutput(f"The output {missing[0]!r} is missing; the simulator gave {given}.")
        wanted = test.along
        if wanted is None or along is None:
            length = 1 if wanted is None else len(wanted)
            return Success({name: _vector(name, values[name], length) for name in outputs})
        coordinate = next(iter(test.profile))
        grid = _vector(coordinate, along, None)
        columns = {name: _vector(name, values[name], len(grid)) for name in outputs}
        grid, columns = _rising(coordinate, grid, columns)
        return Success(columns, _spanning(coordinate, grid, wanted))
    except BadOutput as problem:
        return Failure(str(problem))


def _vector(name: str, value: ArrayLike, length: int | None) -> Floats:
    try:
        if value is None or np.iscomplexobj(value):
            raise TypeError
        # A copy, since a simulator may reuse its buffer; masked entries are not values.
        array = np.ma.filled(value.astype(float), np.nan) if hasattr(value, "filled") else value  # type: ignore[union-attr]
        array = np.atleast_1d(np.array(array, dtype=np.float64).squeeze())
    except TypeError, ValueError, OverflowError:
        raise BadOutput(f"The output {name!r} is not a real number: {value!r:.60}.") from None
    if array.ndim > 1:
        raise BadOutput(f"The output {name!r} has shape {array.shape}; it must have one dimension.")
    if not array.size:
        raise BadOutput(f"The output {name!r} is empty.")
    if length is not None and array.size != length:
        raise BadOutput(f"The output {name!r} has length {array.size}, not {length}.")
    if not (finite := np.isfinite(array)).all():
        raise BadOutput(f"The output {name!r} is not finite: {array[~finite][0]}.")
    return array


def _rising(
    coordinate: str, grid: Floats, columns: dict[str, Floats]
) -> tuple[Floats, dict[str, Floats]]:
    points, first, point = np.unique(grid, return_index=True, return_inverse=True)
    for name, column in columns.items():
        if (differs := column != column[first][point]).any():
            at = grid[differs][0]
            raise BadOutput(f"The output {name!r} has two values at {coordinate} = {at:g}.")
    return points, {name: column[first] for name, column in columns.items()}


def _spanning(coordinate: str, grid: Floats, wanted: Floats) -> Floats:
    low, high = wanted[0], wanted[-1]
    # An offset coordinate, such as a date, must not widen the slack to whole steps.
    slack = _GRID_ROUNDING * max(abs(low), abs(high))
    if high > low:
        slack = min(slack, 1e-3 * (high - low))
    if grid[0] > low + slack or grid[-1] < high - slack:
        raise BadOutput(
            f"The output covers {coordinate} = {grid[0]:.7g} to {grid[-1]:.7g}, "
            f"but the test needs {low:.7g} to {high:.7g}."
        )
    grid[0], grid[-1] = min(grid[0], low), max(grid[-1], high)
    return grid
