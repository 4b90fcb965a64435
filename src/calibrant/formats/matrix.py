"""A square matrix in a text file, with or without labels."""

from pathlib import Path

import numpy as np

from calibrant.errors import InputError
from calibrant.formats.cells import is_numeric
from calibrant.formats.delimited import SPACES, rows_of, split_lines
from calibrant.formats.layout import Origin, Row
from calibrant.formats.numbers import parse_number, quoted
from calibrant.formats.spreadsheet import is_spreadsheet
from calibrant.formats.text import decode, read_bytes
from calibrant.numerics.arrays import Floats

LARGEST_SIDE = 3000


def read_square(path: Path) -> tuple[Floats, list[list[str]]]:
    """The matrix, and each set of labels that stands above or beside it."""
    origin, data = Origin(str(path)), read_bytes(path)
    if is_spreadsheet(data):
        raise InputError("A matrix is read from text, not a workbook.", "Save it as CSV.", path)
    lines = split_lines(decode(data), origin.source)
    last = next((x.strip() for x in reversed(lines) if x.strip(" \t,;")[:1] not in "#`"), "")
    separator = next((each for each in "\t;," if each in last), SPACES)
    rows = [_trimmed(row) for row in rows_of(lines, separator, origin) if not row.comment]
    if not rows:
        raise InputError("The file holds no numbers.", "Check that it is the right one.", path)
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    rows = [row._replace(cells=[row.cells[i] for i in used if i < len(row.cells)]) for row in rows]
    labelled = not is_numeric(rows[-1].cells[0]) or not rows[0].cells[0]
    side = len(rows[-1].cells) - labelled
    if side > LARGEST_SIDE:
        problem = f"The matrix has {side:,} columns, and the limit is {LARGEST_SIDE:,}."
        raise InputError(problem, "Give one that holds for each test.", path)
    # Numbers are a header only beside an empty corner.
    above = next((i for i, row in enumerate(rows) if not _is_header(row)), len(rows))
    if len(body := rows[above:]) != side or not side:
        problem = f"There are {len(body):,} rows of {side:,} numbers."
        raise InputError(problem, "Give a square matrix, in full.", path)
    matrix = np.array([_numbers(row, labelled, side, separator, origin) for row in body])
    beside = [[row.cells[0] for row in body]] if labelled else []
    return matrix, [*(row.cells[-side:] for row in rows[:above]), *beside]


def _trimmed(row: Row) -> Row:
    cells = [cell.strip() for cell in row.cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return row._replace(cells=cells)


def _is_header(row: Row) -> bool:
    return not row.cells[0] or not any(map(is_numeric, row.cells))


def _numbers(row: Row, labelled: bool, side: int, separator: str, origin: Origin) -> list[float]:
    cells = row.cells[labelled:]
    if len(cells) != side:
        problem = f"The matrix has {side:,} columns, but this row has {len(cells):,}."
        raise origin.error(row, problem, "Give a square matrix, in full.")
    numbers = []
    for cell in cells:
        try:
            numbers.append(parse_number(cell.replace(",", ".") if separator == ";" else cell))
        except ValueError:
            numbers.append(np.nan)
        if not np.isfinite(numbers[-1]):
            raise origin.error(row, f"{quoted(cell)} is not a finite number.", "Enter one.")
    return numbers
