"""Columns that come from Python: a DataFrame, or a mapping of name to values."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.errors import InputError
from calibrant.formats.cells import spell

type Cells = Sequence[str] | NDArray[np.number]


def copied_columns(columns: Any, source: str) -> list[tuple[str, Cells]]:
    """Of equal length, and beyond the caller's reach. A DataFrame may repeat a name."""
    is_table = isinstance(columns, Mapping) or getattr(columns, "ndim", None) == 2
    if not (is_table and hasattr(columns, "items")):
        shape = f" of shape {columns.shape}" if hasattr(columns, "shape") else ""
        problem = f"A table cannot be made from a {type(columns).__name__}{shape}."
        raise InputError(problem, "Pass a DataFrame, or a dict of columns.", source)
    pairs = [(str(name), _copied(values, name, source)) for name, values in columns.items()]
    for name, values in pairs:
        if len(values) != (rows := len(pairs[0][1])):
            problem = f"{name!r} has {len(values)} values, but {pairs[0][0]!r} has {rows}."
            raise InputError(problem, "Give every column the same length.", source)
    return pairs


def scalars_repeated(columns: Any) -> Any:
    """A mapping with each lone value in every row. Anything else comes back as it is."""
    if not isinstance(columns, Mapping):
        return columns
    lone = {k: v for k, v in columns.items() if np.isscalar(v) or getattr(v, "ndim", None) == 0}
    rows = next((len(v) for k, v in columns.items() if k not in lone and isinstance(v, Sized)), 1)
    return {**columns, **{name: np.full(rows, value) for name, value in lone.items()}}


def _copied(values: Any, name: object, source: str) -> Cells:
    """Numbers as they are, and anything else as text."""
    typed = hasattr(values, "dtype")
    array = np.array(values, dtype=None if typed else object)
    if array.ndim != 1:
        problem = f"{name!r} is not one column of values."
        raise InputError(problem, "Give it a list with one value per row.", source)
    if np.ma.isMaskedArray(values):
        array = np.array(values.tolist(), dtype=object)
    if array.dtype.kind in "fiu":
        return array
    plain = (each.item() if isinstance(each, np.floating) else each for each in array)
    return tuple(
        "" if type(each).__name__ in ("NAType", "NaTType") else spell(each) for each in plain
    )
