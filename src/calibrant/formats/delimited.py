"""Text tables: which separator they use, and their rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from calibrant.errors import InputError
from calibrant.formats.cells import fold, is_failed
from calibrant.formats.layout import (
    HEAD_ROWS,
    Grid,
    Header,
    Origin,
    Row,
    arrange,
    check_header,
    find_header,
    head,
    used_width,
)
from calibrant.formats.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS, check_size
from calibrant.formats.numbers import split_numbers

SPACES = " "
# For a single column: no text holds this.
_NO_SEPARATOR = "\0"
# Where the evidence is equal, the first wins.
_SEPARATORS = ("\t", ";", ",", "|", SPACES, _NO_SEPARATOR)
_WORD = re.compile(r'"((?:[^"]|"")*+)"|(\S+)')


def split_lines(text: str, source: str) -> list[str]:
    if "\0" in text:
        raise InputError(
            "This is not a text table, or it is UTF-16 without a byte-order mark.",
            "Save it as CSV in UTF-8, or as a spreadsheet.",
            source,
        )
    # Before the lines take memory. Each row may have an empty line after it.
    check_size(source, text.count("\n") // 2 - HEAD_ROWS, 1)
    # Files joined with `cat` keep their marks, and DOS ends a file with Ctrl-Z.
    lines = text.replace("\ufeff", "").rstrip("\x1a").split("\n")
    if len(longest := max(lines, key=len)) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"The line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.",
            "Put each row on a line of its own.",
            source,
            f"line {lines.index(longest) + 1}",
        )
    return lines


def rows_of(lines: Sequence[str], separator: str, origin: Origin) -> Iterator[Row]:
    """The rows that are not empty."""
    numbered = enumerate(lines, 1)
    padding = f" \t\xa0\f{separator}"
    marks = "#%" if separator == SPACES else "#"
    total = 0
    for number, line in numbered:
        start = line.lstrip(padding)
        if not start or start.startswith("```"):
            continue
        comment = start[0] in marks and line.lstrip()[0] in marks
        if separator == SPACES:
            cells = _words(start)
        elif '"' in line and not comment:
            cells = _quoted_cells(Row(number, [line]), numbered, separator, origin)
        else:
            cells = line.split(separator, MAX_COLUMNS)
        if not cells or (not cells[0].strip() and not used_width(cells)):
            continue
        total += len(cells)
        if len(cells) > MAX_COLUMNS or not number % 1024:
            check_size(origin.source, 1, len(cells))
            check_size(origin.source, total // len(cells), len(cells))
        yield Row(number, cells, comment and not is_failed(cells[0].strip()))


def _words(line: str) -> list[str]:
    if line[0] in "#%" and line[1:2].isspace():
        # The mark is no column of its own, however far it stands from the first word.
        first, *others = line[1:].split(maxsplit=MAX_COLUMNS) or [""]
        return [f"{line[0]} {first}", *others]
    if '"' in line:
        words = islice(_WORD.finditer(line), MAX_COLUMNS + 1)
        return [word[2] or word[1].replace('""', '"') for word in words]
    if "#" in line:
        line = re.split(r"\s#\s", line, maxsplit=1)[0]
    return line.split(maxsplit=MAX_COLUMNS)


def _quoted_cells(
    row: Row, rest: Iterator[tuple[int, str]], separator: str, origin: Origin
) -> list[str]:
    """One record, which takes further lines from `rest` while a quote is open."""
    unclosed = origin.error(row, "A quote is never closed.", "Close it or remove it.")

    def further() -> Iterator[str]:
        for _, line in rest:
            yield line + "\n"
        raise unclosed

    lines = chain([row.cells[0] + "\n"], further())
    try:
        cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise unclosed from None
    # Two ditto marks would swallow the rows between them.
    if any(cell.startswith("\n") and separator in cell for cell in cells):
        raise unclosed
    return cells


def separate_fields(row: Row) -> Row:
    """Part Fortran fields that touch."""
    if row.comment:
        return row
    parts = (split_numbers(cell) if cell and " " not in cell else [cell] for cell in row.cells)
    return row._replace(cells=list(chain.from_iterable(parts)))


class _Evidence(NamedTuple):
    """How well a separator suits a file, the weightiest sign first."""

    matches: int
    fits: bool
    splits: bool
    numeric_share: float


def _evidence(separator: str, header: Header | None, rows: Sequence[Row]) -> _Evidence:
    if header is None:
        return _Evidence(0, bool(rows), bool(rows), float(bool(rows)))
    cells = header.row.cells
    splits = not re.search(r"[,;\t]", cells[0]) if separator == _NO_SEPARATOR else len(cells) > 1
    return _Evidence(header.matches, header.fits and splits, splits, header.numeric_share)


def _find_layout(lines: list[str], expected: Sequence[str], origin: Origin) -> tuple[str, Row]:
    """The separator and the header."""
    perfect = _Evidence(len(set(map(fold, expected))), True, True, 1.0)
    start = "".join(islice(filter(None, lines), 5000))
    candidates = []
    refusals = []
    for separator in _SEPARATORS:
        if separator not in start and separator not in (SPACES, _NO_SEPARATOR):
            continue
        try:
            rows = head(rows_of(lines, separator, origin), expected)
        except InputError as error:
            refusals.append(error)
            continue
        if separator == SPACES:
            rows = list(map(separate_fields, rows))
        header = find_header(rows, expected)
        candidates.append((_evidence(separator, header, rows), separator, header, rows))
        if candidates[-1][0] == perfect:
            break
    if not candidates:
        raise refusals[0]
    evidence, separator, header, rows = max(candidates, key=lambda candidate: candidate[0])
    if refusals and not (evidence.fits and evidence.matches == perfect.matches):
        raise refusals[0]
    top = check_header(header, rows, expected, origin).row
    # A value under no name may be the tail of a number that a decimal comma has split.
    return separator, top._replace(cells=top.cells[: used_width(top.cells)])


def read_delimited(text: str, source: str, expected: Sequence[str]) -> tuple[Grid, str]:
    """The table below its header, and its separator."""
    lines, origin = split_lines(text, source), Origin(source)
    separator, header = _find_layout(lines, expected, origin)
    width = len(header.cells)
    check_size(source, len(lines) - lines.count("") - header.number - HEAD_ROWS, width)
    rows = [row for row in rows_of(lines, separator, origin) if row.number > header.number]
    if separator == SPACES:
        rows = [separate_fields(row) if len(row.cells) < width else row for row in rows]
    return arrange(header, rows, origin), separator
