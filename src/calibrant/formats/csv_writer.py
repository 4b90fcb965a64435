"""CSV that keeps every digit and is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from calibrant.formats.cells import guard_formula

_BLOCK_ROWS = 10_000
# Beyond what CSV demands, whatever a reader could take for a separator or a comment.
_NEEDS_QUOTES = re.compile(r'[,;|"\s]|^[#%]')


def write_csv(stream: TextIO, columns: Mapping[str, Sequence[Any] | NDArray[Any]]) -> None:
    """NaN and None are empty cells. Text that could be a formula gets an apostrophe in front."""
    lengths = {len(values) for values in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"The columns differ in length: {sorted(lengths)}.")
    stream.write(",".join(map(_text, columns)) + "\n")
    for start in range(0, max(lengths, default=0), _BLOCK_ROWS):
        block = [_cells(values[start : start + _BLOCK_ROWS]) for values in columns.values()]
        stream.write("\n".join(map(",".join, zip(*block, strict=True))) + "\n")


def _cells(values: Sequence[Any] | NDArray[Any]) -> list[str]:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiu":
        return list(map(_cell, values.tolist() if isinstance(values, np.ndarray) else values))
    # Spelling a float is the cost, and inputs and parameters repeat. Bits keep -0.0 apart.
    if values.dtype == np.float64:
        bits, positions = np.unique(values.view(np.int64), return_inverse=True)
        distinct = bits.view(np.float64)
    else:
        distinct, positions = np.unique(values, return_inverse=True)
    spelled = np.array(list(map(str, distinct.tolist())), dtype=object)
    spelled[np.isnan(distinct)] = ""
    cells: list[str] = spelled[positions].tolist()
    return cells


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if value != value else repr(float(value))
    return "" if value is None else _text(str(value))


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
    text = guard_formula(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
