"""The one reader for measurements, tables of runs, prediction points and a command's results."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from calibrant.errors import InputError, suggest
from calibrant.formats.cells import (
    AmbiguousNumberError,
    Merged,
    decimal_marks,
    fold,
    is_category,
    is_failed,
    parse_cell,
    plain_floats,
    spell,
    unguard_formula,
)
from calibrant.formats.delimited import read_delimited
from calibrant.formats.frames import Cells, copied_columns
from calibrant.formats.headerless import read_headerless
from calibrant.formats.layout import Origin
from calibrant.formats.limits import check_size
from calibrant.formats.numbers import quoted
from calibrant.formats.spreadsheet import is_spreadsheet, read_sheet
from calibrant.formats.text import decode, read_bytes
from calibrant.numerics.arrays import Floats, Indices

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns. A cell is judged only when its column is asked for; rows count from 0."""

    source: str
    names: tuple[str, ...]
    _columns: tuple[Cells, ...]
    _row_numbers: Sequence[int]
    _row_word: str = "row"
    _separator: str | None = None  # None unless it was read from text
    _expected: tuple[str, ...] = ()
    _whole: Table | None = None  # that these rows were taken from

    def __post_init__(self) -> None:
        check_distinct(self.names, self.source)

    @classmethod
    def from_columns(cls, columns: Any, source: str) -> Self:
        """From a DataFrame, or a mapping of name to sequence."""
        pairs = copied_columns(columns, source)
        rows = len(pairs[0][1]) if pairs else 0
        check_size(source, rows, len(pairs))
        names = tuple(name for name, _ in pairs)
        return cls(source, names, tuple(values for _, values in pairs), range(1, rows + 1))

    def derived(self, columns: Mapping[str, Any]) -> Self:
        """Other columns for the same rows, whose errors still point into the original file."""
        table = self.from_columns(columns, self.source)
        return replace(table, _row_numbers=self._row_numbers, _row_word=self._row_word)

    def take(self, rows: Indices) -> Self:
        """These rows, whose errors still point into the original file."""
        kept = rows.tolist()
        columns = tuple(
            each[rows] if isinstance(each, np.ndarray) else tuple(each[row] for row in kept)
            for each in self._columns
        )
        numbers = [self._row_numbers[row] for row in kept]
        whole = self if self._whole is None else self._whole
        return replace(self, _columns=columns, _row_numbers=numbers, _whole=whole)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """`names` maps a heading to its new name."""
        new = {self._position(old): name for old, name in names.items()}
        return replace(
            self,
            names=tuple(new.get(j, name) for j, name in enumerate(self.names)),
            _expected=tuple(names.get(name, name) for name in self._expected),
        )

    def unmerged(self, but: Collection[str] = ()) -> Self:
        """With a merged cell's value in each of its rows. A measurement must count only once."""
        if self._separator is not None:
            return self
        kept = {j for name in but for j in self._matching(name)}
        columns = tuple(
            each
            if j in kept or isinstance(each, np.ndarray)
            else tuple(cell.shown if isinstance(cell, Merged) else cell for cell in each)
            for j, each in enumerate(self._columns)
        )
        return replace(self, _columns=columns)

    def __len__(self) -> int:
        return len(self._row_numbers)

    def __repr__(self) -> str:
        return f"<Table {self.source!r}: {len(self)} rows of {', '.join(self.names)}>"

    def has(self, name: str) -> bool:
        return bool(self._matching(name))

    def place(self, row: int) -> str:
        return f"{self._row_word} {self._row_numbers[row]}"

    def error(self, row: int | None, name: str | None, problem: str, remedy: str) -> InputError:
        parts = [] if row is None else [self.place(row)]
        parts += [] if name is None else [f"column {name!r}"]
        return InputError(problem, remedy, self.source, ", ".join(parts) or None)

    def numbers(self, name: str, *, blanks: bool = False, finite: bool = True) -> Floats:
        """A column as floats.

        With `blanks`, an empty cell, NA or NaN is NaN. Without `finite`, so is all that a failed
        run leaves: those, infinities, overflow stars and spreadsheet errors.
        """
        cells = self._cells(name)
        if isinstance(cells, np.ndarray):
            values = cells.astype(np.float64)
        else:
            values = self._parse(name, cells, finite, blanks)
        if not finite:
            return np.where(np.isfinite(values), values, nan)
        bad = np.isinf(values) if blanks else ~np.isfinite(values)
        if bad.any():
            row = int(bad.argmax())
            cell = spell(cells[row]).strip()
            problem = f"{quoted(cell)} is not a finite number." if cell else "The cell is empty."
            raise self.error(row, name, problem, "Enter a number, or remove the row.")
        return values

    def numbers_among_text(self, name: str) -> Floats:
        """A column as floats, with NaN for whatever is not a number."""
        cells = self._cells(name)
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        marks, parsed = self._marks(name, "\0".join(cells)), {}
        for cell in set(cells):
            with suppress(ValueError):
                parsed[cell] = parse_cell(cell, marks)
        return np.array([parsed.get(cell, nan) for cell in cells])

    def texts(self, name: str, *, blanks: bool = False) -> list[str]:
        cells = self._cells(name)
        if isinstance(cells, np.ndarray):
            texts = [spell(value) for value in cells.tolist()]
        else:
            texts = [cell.strip() for cell in cells]
        if "" in texts and not blanks:
            raise self.error(texts.index(""), name, "The cell is empty.", "Fill in every row.")
        return texts if self._separator is None else list(map(unguard_formula, texts))

    def column(self, name: str) -> NDArray[Any]:
        """Floats or, if the column is a category, strings."""
        cells = self._cells(name)
        try:
            return self.numbers(name)
        except InputError:
            if isinstance(cells, np.ndarray) or not is_category(cells):
                raise
        return np.array(self.texts(name), dtype=str)

    def _matching(self, name: str) -> list[int]:
        if name in self._positions:
            return [self._positions[name]]
        # Where both T and t are wanted, a lone column t must not serve for both.
        alike = [j for j, each in enumerate(self.names) if fold(each) == fold(name)]
        return [
            j for j in alike if name not in self._expected or self.names[j] not in self._expected
        ]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def _cells(self, name: str) -> Cells:
        return self._columns[self._position(name)]

    def _position(self, name: str) -> int:
        found = self._matching(name)
        if not found:
            raise self.error(None, None, f"There is no column {name!r}.", suggest(name, self.names))
        if len(found) > 1:
            options = " or ".join(repr(self.names[j]) for j in found)
            raise self.error(None, None, f"{name!r} could be {options}.", "Spell it exactly.")
        return found[0]

    def _parse(self, name: str, cells: Sequence[str], finite: bool, blanks: bool) -> Floats:
        joined = "\0".join(cells)
        marks = self._marks(name, joined)
        plain = plain_floats(joined, marks)
        if plain is not None and len(plain) == len(cells):
            return plain
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = parse_cell(cell, marks)
            except AmbiguousNumberError as error:
                remedy = "Use commas between columns, decimal points and no thousands separators."
                raise self.error(row, name, f"{error}.", remedy) from None
            except ValueError as error:
                if finite or not is_failed(cell.strip()):
                    raise self.error(row, name, f"{error}.", self._remedy(cell, blanks)) from None
                values[row] = nan
        return values

    def _remedy(self, cell: str, blanks: bool) -> str:
        if _DATE.match(cell.strip()):
            return "Give dates as plain numbers, such as the days since the start."
        if blanks:
            return "Enter a plain number, or leave the cell empty if it was not measured."
        how = (
            "remove the row" if self._separator is None else "start the line with # to leave it out"
        )
        return f"Enter a plain number, or {how}."

    def _marks(self, name: str, joined: str) -> set[str]:
        """What is a decimal mark in 1.234 and 1,234: the column decides, or else the table."""
        cells = cast("Sequence[str]", self._cells(name))
        if (whole := self._whole) is not None:
            return whole._marks(name, "\0".join(map(str, whole._cells(name))))
        if self._separator is None:
            return {"."} | (decimal_marks(cells) if "," in joined else set())
        if "," not in joined and "." not in joined:
            return set()
        for sample in (cells[:20], cells):
            marks = decimal_marks(sample)
            if len(marks) == 1 and ("," if "." in marks else ".") not in joined:
                return marks
        if marks:
            return marks if len(marks) == 1 else set()
        if len(self._table_marks) == 2:
            return set() if self._separator == ";" else {"."}
        return self._table_marks or {"," if self._separator == ";" else "."}

    @cached_property
    def _table_marks(self) -> set[str]:
        return decimal_marks(str(cell) for column in self._columns for cell in column[:100])


