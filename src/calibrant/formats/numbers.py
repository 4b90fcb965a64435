"""Numbers as Fortran programs print and read them."""

import re
from math import isfinite

_MANTISSA = r"(?:\d+(?:\.\d*)?|\.\d+)"
_NUMBER = re.compile(
    rf"(?P<mantissa>[+-]?{_MANTISSA})(?:[edq](?P<exponent>[+-]?\d+))?"
    # A three-digit exponent pushes out its letter.
    r"|(?P<short>[+-]?(?:\d+\.\d*|\.\d+))(?P<bare>[+-][1-3]\d\d)"
    # C libraries add a payload or a letter to NaN; Microsoft's older ones print 1.#INF.
    r"|(?P<sign>[+-]?)(?:(?P<inf>inf(?:inity)?|∞|1\.#inf0*)"
    r"|[qs]?nan[qs]?(?:\(\w*\))?|1\.#(?:ind|[qs]nan)0*)",
    re.ASCII | re.IGNORECASE,
)
_FIELD = re.compile(
    rf"\*+|[+-]?(?:inf(?:inity)?|nan"
    rf"|(?:\d+\.\d*|\.\d+)[+-][1-3]\d\d(?![\d.edq])|{_MANTISSA}(?:[edq][+-]?\d+)?)",
    re.ASCII | re.IGNORECASE,
)


def parse_number(text: str) -> float:
    """The value of one number, which may be NaN or infinite. Raises ValueError."""
    word = text.strip().replace("−", "-")
    match = _NUMBER.fullmatch(word)
    if match is None:
        if is_overflow(word):
            raise ValueError(f"{quoted(word)} is a number that overflowed its field")
        raise ValueError(f"{quoted(word)} is not a number")
    if match["mantissa"]:
        return float(f"{match['mantissa']}e{match['exponent'] or 0}")
    if match["short"]:
        return float(f"{match['short']}e{match['bare']}")
    return float(match["sign"] + ("inf" if match["inf"] else "nan"))


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip().replace("−", "-")) is not None


def is_overflow(text: str) -> bool:
    """Fortran fills a field with stars when the value does not fit."""
    return bool(text) and not text.strip("*")


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def split_numbers(text: str) -> list[str]:
    """Split at white space, and between touching fields such as `1.5E+00-2.5E-03`.

    A word that cannot be split with certainty comes back whole, for `parse_number` to refuse.
    """
    return [field for word in text.split() for field in _touching(word)]


def _touching(word: str) -> list[str]:
    if is_number(word):
        return [word]
    plain = word.replace("−", "-")
    fields: list[str] = []
    position = 0
    while position < len(plain):
        match = _FIELD.match(plain, position)
        if match is None:
            return [word]
        if fields and match[0][0] not in "+-*" and not is_overflow(fields[-1]):
            return [word]
        fields.append(match[0])
        position = match.end()
    # Whole numbers joined by hyphens are more likely a date or a range.
    return [word] if any(field.lstrip("+-").isdigit() for field in fields) else fields


def fortran_real(value: float, width: int) -> str:
    """The closest spelling of `value` that fits `width` columns, right-aligned.

    It always has a decimal point, without which an F or E descriptor would supply its own.
    """
    value = float(value)
    if not isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    fitting = [text for text in _spellings(value) if len(text) <= width]
    if not fitting:
        raise ValueError(f"{value!r} does not fit in {width} columns")
    return min(fitting, key=lambda text: abs(float(text) - value)).rjust(width)


def _spellings(value: float) -> list[str]:
    """Every rounding to one or more significant digits, the most familiar forms first."""
    familiar, terse = [], []
    for decimals in range(17):
        mantissa, exponent = f"{value:#.{decimals}E}".split("E")
        power = int(exponent)
        if not isfinite(rounded := float(f"{mantissa}E{power}")):
            continue
        if -20 < power < 17:
            fixed = f"{rounded:#.{max(decimals - power, 0)}f}"
            familiar.append(fixed + "0" * fixed.endswith("."))
            terse += [fixed, re.sub(r"^(-?)0(?=\.\d)", r"\1", fixed)]
        familiar.append(f"{mantissa}{'0' * (decimals == 0)}E{exponent}")
        # Moving the point can save a digit of the exponent.
        sign, digits = "-" * mantissa.startswith("-"), mantissa.lstrip("-").replace(".", "")
        terse += [
            f"{sign}{digits[:point]}.{digits[point:]}E{power + 1 - point}"
            for point in (1, 0, len(digits))
        ]
        if rounded == value:
            break
    return familiar + terse
