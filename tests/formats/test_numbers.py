from math import inf, isnan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrant.formats.numbers import fortran_real, parse_number, split_numbers

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
finite = st.floats(-1e308, 1e308)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.0D+03", 1000),
        ("1.000-100", 1e-100),
        ("0.2500+121", 2.5e120),
        (" .5 ", 0.5),
        ("5.", 5),
        ("−1.5e−2", -0.015),
        ("-Infinity", -inf),
        ("+Inf", inf),
        ("-1.#INF00", -inf),
    ],
)
def test_spellings(text, value):
    assert parse_number(text) == value


@pytest.mark.parametrize("text", ["NaN", "-nan(ind)", "NaNQ", "-1.#IND", "1.#QNAN"])
def test_nan_spellings(text):
    assert isnan(parse_number(text))


@pytest.mark.parametrize("text", ["", "1_0", "0x10", "1,5", "1.2.3", "10-100", "1.5-2", "١٢", "e5"])
def test_not_numbers(text):
    with pytest.raises(ValueError, match="not a number"):
        parse_number(text)


def test_stars_are_an_overflow():
    with pytest.raises(ValueError, match="overflowed"):
        parse_number("*****")


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("1.500E+00-2.500E-03", ["1.500E+00", "-2.500E-03"]),
        (" 1 1.000-100-2.000-100 ", ["1", "1.000-100", "-2.000-100"]),
        ("12.50-100.25", ["12.50", "-100.25"]),
        ("1.50*****-2.50", ["1.50", "*****", "-2.50"]),
        ("1234.502345.75", ["1234.502345.75"]),
        ("1.0E+002.0E+00", ["1.0E+002.0E+00"]),
        ("2024-01-05 run-1", ["2024-01-05", "run-1"]),
    ],
)
def test_touching_fields(text, fields):
    assert split_numbers(text) == fields


@pytest.mark.parametrize(
    ("value", "width", "text"),
    [
        (2, 10, "       2.0"),
        (300.0, 4, "300."),
        (0.123456789, 6, ".12346"),
        (1.23456789e-5, 10, "1.23457E-5"),
        (-1e100, 7, "-10.E99"),
        (9.9999, 3, "10."),
        (0.0, 2, "0."),
    ],
)
def test_fortran_real(value, width, text):
    written = fortran_real(value, width)
    assert (len(written), float(written)) == (width, float(text))


@pytest.mark.parametrize(("value", "width"), [(1e-30, 4), (12345.0, 3), (inf, 20), (1.0, 1)])
def test_fortran_real_refuses_what_cannot_fit(value, width):
    with pytest.raises(ValueError, match=r"fit|finite"):
        fortran_real(value, width)


@seeded
@given(finite, st.integers(9, 25))
def test_fortran_real_is_at_least_as_close_as_an_e_descriptor(value, width):
    text = fortran_real(value, width)
    assert len(text) == width
    assert "." in text
    plain = float(f"{value:.{width - 8}E}")
    assert abs(parse_number(text) - value) <= abs(plain - value)


@seeded
@given(st.text() | st.text("0123456789+-.eEdD*_ nanif#"))
def test_any_text_is_a_number_or_a_value_error(text):
    assert "".join(split_numbers(text)).replace("−", "-") == "".join(text.split()).replace("−", "-")
    try:
        value = parse_number(text)
    except ValueError:
        return
    assert isnan(value) or parse_number(repr(value)) == value