def check_distinct(names: Sequence[str], source: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            problem = f"{count} columns are named {quoted(name)}."
            raise InputError(problem, "Give each column its own name.", source)


def read_table(
    path: Path | str,
    expected: Sequence[str] = (),
    sheet: str | None = None,
    *,
    columns: Sequence[str] | None = None,
) -> Table:
    """Read text or a spreadsheet.

    `expected` names help to find the header and the separator; one that is absent is an error
    only once it is asked for. `columns` names every column of a text file that has no header.
    """
    return parse_table(read_bytes(Path(path)), str(path), expected, sheet, columns)


def parse_table(
    data: bytes,
    source: str,
    expected: Sequence[str],
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
) -> Table:
    origin, separator = Origin(source), None
    if is_spreadsheet(data):
        if columns:
            raise InputError("A spreadsheet names its own columns.", "Give it a header.", source)
        grid, origin = read_sheet(data, source, expected, sheet)
    elif sheet is not None:
        raise InputError("A text file has no sheets.", f'Remove sheet = "{sheet}".', source)
    elif columns:
        grid, separator = read_headerless(decode(data), source, columns)
    else:
        grid, separator = read_delimited(decode(data), source, expected)
    if not grid.numbers:
        raise InputError("The table has no rows of data.", "Add them below the header.", source)
    names, cells = tuple(grid.names), tuple(grid.columns)
    return Table(source, names, cells, grid.numbers, origin.row_word, separator, tuple(expected))
