"""One sheet of an Excel or OpenDocument workbook."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from io import BytesIO
from typing import TYPE_CHECKING

from calibrant.errors import InputError, suggest
from calibrant.formats.cells import Merged, fold, is_failed, is_numeric, spell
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
from calibrant.formats.limits import MAX_UNPACKED_BYTES, check_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_spreadsheet(data: bytes) -> bool:
    """By content, since instruments save text as .xls and people rename workbooks."""
    return data.startswith((_ZIP, _COMPOUND_FILE))


def read_sheet(
    data: bytes, source: str, expected: Sequence[str], sheet: str | None
) -> tuple[Grid, Origin]:
    sheets = _read_workbook(data, source, sheet)
    heads = {name: head(rows, expected) for name, rows in sheets.items()}
    headers = {name: find_header(rows, expected) for name, rows in heads.items()}
    # A sheet of notes has no numbers.
    ranks = {
        name: (header.matches if header else 0, _has_numbers(heads[name]))
        for name, header in headers.items()
    }
    best = [name for name in sheets if ranks[name] == max(ranks.values())]
    if len(best) > 1:
        raise InputError(
            f"The table could be on any of the sheets {', '.join(map(repr, best))}.",
            f'Name one, as in sheet = "{best[0]}", or save it as a file of its own.',
            source,
        )
    if not best:
        raise InputError("The sheet is empty.", "Add a header and rows of data.", source)
    name = best[0]
    origin = Origin(source, f"sheet {name!r}, row")
    top = check_header(headers[name], heads[name], expected, origin).row
    return arrange(top, [row for row in sheets[name] if row.number > top.number], origin), origin


def _has_numbers(rows: Sequence[Row]) -> bool:
    return any(is_numeric(cell) for row in rows for cell in row.cells)


def _read_workbook(data: bytes, source: str, sheet: str | None) -> dict[str, list[Row]]:
    """The named sheet, or else every visible one, if it holds anything."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError

    _check_unpacked_size(data, source)
    try:
        with CalamineWorkbook.from_filelike(BytesIO(data)) as book:
            sheets = {name: _rows(book, name, source) for name in _choose(book, sheet, source)}
    except PasswordError:
        raise InputError("The workbook has a password.", "Save it without one.", source) from None
    except (CalamineError, OSError) as error:
        raise InputError(
            f"This is not a spreadsheet that can be read ({error}).",
            "Save it again as .xlsx or CSV.",
            source,
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _check_unpacked_size(data: bytes, source: str) -> None:
    from zipfile import BadZipFile, ZipFile

    try:
        size = sum(member.file_size for member in ZipFile(BytesIO(data)).infolist())
    except BadZipFile, NotImplementedError, ValueError:
        return  # an .xls file, or damage that the reader will name
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"Unpacked, the workbook is larger than the limit of {MAX_UNPACKED_BYTES // 10**6} MB.",
            "Save the sheet that the study needs as CSV.",
            source,
        )


def _choose(book: CalamineWorkbook, sheet: str | None, source: str) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    if sheet is None:
        return [
            each.name
            for each in book.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
        ]
    if sheet in book.sheet_names:
        return [sheet]
    if alike := [name for name in book.sheet_names if fold(name) == fold(sheet)]:
        return alike
    raise InputError(f"There is no sheet {sheet!r}.", suggest(sheet, book.sheet_names), source)


def _rows(book: CalamineWorkbook, name: str, source: str) -> list[Row]:
    from python_calamine import CellError, MergedCellsNotSupported

    try:
        sheet, has_merges = book.get_sheet_by_name(name, load_merged_cells=True), True
    except MergedCellsNotSupported:  # in .ods
        sheet, has_merges = book.get_sheet_by_name(name, load_merged_cells=False), False
    check_size(source, sheet.height, sheet.width)
    rows = []
    first = sheet.start[0] + 1 if sheet.start else 1
    content: Sequence[Sequence[object]] = sheet.to_python(preserve_errors=True)
    for number, values in enumerate(content, first):
        cells = [each.value if isinstance(each, CellError) else spell(each) for each in values]
        if used_width(cells):
            rows.append(Row(number, cells, cells[0].startswith("#") and not is_failed(cells[0])))
    if has_merges:
        _mark_merged(rows, sheet)
    return rows


def _mark_merged(rows: list[Row], sheet: CalamineSheet) -> None:
    numbers, left = [row.number - 1 for row in rows], sheet.start[1] if sheet.start else 0
    budget = sheet.height * sheet.width  # ranges overlap only in a damaged file
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        span, at = range(bisect_left(numbers, top), bisect_right(numbers, bottom)), column - left
        if (budget := budget - len(span)) < 0:
            return
        if span and numbers[span[0]] == top and 0 <= at < sheet.width:
            merged = Merged.showing(rows[span[0]].cells[at])
            for position in span[1:]:
                rows[position].cells[at] = rows[position].cells[at] or merged
