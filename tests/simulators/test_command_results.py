import numpy as np
import pytest

from calibrant.data.conditions import Test
from calibrant.simulators.command_results import Reader
from calibrant.simulators.command_settings import Command, Extract

POINT = Test(1, {})
SERIES = Test(1, {}, {"t": np.array([1.0, 10.0])})


def read(folder, text, test=POINT, outputs=("y", "z"), **keys):
    (folder / "out").write_text(text)
    keys = keys if "extract" in keys else {"results": "out"} | keys
    return Reader(Command(command=["solver"], **keys), outputs).read(folder, test)


@pytest.mark.parametrize(
    "text",
    [
        "y,z\n1500,-1e-100\n",
        "z;y\r\n-1e-100;1500",
        "Solver 2.1\n\n   Y    Z\n 1.500D+03-1.000-100\n",
        "# y z\n1500 -1e-100\n",
        '{"y": 1500, "z": "-1.0D-100", "note": "fine"}',
        '[{"y": 1500, "z": -1e-100}]',
        "y = 3\ny max = 4\ny = 1.5d3 Pa\nz: -1.000-100\n",
        "y 1500\nyy 2\nz\t-1e-100",
        "name,value\ny,1500\nz,-1e-100\n",
        "1500 y\n-1e-100 z\n",
        "&OUT\n Y=  1500.0    ,\n Z= -1.0E-100,\n /\n",
    ],
)
def test_every_layout_gives_the_same_values(tmp_path, text):
    values = read(tmp_path, text).values
    assert {name: each.tolist() for name, each in values.items()} == {"y": [1500], "z": [-1e-100]}


@pytest.mark.parametrize(
    "text",
    [
        "t,y\n0,1\n6,2\n12,3\n",
        "t,y\n0,1\n6,2\n12,3",
        '{"t": [0, 6, 12], "y": [1, 2, 3]}',
        "t = 0 6 12\ny = [1, 2, 3]\n",
        "t = 0\ny = 1\nt = 6\ny = 2\nt = 12\ny = 3\n",
    ],
)
def test_a_series_keeps_its_own_grid(tmp_path, text):
    outcome = read(tmp_path, text, SERIES, ["y"])
    assert (outcome.along.tolist(), outcome.values["y"].tolist()) == ([0, 6, 12], [1, 2, 3])


def test_outputs_of_unlike_lengths_need_no_last_newline(tmp_path):
    text = f"a = {1 / 3}\nb = {1 / 7}\ny = 2.0"
    assert read(tmp_path, text, outputs=["y"]).values["y"] == 2


def test_two_unnamed_columns_are_not_taken_for_one_series(tmp_path):
    test = Test(1, {}, {"t": np.arange(4.0)})
    assert "cannot be read" in read(tmp_path, "0 5\n3 6\n", test, ["y"]).reason


def test_a_lone_output_needs_no_name(tmp_path):
    assert read(tmp_path, "0.25", outputs=["y"]).values["y"] == 0.25


@pytest.mark.parametrize(
    ("text", "test", "reason"),
    [
        ("", POINT, "empty"),
        ("y = NaN\n", POINT, "not finite"),
        ("y = 1\ny = ******\n", POINT, "overflowed"),
        ("y = 1\ny = diverged\n", POINT, "not a number"),
        ("y = 1\ny =\n", POINT, "empty"),
        ("y = 0,5\n", POINT, "length 2"),
        ("x y\n1 ******\n", POINT, "******"),
        ('{"y": null}', POINT, "not a real number"),
        ('{"y": 1', POINT, "cannot be used"),
        ("\x00\x01\x7f garbage\n", POINT, "cannot be read"),
        ("time,y\n0,1\n4,2\n", SERIES, "no column 't'"),
        ("t,y\n0,1\n4,2\n", SERIES, "covers t = 0 to 4"),
        ("t,y\n0,1\n4,2\n10,", SERIES, "empty"),
        ("t y\n0 1.25E-03\n5 2.50E-03\n10 3.75", SERIES, "cut short"),
        (f"t,y\n0,{1 / 3}\n5,{1 / 7}\n10,0.27", SERIES, "cut short"),
    ],
)
def test_bad_output_is_a_failure_with_its_reason(tmp_path, text, test, reason):
    assert reason in read(tmp_path, text, test, ["y"]).reason


def test_a_missing_line_end_betrays_a_cut_once_another_run_had_one(tmp_path):
    reader = Reader(Command(command=["solver"], results="out"), ["y"])
    assert "wrote no out" in reader.read(tmp_path, POINT).reason
    (tmp_path / "out").write_text("y = 1.25\n")
    assert reader.read(tmp_path, POINT).values["y"] == 1.25
    (tmp_path / "out").write_text("y = 1.2")
    assert "cut short" in reader.read(tmp_path, POINT).reason


def test_the_end_of_run_text_is_required(tmp_path):
    end = Extract(pattern="^Transient terminated by", file="out")
    assert "end-of-run" in read(tmp_path, "y 1\nz 2\n", finished=end).reason
    assert read(tmp_path, "y 1\nz 2\nTransient terminated by trip\n", finished=end).values["z"] == 2


def test_patterns_take_the_last_match_or_a_series(tmp_path):
    log = "TIME 0. VOID = 1.0D-01\nTIME 10. VOID = .5\n"
    y, t = (
        Extract(pattern=r"VOID =\s*(\S+)", file="out"),
        Extract(pattern=r"TIME (\S+)", file="out"),
    )
    assert read(tmp_path, log, POINT, ["y"], extract={"y": y}).values["y"] == 0.5
    series = read(tmp_path, log, SERIES, ["y"], extract={"y": y, "t": t})
    assert (series.along.tolist(), series.values["y"].tolist()) == ([0, 10], [0.1, 0.5])
    assert "Nothing in out" in read(tmp_path, "crash\n", POINT, ["y"], extract={"y": y}).reason


def test_text_may_follow_a_table_once_a_good_end_is_known(tmp_path):
    text = "Solver 2\n t  y\n 0  1\n12  3\n\nCPU time 3 s\nNORMAL END\n"
    assert "`finished`" in read(tmp_path, text, SERIES, ["y"]).reason
    finished = {"file": "out", "pattern": "NORMAL END"}
    assert read(tmp_path, text, SERIES, ["y"], finished=finished).values["y"].tolist() == [1, 3]
    cut = read(tmp_path, text.replace("12  3", "12"), SERIES, ["y"], finished=finished)
    assert "line 4" in cut.reason
    assert "Choose from: t, y" in read(tmp_path, text, SERIES, ["w"], finished=finished).reason
