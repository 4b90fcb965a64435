from math import nan

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from openpyxl import Workbook
from studies import line_study

from calibrant.errors import InputError
from calibrant.formats.table import read_table

ROWS = [
    [],
    [None, "Rig 4"],
    [None, "Test", "x", "y"],
    [None, None, "MPa", "K"],
    [None, 1.0, 1.234, "2,5"],
    [],
    [None, 2.0, 1 / 3, None],
]


def save(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_sheet_with_the_expected_columns_is_read(tmp_path):
    path = save(tmp_path / "renamed.csv", Notes=[["Read me"]], A=ROWS)
    table = read_table(path, ["x", "y"])
    assert table.texts("test") == ["1", "2"]
    assert table.numbers("x").tolist() == [1.234, 1 / 3]
    assert_array_equal(table.numbers("y", blanks=True), [2.5, nan])
    assert table.place(1) == "sheet 'A', row 7"


def test_a_choice_of_sheets_is_left_to_the_user(tmp_path):
    path = save(tmp_path / "a.xlsx", March=ROWS, April=ROWS[:5])
    with pytest.raises(InputError, match="any of the sheets 'March', 'April'"):
        read_table(path, ["x"])
    with pytest.raises(InputError, match="Did you mean 'April'"):
        read_table(path, ["x"], "Apirl")
    assert len(read_table(path, ["x"], "april")) == 1


def test_an_error_cell_is_not_a_blank(tmp_path):
    table = read_table(save(tmp_path / "a.xlsx", A=[["x", "y"], [1, "#DIV/0!"], [2, 3]]))
    with pytest.raises(InputError, match="row 2, column 'y': '#DIV/0!'"):
        table.numbers("y", blanks=True)


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    book = Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="limit"):
        read_table(tmp_path / "a.xlsx")


def test_a_damaged_workbook_gives_a_table_or_our_own_error(tmp_path):
    path = save(tmp_path / "a.xlsx", A=ROWS)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    refused = 0
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[rng.integers(4, len(whole))] ^= 0xFF
        path.write_bytes(damaged)
        try:
            assert read_table(path, ["x"]).numbers("x").tolist() == [1.234, 1 / 3]
        except InputError:
            refused += 1
    assert refused


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("calibrant.formats.spreadsheet.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match=r"Unpacked.*limit"):
        read_table(save(tmp_path / "a.xlsx", A=ROWS), ["x"])


def _merged_workbook(file):
    book = Workbook()
    book.active.append(["Ask the laboratory"])
    sheet = book.create_sheet("Ageing")
    rows = [
        ["Campaign"],
        [],
        ["cell", "x", "y"],
        ["A", 1, 5],
        [None, 2],
        [],
        [None, 3, 6],
        ["B", 4, 7],
    ]
    for row in rows:
        sheet.append([None, *row])
    for cells in ("B1:D1", "B4:B7", "D4:D5", "F1:F30"):
        sheet.merge_cells(cells)
    book.save(file)
    return file


def test_a_merged_label_holds_in_each_row_and_a_merged_measurement_in_one(tmp_path):
    data = {"file": _merged_workbook(tmp_path / "a.xlsx"), "test": "cell", "along": "x"}
    study = line_study(data=data)
    assert study.source().table.texts("cell") == ["A", "A", "A", "B"]
    assert study.data.values.tolist() == [5, 6, 7]


def test_a_sheet_of_notes_is_no_rival(tmp_path):
    assert read_table(_merged_workbook(tmp_path / "a.xlsx")).names == ("cell", "x", "y")
