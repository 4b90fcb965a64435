"""Text tables: which separator they use, and their rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from calibrant.errors import InputError
from calibrant.formats.cells import is_failed, is_numeric
from calibrant.formats.layout import (
    Grid,
    Origin,
    Row,
    arrange,
    check_header,
    find_header,
    head,
    used_width,
)
from calibrant.formats.limits import MAX_COLUMNS, MAX_ROWS, check_size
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
    if text.count("\n") > 2 * MAX_ROWS:  # room for an empty line after each row
        check_size(source, text.count("\n"), 1)
    # Files joined with `cat` keep their marks, and DOS ends a file with Ctrl-Z.
    return text.replace("\ufeff", "").rstrip("\x1a").split("\n")


def rows_of(lines: Sequence[str], separator: str, origin: Origin) -> Iterator[Row]:
    """The rows that are not empty."""
    numbered = enumerate(lines, 1)
    padding = f" \t\xa0\f{separator}"
    total = 0
    for number, line in numbered:
        start = line.lstrip(padding)
        if not start:
            continue
        comment = start[0] == "#" and line.lstrip()[0] == "#"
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
    if line[0] in "#%":
        # The mark belongs to the first word, however far from it.
        line = line[0] + line[1:].lstrip() if line[1:2].isspace() and _wordy(line) else line
    elif "#" in line and '"' not in line:
        line = re.split(r"\s#\s", line, maxsplit=1)[0]
    if '"' in line:
        return [bare or inner.replace('""', '"') for inner, bare in _WORD.findall(line)]
    return line.split(maxsplit=MAX_COLUMNS)


def _wordy(line: str) -> bool:
    return not line[1:].lstrip()[:1].isdigit()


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
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise unclosed from None


def _head(
    lines: Sequence[str], separator: str, expected: Sequence[str], origin: Origin
) -> list[Row]:
    rows = head(rows_of(lines, separator, origin), expected)
    if rows and separator == SPACES:
        rows = [_separate(row) if not row.comment else row for row in rows]
        rows = [
            row._replace(cells=[row.cells[0][1:], *row.cells[1:]])
            if re.match(r"%[^\W\d]", row.cells[0]) and row.cells[0] not in expected
            else row
            for row in rows
        ]
    return rows


def _separate(row: Row) -> Row:
    """Part Fortran fields that touch."""
    return row._replace(cells=[f for cell in row.cells for f in _fields(cell)])


def _fields(cell: str) -> list[str]:
    return [cell] if " " in cell or not cell else split_numbers(cell)


def read_delimited(text: str, source: str, expected: Sequence[str]) -> tuple[Grid, str]:
    """The table below its header, and its separator."""
    lines, origin = split_lines(text, source), Origin(source)
    candidates = []
    refusal = None
    for separator in _SEPARATORS:
        if separator not in text and separator not in (SPACES, _NO_SEPARATOR):
            continue
        try:
            rows = _head(lines, separator, expected, origin)
        except InputError as error:
            refusal = refusal or error
            continue
        header = find_header(rows, expected)
        several = header is not None and len(header.row.cells) > 1
        if header is None:
            rank = (0, False, False, 0.0)
        elif separator == _NO_SEPARATOR:
            whole = not re.search(r"[,;\t]", header.row.cells[0])
            rank = (header.matches, header.fits and whole, whole, header.numeric_share)
        else:
            rank = (header.matches, header.fits and several, several, header.numeric_share)
        if header is None and rows and all(map(is_numeric, rows[0].cells)):
            rank = (0, True, True, 1.0)
        candidates.append((rank, separator, header, rows))
        if rank == (len(set(expected)), True, True, 1.0) and expected:
            break
    best = max(candidates, key=lambda candidate: candidate[0], default=None)
    if refusal and (best is None or not all(best[0])):
        raise refusal
    assert best is not None
    _, separator, header, rows = best
    top = check_header(header, rows, expected, origin).row
    body = [row for row in rows_of(lines, separator, origin) if row.number > top.number]
    if separator == SPACES:
        body = [_separate(row) if len(row.cells) < len(top.cells) else row for row in body]
    return arrange(top, body, origin), separator
