import random
import re
from contextlib import suppress
from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from calibrant.errors import InputError
from calibrant.formats.limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS
from calibrant.formats.matrix import read_square
from calibrant.formats.table import Table, read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "data.csv"

    def read(content, *expected, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expected, **options)

    return read


SAME_TABLE = {
    "commas": "x,y\n1.5,-2\n0.25,1000\n",
    "semicolons": "x;y\n1,5;-2\n0,25;1000\n",
    "semicolons and points": "x;y\n1.5;-2\n0.25;1000\n",
    "tabs and decimal commas": "x\ty\n1,5\t-2\n0,25\t1000",
    "spaces": "  x    y\n 1.5   -2\n .25  1000 # checked\n",
    "spaces and decimal commas": "x y\n1,5 -2\n0,25 1000\n",
    "tabs for alignment": "x\t\ty\n1.5\t-2\n0.25\t1000\n",
    "quoted decimal commas": '"x","y"\n"1,5","-2"\n"0,25","1000"\n',
    "commas and tabs": "x,\ty\n1.5,\t-2\n0.25,\t1000\n",
    "markdown": "```\n| x | y |\n|---|--:|\n| 1.5 | -2 |\n| 0.25 | 1000 |\n```\n",
    "utf-16": "x\ty\r\n1.5\t-2\r\n0.25\t1000\r\n".encode("utf-16"),
    "byte-order mark": "\ufeffx,y\r1.5,-2\r0.25,1000\r",
    "title": "Rig 4: y against x\n\nx,y\n1.5,-2\n0.25,1000\n",
    "padded title": "Rig 4,\n,\nx,y\n1.5,-2\n0.25,1000\n,\n",
    "title as wide as the table": "Void data\nx y\n1.5 -2\n0.25 1000\n",
    "export details": "sep=;\nOperator;Kim\nRate;50\nx;y\n1,5;-2\n0,25;1000\n",
    "units": "x,y\nMPa,kg/s\n1.5,-2\n0.25,1000\n",
    "units in brackets": "x y\n[furlong] [1]\n1.5 -2\n0.25 1000\n",
    "units of a pure number": "x;y\n1;°C\n1,5;-2\n0,25;1000\n".encode("cp1252"),
    "empty rows": "\n\nx,y\n\n1.5,-2\n  \n0.25,1000\n\n",
    "case and spaces": " X , Y\xa0\n 1.5 , −2 \n 0.25 , 1000\n",
    "trailing separators": "x,y,\n1.5,-2,\n0.25,1000\n",
    "index column": ",x,y\n0,1.5,-2\n1,0.25,1000\n",
    "fortran": "x y\n1.500D+00-2.000D+00\n2.500D-01 1.000D+03\n",
    "comments": '# a, "b\nx,y\n1.5,-2\n#9,9\n# more\n0.25,1000\n',
    "many comments": "# note\n" * 300 + "x,y\n1.5,-2\n0.25,1000\n",
    "numpy header": "# made by hand\n# x y\n1.5 -2\n0.25 1000\n",
    "numpy header with commas": "# x,y\n1.5,-2\n0.25,1000\n",
    "dakota": "%eval_id interface x y\n1 NO_ID 1.5 -2\n2 NO_ID 0.25 1000\n",
    "dakota without ids": "%     x   y\n1.5 -2\n0.25 1000\n",
    "joined files": "x,y\n1.5,-2\n\ufeffx,y\n0.25,1000\n",
    "thousands": 'x,y\n1.5,-2\n0.25,"1,000.0"\n',
    "german thousands": "x;y\n1,5;-2\n0,25;1.000,0\n",
    "notes": 'x,y,note\n1.5,-2,"a; b,\nc"\n0.25,1000,2" pipe\n',
}


