"""Where the header and the data lie among a file's rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from calibrant.errors import InputError
from calibrant.formats.cells import fold, is_missing, is_numeric, is_unit, unguard_formula
from calibrant.formats.limits import check_size

# The header is looked for in this many rows that are not empty, comments aside.
HEAD_ROWS = 100
_HEAD_ROWS_WITH_COMMENTS = 5000
# A wide row is judged by its first cells.
_SAMPLE = 50
_LABEL = re.compile(r"[#%]\w.*")
_SUMMARY = re.compile(r"(?:(grand total|totals?|sum)|mean|average|avg):?")


class Row(NamedTuple):
    number: int
    cells: list[str]
    comment: bool = False


class Grid(NamedTuple):
    """A table's text, column by column."""

    names: list[str]
    columns: list[Sequence[str]]
    numbers: Sequence[int]  # of each row in its file


class Origin(NamedTuple):
    source: str
    row_word: str = "line"

    def error(self, row: Row, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, self.source, f"{self.row_word} {row.number}")


class Header(NamedTuple):
    """The best candidate for a header, and the evidence for it."""

    row: Row
    matches: int  # how many expected names it holds
    fits: bool  # it is as wide as the data
    numeric_share: float  # of the cells in the first row of data


def used_width(cells: Sequence[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width


def head(rows: Iterable[Row], expected: Sequence[str]) -> list[Row]:
    """Enough of the first rows to find the header in."""
    wanted = {fold(name) for name in expected}
    taken: list[Row] = []
    remaining = HEAD_ROWS
    for row in islice(rows, _HEAD_ROWS_WITH_COMMENTS):
        taken.append(row)
        if row.comment:
            continue
        remaining -= 1
        if remaining > 5 and wanted and wanted <= set(map(fold, row.cells)):
            remaining = 5
        if not remaining:
            break
    return taken


def _names(row: Row, wanted: set[str]) -> list[str]:
    """A row as a header. NumPy starts one with # and Dakota with %."""
    names = [unguard_formula(cell.strip()) for cell in row.cells]
    if row.comment and fold(names[0]) not in wanted:
        names[0] = names[0].lstrip("#% ").strip('"')
    return names


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> Header | None:
    """The row that names the most expected columns or, failing that, looks most like a header."""
    wanted = {fold(name) for name in expected}
    counts = [sum(map(is_numeric, row.cells[:_SAMPLE])) for row in rows]
    data = [row for row, count in zip(rows, counts, strict=True) if count and not row.comment]
    data = data or [row for row in rows if not row.comment] or list(rows)
    if not data:
        return None
    width = Counter(len(row.cells) for row in reversed(data)).most_common(1)[0][0]
    typical = next(row for row in reversed(data) if len(row.cells) == width)
    used = used_width(typical.cells)
    share = sum(map(is_numeric, typical.cells[:_SAMPLE])) / max(min(used, _SAMPLE), 1)

    best: tuple[tuple[int, ...], Row] | None = None
    distance = len(rows)  # to the next row of data
    for row, count in zip(reversed(rows), reversed(counts), strict=True):
        filled = sum(1 for cell in row.cells if cell.strip())
        if count < min(filled, _SAMPLE) or wanted.intersection(row.cells):
            names = _names(row, wanted)
            matches = len(wanted.intersection(map(fold, names)))
            fits = used <= len(names) and used_width(names) <= width
            above_data = row.number <= data[-1].number
            units = not matches and _is_units(row.cells)
            rank = (matches, above_data, fits, not count, filled, not row.comment, not units)
            if best is None or (*rank, -distance) >= best[0]:
                best = (*rank, -distance), Row(row.number, names)
        if not row.comment:
            like_data = count and is_numeric(row.cells[0]) == is_numeric(typical.cells[0])
            distance = 0 if like_data else distance + (distance < len(rows))
    return best and Header(best[1], best[0][0], bool(best[0][2]), share)


def _is_units(cells: Sequence[str]) -> bool:
    units = [cell.strip() for cell in cells if is_unit(cell)]
    words = [cell.strip() for cell in cells if not is_missing(cell) and not is_unit(cell)]
    # Beside real units, "1" is that of a pure number. Any other number makes a row of data.
    allowed = "1" if any(unit != "-" for unit in units) else None
    if any(word != allowed and re.match(r"[+\-−]?\.?\d|[*#]", word) for word in words):
        return False
    return len(units) >= max(len(words), 1)


def check_header(
    header: Header | None, rows: Sequence[Row], expected: Sequence[str], origin: Origin
) -> Header:
    if not rows:
        raise InputError("The table is empty.", "Add a header and rows of data.", origin.source)
    if header is None:
        raise origin.error(
            rows[0], "The table has no header.", "Add a first row that names the columns."
        )
    wanted = {fold(name) for name in expected}
    down = wanted.intersection(fold(row.cells[0]) for row in rows if not row.comment)
    beside = [cell for cell in header.row.cells[1:] if cell and fold(cell) not in wanted]
    if len(down) > header.matches or (
        header.matches == 1 and down and beside and all(map(is_numeric, beside))
    ):
        raise origin.error(
            header.row,
            "The names run down the first column, so the table seems to be transposed.",
            "Give each quantity a column, with its name at the top.",
        )
    width = used_width(header.row.cells)
    for row in rows:
        if row.number >= header.row.number:
            break
        if not row.comment and used_width(row.cells) == width and all(map(is_numeric, row.cells)):
            raise origin.error(
                row,
                f"There are numbers above the header, in {origin.row_word} {header.row.number}.",
                "Start with a row that names the columns, and keep one table in a file.",
            )
    return header


def arrange(header: Row, rows: list[Row], origin: Origin) -> Grid:
    """The rows below a header as columns, without units, comments and repeats of the header."""
    names = header.cells
    width = used_width(names)
    rows = without_comments(rows, width, origin)
    if width > 1:
        last = slice(width - 1, width)
        rows = [
            row
            for row in rows
            if names[width - 1] not in "".join(row.cells[last])
            or _names(row, set())[:width] != names[:width]
        ]
    if _starts_with_units(rows):
        rows = rows[1:]
    check_size(origin.source, len(rows), width)
    for row in rows:
        if len(row.cells) != width and (
            len(row.cells) < width or used_width(row.cells) > len(names)
        ):
            raise origin.error(
                row,
                f"The table has {width} columns, but this row has {len(row.cells)}.",
                "Give every row one value per column, or start the line with # to leave it out."
                if len(row.cells) < width
                else "Name every column, and put quotes around a value that holds the separator.",
            )
    _refuse_summary(rows, origin)
    cells = tuple(chain.from_iterable(row.cells[:width] for row in rows))
    named = [j for j in range(width) if names[j]]
    return Grid(
        [names[j] for j in named], [cells[j::width] for j in named], [r.number for r in rows]
    )


def _starts_with_units(rows: Sequence[Row]) -> bool:
    if len(rows) < 2 or not _is_units(rows[0].cells):
        return False
    # A unit stands above numbers. Other words above labels make it a row of data.
    found = False
    for j, cell in enumerate(rows[0].cells):
        below = [row.cells[j] for row in rows[1:20] if j < len(row.cells)]
        filled = [each for each in below if not is_missing(each)]
        if 2 * sum(map(is_numeric, filled)) > len(filled):
            found = found or is_unit(cell)
        elif (
            filled
            and not is_missing(cell)
            and not re.fullmatch(r"(?i)[(\[].*|units?:?", cell.strip())
        ):
            return False
    return found


def without_comments(rows: list[Row], width: int, origin: Origin) -> list[Row]:
    """A row that starts with #3 is commented out, unless that is how its tests are labelled."""
    kept = [row for row in rows if not row.comment]
    if len(kept) == len(rows):
        return kept
    doubtful = [
        row
        for row in rows
        if row.comment
        and len(row.cells) == width
        and _LABEL.fullmatch(row.cells[0].strip())
        and any(map(is_numeric, row.cells))
    ]
    if doubtful and not kept:
        return doubtful
    if doubtful and not any(is_numeric(row.cells[0]) for row in kept):
        raise origin.error(
            doubtful[0],
            f"{doubtful[0].cells[0]!r} could be a label or the start of a comment.",
            "Put quotes around a label, or a space after the # of a comment.",
        )
    return kept


def _refuse_summary(rows: Sequence[Row], origin: Origin) -> None:
    for row in rows[1:][-3:]:
        word = _SUMMARY.fullmatch(fold(row.cells[0]))
        once = word and sum(other.cells[0] == row.cells[0] for other in rows) == 1
        if word and once and (word[1] or is_numeric(rows[0].cells[0])):
            raise origin.error(
                row,
                f"The row {row.cells[0].strip()!r} seems to sum up the others.",
                "Remove it or, if it is data, give it another label.",
            )
