"""Files of bare values, as Dakota and UQTk write them."""

from collections.abc import Sequence
from itertools import accumulate, batched, islice
from math import isfinite
from pathlib import Path

import numpy as np

from calibrant.errors import InputError
from calibrant.formats.cells import fold, is_failed, is_missing, is_numeric
from calibrant.formats.delimited import SPACES, rows_of, separate_fields, split_lines
from calibrant.formats.layout import HEAD_ROWS, Grid, Origin, Row, arrange, without_comments
from calibrant.formats.limits import check_size
from calibrant.formats.numbers import parse_number, quoted, split_numbers
from calibrant.formats.text import read_text
from calibrant.numerics.arrays import Floats


def read_headerless(text: str, source: str, names: Sequence[str]) -> tuple[Grid, str]:
    """A table whose columns the caller names, and its separator. A heading is skipped."""
    lines, origin = split_lines(text, source), Origin(source)
    check_size(source, len(lines) - lines.count("") - HEAD_ROWS, len(names))
    sample = list(islice((row for row in rows_of(lines, SPACES, origin) if not row.comment), 2))
    line = lines[sample[-1].number - 1].strip() if sample else ""
    fitting = (each for each in "\t;," if 1 < len(line.rstrip(each).split(each)) == len(names))
    separator = next(fitting, SPACES)
    rows = list(rows_of(lines, separator, origin))
    if rows and (rows[0].comment or _is_heading(rows[0])):
        _check_order(rows[0], names, origin)
        rows = rows[1:] if rows[0].comment or not all(map(_is_heading, rows)) else rows
    rows = without_comments(rows, len(names), origin)
    if separator == SPACES:
        rows = [separate_fields(row) if len(row.cells) < len(names) else row for row in rows]
        rows = _unwrapped(rows, len(names))
    return arrange(Row(0, list(names)), rows, origin), separator


def _check_order(heading: Row, names: Sequence[str], origin: Origin) -> None:
    found = [fold(cell.lstrip("#%")) for cell in heading.cells]
    given = list(map(fold, names))
    if found != given and sorted(found) == sorted(given):
        raise origin.error(
            heading,
            "The file names its columns in another order than the one given.",
            "Give the names in the file's order.",
        )


def _unwrapped(rows: list[Row], width: int) -> list[Row]:
    """Join records that each run over the same few lines.

    Equal lines stay apart unless they make one record: a wrong list of names is more likely.
    """
    lengths = [len(row.cells) for row in rows]
    totals = list(accumulate(lengths[:width]))
    if width not in totals:
        return rows
    span = totals.index(width) + 1
    regular = lengths == lengths[:span] * (len(rows) // span)
    if not regular or (len(rows) > span and len(set(lengths)) == 1):
        return rows
    records = batched(rows, span, strict=True)
    return [Row(each[0].number, [cell for row in each for cell in row.cells]) for each in records]


def _is_heading(row: Row) -> bool:
    """It holds words, and nothing that a run could have left in place of a number."""
    cells = [cell.strip() for cell in row.cells if not is_missing(cell)]
    return bool(cells) and not any(
        is_failed(cell) or is_numeric(cell) or len(split_numbers(cell)) > len(cell.split())
        for cell in cells
    )


def read_number_rows(path: Path) -> dict[int, list[float]]:
    """The finite numbers on each line that has any, by line number."""
    origin = Origin(str(path))
    numbers = {}
    for row in rows_of(split_lines(read_text(path), origin.source), SPACES, origin):
        if not row.comment:
            numbers[row.number] = [
                _finite(cell, row, origin) for cell in separate_fields(row).cells
            ]
    if not numbers:
        raise InputError("The file holds no numbers.", "Check that it is the right one.", path)
    return numbers


def _finite(cell: str, row: Row, origin: Origin) -> float:
    remedy = "Keep only finite numbers, with spaces between them."
    try:
        value = parse_number(cell)
    except ValueError as error:
        raise origin.error(row, f"{error}.", remedy) from None
    if not isfinite(value):
        raise origin.error(row, f"{quoted(cell)} is not a finite number.", remedy)
    return value


def read_matrix(path: Path) -> Floats:
    """[lines, numbers on a line]."""
    rows = read_number_rows(path)
    width = len(next(iter(rows.values())))
    for line, values in rows.items():
        if len(values) != width:
            problem = f"The matrix has {width} columns, but this row has {len(values)}."
            raise InputError(problem, "Give every row the same length.", path, f"line {line}")
    return np.array(list(rows.values()))


def read_vector(path: Path) -> Floats:
    """One column, or one row."""
    matrix = read_matrix(path)
    if min(matrix.shape) > 1:
        raise InputError(f"The file has {matrix.shape[1]} columns.", "Keep one.", path)
    return matrix.ravel()