@pytest.mark.parametrize("expected", [(), ("x", "y"), ("x", "y", "absent")])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(read, form, expected):
    table = read(SAME_TABLE[form], *expected)
    assert table.numbers("x").tolist() == [1.5, 0.25]
    assert table.column("y").tolist() == [-2, 1000]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n1,2\n3\n", "line 3: The table has 2 columns, but this row has 1"),
        ("x,y\n1,5,2,5\n", "line 2: The table has 2 columns, but this row has 4"),
        ("x,y,\n1,2,\n1,5,2\n", "line 3: The table has 2 columns"),
        ("x,y,x\n1,2,3\n", "2 columns are named 'x'"),
        ("x,1,2,3\ny,4,5,6\n", "transposed"),
        ("name,a,b\nx,1,2\ny,4,5\n", "transposed"),
        ("1,2\nx,y\n3,4\n", "line 1: There are numbers above the header"),
        ('x,y\n1,"1,234"\n', "line 2, column 'y': '1,234' could mean 1234 or 1.234"),
        ("x\ty\n0.5\t1,234\n", "could mean"),
        ("x;y\n0,5;1.234\n", "could mean"),
        ("x;y\n1;1.234\n", "could mean"),
        ("x;y\n1;0,5\n2;1.234\n", "line 3, column 'y': '1.234' could mean"),
        ("x,y\n1,1.234.567\n2,3\n", "not a number"),
        ("x,y\n1,2\n2,1.2.3\n3,4\n", "line 3, column 'y': '1.2.3' is not a number"),
        ("x,y\n1,2\n2,12 kg\n", "'12 kg' is not a number"),
        ("x,y\n1,11kg\n2,12kg\n", "'11kg' is not a number"),
        ("x,y\n1,(1.5)\n2,2.5-\n", "'(1.5)' is not a number"),
        ('x,y,note\n1,2,a\n3,4,"\n5,6,"\n', "line 3: A quote is never closed"),
        pytest.param("x,y\n" + "1" * 10**6 + ",2", "line 2: The line is longer", id="long"),
        ("x,y\n5%,6%\n1,2\n3,4\n", "'5%' is not a number"),
        ("x,y\n1,1_0\n2,3\n", "not a number"),
        ("x,y\nfailed,failed\n1,2\n3,4\n", "line 2"),
        ("x,y\n1,-\n2,3\n", "line 2, column 'y'"),
        ("x,y\n#N/A,1\n2,3\n", "line 2, column 'x'"),
        ("x y\n***** *****\n1 2\n", "overflowed"),
        ("x,y\n1,1e999\n", "not a finite"),
        ("x,y\n1,\n", "line 2, column 'y': The cell is empty"),
        ("x,yy\n1,2\n", "There is no column 'y'. Did you mean 'yy'?"),
        ('x,y,note\n1,2,"open\n3,4,b\n', "line 2: A quote is never closed"),
        ("id,x,y\nA,1,2\nB,3,4\nTotal,4,6\n", "line 4: The row 'Total' seems to sum up"),
        ("id,x,y\nA,1,2\n#2,3,4\n", "could be a label or the start of a comment"),
        ("x,y\n1,2\n".encode("utf-16-le"), "byte-order mark"),
        (b"PK\x03\x04 broken", "not a spreadsheet"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    def use():
        table = read(content, "x", "y")
        return table.column("x"), table.column("y")

    with pytest.raises(InputError, match=re.escape(message)) as caught:
        use()
    assert "data.csv" in str(caught.value)
    assert caught.value.remedy


@pytest.mark.parametrize(
    "content",
    ["x;y\n1;1,234\n", "x;y\n0.5;1.234\n", "x\ty\n0,5\t1,234\n", "x,y\n1,1.234\n", "y\n1.234\n"],
)
def test_the_table_settles_a_doubtful_mark(read, content):
    assert read(content).numbers("y").tolist() == [1.234]


def test_a_single_column(read):
    assert read("flow rate\n1,5\n2\n").numbers("flow rate").tolist() == [1.5, 2]


def test_gaps_and_failed_runs(read):
    table = read("a,b\n1,inf\n,*****\nNA,#DIV/0!\nnan,2\n")
    assert_array_equal(table.numbers("a", blanks=True), [1, nan, nan, nan])
    assert_array_equal(table.numbers("b", finite=False), [nan, nan, nan, 2])
    with pytest.raises(InputError, match="overflowed"):
        table.numbers("b", blanks=True)


@pytest.mark.parametrize(
    "labels",
    [["304L", "316L"], ["m", "s"], ["none", "none"], ["#1", "#2"], ["NA", "EU"], ["2B", "2C"]],
)
def test_categories(read, labels):
    table = read("kind,y\n" + "".join(f"{label},1\n" for label in labels))
    assert table.column("kind").tolist() == table.texts("kind") == labels


def test_names_match_exactly_before_loosely(read):
    table = read("T,t,Flow  Rate\n1,2,3\n")
    assert [table.numbers(name)[0] for name in ("T", "t", "flow rate")] == [1, 2, 3]
    assert not read("t,y\n1,2\n", "T", "t").has("T")
    with pytest.raises(InputError, match="could be 'Ab' or 'aB'"):
        read("Ab,aB\n1,2\n").numbers("ab")


def test_places_are_lines_of_the_file(read):
    table = read('Title\n\nx,note\nm,\n1,"two\nlines"\n\n2,b\n', "x")
    assert [table.place(row) for row in range(len(table))] == ["line 5", "line 8"]


@pytest.mark.parametrize(
    "content",
    [
        "1 2 3\n4 5 6\n",
        "1,2,3\n4,5,6\n",
        "%whatever it says\n1 2 3\n4 5 6\n",
        "a | b c\n1\t2 3\n4\t5 6\n",
        "1 2\n3\n4 5\n6\n",
    ],
)
def test_named_columns(read, content):
    table = read(content, columns=["a", "b", "c"])
    assert [table.numbers(name).tolist() for name in table.names] == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize(
    "content", ["1 2 3 4 5 6\n", "1 2\n3 4\n5 6\n", "1 2 3\n4 5\n6\n", "c b a\n1 2 3\n"]
)
def test_named_columns_are_never_shifted(read, content):
    with pytest.raises(InputError, match=r"3 columns|another order"):
        read(content, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("rows", "columns", "limit"),
    [(MAX_ROWS + 1000, 1, "rows"), (1, MAX_COLUMNS + 1, "columns"), (MAX_CELLS // 15, 20, "cells")],
)
def test_limits(read, rows, columns, limit):
    header = ",".join(f"c{j}" for j in range(columns))
    with pytest.raises(InputError, match=f"limit of [0-9,]+ {limit}"):
        read(header + f"\n{','.join('1' * columns)}" * rows)


def test_from_a_data_frame():
    import pandas as pd

    x = np.random.default_rng(0).normal(size=3)
    frame = pd.DataFrame(
        {
            "x": x,
            "test": [1.0, 2.0, 3.0],
            "kind": pd.Categorical(["a", "b", "a"]),
            "gaps": pd.array([1, None, 3], dtype="Int64"),
            "mixed": [1.234, "2", pd.NA],
            "note": ["a", None, "b"],
        },
        index=[7, 8, 9],
    )
    table = Table.from_columns(frame, "frame")
    frame.loc[7, "x"] = 0
    table.numbers("x")[:] = 0
    assert_array_equal(table.numbers("X"), x)
    assert table.texts("test") == ["1", "2", "3"]
    assert table.column("kind").tolist() == ["a", "b", "a"]
    assert_array_equal(table.numbers("gaps", blanks=True), [1, nan, 3])
    assert_array_equal(table.numbers("mixed", blanks=True), [1.234, 2, nan])
    with pytest.raises(InputError, match="frame, row 2, column 'note': The cell is empty"):
        table.texts("note")


def test_from_a_mapping():
    masked = np.ma.masked_array([1.0, 2.0], [False, True])
    table = Table.from_columns({"x": [0.1 + 0.2, 1e-300], "y": masked}, "dict")
    assert table.numbers("x").tolist() == [0.1 + 0.2, 1e-300]
    assert_array_equal(table.numbers("y", blanks=True), [1, nan])


@pytest.mark.parametrize(
    "columns", [[1, 2], np.ones((2, 2)), {"x": 1}, {"x": np.ones((2, 2))}, {"x": [1], "y": [1, 2]}]
)
def test_from_something_else(columns):
    with pytest.raises(InputError):
        Table.from_columns(columns, "argument")


PIECES = [*"xy,;\t \n\n\"#%|*-.10é'", "1,234", "1.5", "x,y\n", "nan", "kg", "Total", "\r", "\x0c"]


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(
    st.binary() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join),
    st.sampled_from([(), ("x", "y")]),
    st.sampled_from([None, None, ["x", "y"]]),
)
def test_any_bytes_give_a_table_or_our_own_error(read, content, expected, columns):
    try:
        table = read(content, *expected, columns=columns)
        lengths = {len(table.column(name)) for name in table.names}
    except InputError:
        return
    assert lengths == {len(table)}


def test_any_numbers_in_any_dialect_come_back_or_are_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        separator, form = rng.choice(",;\t| "), rng.choice(["{:.3f}", "{:.0f}", "{:g}", "{:.4E}"])
        mark, quote = rng.choice(".,"), rng.choice(["", '"'])
        quote = '"' if mark == separator else quote
        rows = [
            [form.format(rng.gauss(0, 10 ** rng.randint(-2, 4))) for _ in "xy"]
            for _ in range(rng.randint(1, 4))
        ]
        lines = [rng.choice([["x", "y"], ["X", "Y"]]), *rows]
        lines = [separator.join(quote + x.replace(".", mark) + quote for x in row) for row in lines]
        text = rng.choice(["", "Run 7\n", "# 1, 2\n"]) + rng.choice(["\n", "\r\n\r\n"]).join(lines)
        try:
            table = read(text, "x", "y")
            found = [table.numbers(name).tolist() for name in "xy"]
        except InputError as error:
            assert "could mean" in error.problem, text  # noqa: PT017
            refused += 1
            continue
        assert found == [list(map(float, column)) for column in zip(*rows, strict=True)], text
    assert refused < 30


def test_any_text_gives_a_square_matrix_or_our_own_error(tmp_path):
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices([*PIECES, *"1,\n" * 8], k=rng.randint(0, 12)))
        (tmp_path / "matrix.csv").write_text(text, "utf-8")
        with suppress(InputError):
            matrix, _ = read_square(tmp_path / "matrix.csv")
            assert matrix.shape == (len(matrix), len(matrix))
