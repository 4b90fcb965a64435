"""What the text of one cell means: a number in some locale, a gap, a unit or a label."""

import re
from collections.abc import Iterable, Sequence
from math import nan
from unicodedata import normalize

import numpy as np

from calibrant.formats.numbers import is_number, is_overflow, parse_number, quoted
from calibrant.numerics.arrays import Floats

_MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "--", "–", "—"]
)
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|(?:DIV/0|VALUE|REF|NUM|NULL)!|NAME\?)")
# A decimal mark and three digits, or a thousands separator: the cell alone cannot tell.
_TWO_READINGS = re.compile(r"[+\-−]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(
    r"[+\-−]?[1-9]\d{0,2}(?P<group>[.,'’\xa0\u202f\u2009])\d{3}(?:(?P=group)\d{3})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)
_UNIT = re.compile(
    r"[(\[{](?:1|.*[^\d.,].*)?[)\]}]|:?[-–—]+:?|(?:1/(?!\d)|10\^).+|(?![+\-−]?\.?\d).*[%°/^²³µμΩ·].*"
    r"|(?:[pnumcdhkMG]?(?:mol|bar|cal|rad|Pa|Hz|eV|Wh|Gy|Sv|Bq|[mgsAKNJWVlLSTt])"
    r"(?:-?\d)?[ .*]?)++|[CFhd]"
    r"|(?i:units?|deg ?[CFK]?|degrees?|sec|seconds?|min|minutes?|hrs?|hours?|days?|yrs?|years?"
    r"|psi[ag]?|atm|torr|mmhg|[kmg]?pa|[km]w|kg|k|ft|in|lb[fms]?|btu|pp[mb]v?|rpm|pcm|percent|pct"
    r"|met(?:er|re)s?|kelvin|celsius|a\.u\.|dimensionless|fraction|counts?|usd|eur)"
)
# A spreadsheet that separates by semicolons or tabs also starts a cell after one.
_CELL_START = r"(?:^|(?<=[;\t\n\r]))"
_FORMULA_AHEAD = r"""(?=['" ]*[=+\-@])"""
_FORMULA = re.compile(_CELL_START + _FORMULA_AHEAD)
_GUARD = re.compile(f"{_CELL_START}'{_FORMULA_AHEAD}")


class Merged(str):
    """An empty cell that a spreadsheet has merged with one above it, which holds `shown`."""

    shown: str

    @classmethod
    def showing(cls, text: str) -> Merged:
        cell = cls()
        cell.shown = text
        return cell


def fold(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(normalize("NFC", name).split()).casefold()


def fold_level(text: str) -> str:
    """The same for a category's value. In a short code, case counts: CO is not Co."""
    return fold(text) if len(text) > 2 else text


def guard_formula(text: str) -> str:
    """Put an apostrophe wherever a spreadsheet would see the start of a formula."""
    return text if re.fullmatch(r"-\d+(\.\d+)?", text) else _FORMULA.sub("'", text)


def unguard_formula(text: str) -> str:
    return _GUARD.sub("", text) if "'" in text else text


def spell(value: object) -> str:
    """A spreadsheet's or DataFrame's value as its user would type it, with every digit."""
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    return "" if value is None else str(value)


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in _MISSING


def is_failed(cell: str) -> bool:
    """A program's way of saying that it has no value to show."""
    return is_overflow(cell) or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def is_numeric(cell: str) -> bool:
    """A number with either decimal mark."""
    return is_number(cell.replace(",", ".")) or _GROUPED.fullmatch(cell.strip()) is not None


def is_unit(cell: str) -> bool:
    cell = cell.strip()
    if cell != "-" and is_missing(cell):
        return False
    return len(cell) <= 40 and not is_failed(cell) and _UNIT.fullmatch(cell) is not None


def is_category(cells: Sequence[str]) -> bool:
    """Labels, as opposed to numbers with a few slips or with units typed beside them."""
    filled = [cell.strip() for cell in cells if not is_missing(cell) or fold(cell) == "none"]
    numbers = sum(is_numeric(cell) or is_failed(cell) for cell in filled)
    if numbers and 2 * numbers >= len(filled):
        return False
    return not all(is_numeric(cell) or _is_quantity(cell) for cell in filled)


def _is_quantity(cell: str) -> bool:
    """True for 12 kg, 300K, <0.5 and an accountant's (3) or 3-, but not for 304L, 2B or 4 rods."""
    match = re.fullmatch(r"[<>~$€£(]?\s*[+\-−]?(\d[\d., ]*+)(.*)", cell)
    if match is None:
        return False
    number, unit = match.groups()
    if unit in (")", "-"):
        return unit == "-" or cell[0] == "("
    if not unit:
        return not cell[0].isdigit() or " " in number or number.count(".") + number.count(",") < 2
    return is_unit(unit) and (len(unit) > 1 or not number.isdigit() or unit in "%°Kms")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells are certain to use."""
    marks = set()
    for cell in map(str.strip, cells):
        if ("," in cell or "." in cell) and not _TWO_READINGS.fullmatch(cell):
            if grouped := _GROUPED.fullmatch(cell):
                marks.add(grouped["mark"] or ("." if grouped["group"] == "," else ""))
            elif is_numeric(cell):
                marks.add("," if "," in cell else ".")
    return marks - {""}


def parse_cell(cell: str, marks: set[str]) -> float:
    """NaN for a gap. `marks` are those known to be decimal here. Raises ValueError."""
    cell = cell.strip()
    if is_missing(cell):
        return nan
    if doubtful := _TWO_READINGS.fullmatch(cell):
        if doubtful[1] not in marks:
            whole, decimal = cell.replace(doubtful[1], ""), cell.replace(",", ".")
            raise AmbiguousNumberError(f"{quoted(cell)} could mean {whole} or {decimal}")
    elif (grouped := _GROUPED.fullmatch(cell)) and grouped["group"] not in marks:
        cell = cell.replace(grouped["group"], "")
    pointed = cell.replace(",", ".")
    return parse_number(pointed if is_number(pointed) else cell)


def plain_floats(joined: str, marks: set[str]) -> Floats | None:
    """What `parse_cell` gives for cells joined by NUL, but faster; None if one needs its care."""
    if not joined.isascii() or any(mark in joined for mark in {"_", ",", "."} - marks):
        return None
    cells = joined.replace(",", ".").replace("D", "e").split("\0")
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return None


class AmbiguousNumberError(ValueError):
    """The mark in a number may be a decimal mark or a thousands separator."""
