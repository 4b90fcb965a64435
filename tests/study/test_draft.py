import tomllib
from pathlib import Path

import pytest
from openpyxl import Workbook
from studies import command

from calibrant import InputError, Study
from calibrant.study.draft import draft_study

DATA = """Cooling tests

Test;Start;time;operator;T;T_sd
1;200;10;A;150,5;1
1;200;20;A;120;1
2;90;10;B;70;2
"""
MODEL = """open('ran', 'w').close()
def cool(start, time, rate=0.02, *, offset=-4, area, method="euler"):
    return {"T": start, "flux": rate}
"""


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "data.csv").write_text(DATA)
    (tmp_path / "model.py").write_text(MODEL)


def test_a_signature_tells_inputs_from_parameters(tmp_path):
    assert command("init", "data.csv", "--function", "model.py:cool").returncode == 0
    study = Study.from_file("study.toml")
    data = study.settings.data
    assert (data.inputs, data.along, data.test) == (("start",), "time", "Test")
    assert study.parameters.named(study.parameters.nominal) == {
        "rate": 0.02,
        "offset": -4,
        "area": 0.5,
    }
    assert study.data.series["T"].noise.tolist() == [1, 1, 2]
    assert not (tmp_path / "ran").exists()


def test_the_data_alone_give_a_study_that_reads(tmp_path):
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies/a.toml").write_text(draft_study(Path("data.csv"), None, Path("studies")))
    assert Study.from_file("studies/a.toml").settings.data.inputs == ("Start", "operator")


def test_odd_names_stay_text(tmp_path):
    (tmp_path / "odd.csv").write_text('"a ""b"" \\c",y = 1 # [x]\n1,2\n3,4\n')
    drafted = tomllib.loads(draft_study(Path("odd.csv"), None, Path()))
    assert drafted["data"]["inputs"] == ['a "b" \\c']
    assert list(drafted["outputs"]) == ["y = 1 # [x]"]


def test_an_existing_study_is_not_overwritten(tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    assert command("init", "data.csv").returncode == 2
    assert (tmp_path / "study.toml").read_text() == "mine"


def test_a_misspelt_function_is_suggested():
    with pytest.raises(InputError, match="Did you mean 'cool'"):
        draft_study(Path("data.csv"), "model.py:col", Path())


def test_subjects_slips_and_remarks(tmp_path):
    rows = ["patient,dose,time,level,remark", "P,1,1,3,", "P,1,2,BLQ,late", "Q,2,1,6,", "Q,2,2,4,"]
    (tmp_path / "pk.csv").write_text("\n".join(rows))
    draft = tomllib.loads(draft_study(Path("pk.csv"), None, Path()))
    assert draft["data"] == {
        "file": "pk.csv",
        "inputs": ["dose"],
        "test": "patient",
        "along": "time",
    }
    assert list(draft["outputs"]) == ["level"]


def test_a_sheet_can_be_named(tmp_path):
    book = Workbook()
    for name in ("first", "second"):
        sheet = book.create_sheet(name)
        sheet.append(["x", name])
        sheet.append([1, 2])
    book.save("two.xlsx")
    assert command("init", "two.xlsx", "--sheet", "second").returncode == 0
    assert list(Study.from_file("study.toml").data.series) == ["second"]
