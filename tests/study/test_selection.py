"""`data.where`, `data.rename` and a holdout by value."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import line_data, line_study

import calibrant
from calibrant import InputError
from calibrant.report.study_text import study_text

SHEET = """Site;x;y;Batch
;m;kg;
North;0,0;1,250;1
North;0,5;0,750;1,0
south;1,0;0,500;2
South;1,5;0,250;3
East;later;BLQ;spare
"""


def from_sheet(text=SHEET, **keys):
    Path("data.csv").write_text(text)
    return line_study(data={"file": "data.csv", "inputs": ["x"], **keys})


def with_sites():
    return pd.DataFrame(line_data()).assign(site=list("ABC") * 4)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"site": "North"}, [1.25, 0.75]),
        ({"Site": ["SOUTH", "North"]}, [1.25, 0.75, 0.5, 0.25]),
        ({"Batch": 1}, [1.25, 0.75]),
        ({"Batch": "1"}, [1.25]),
        ({"Batch": np.array([2, 3])}, [0.5, 0.25]),
        ({"x": {"min": 0.5, "max": 1}, "Site": ["North", "South"]}, [0.75, 0.5]),
    ],
)
def test_only_the_chosen_rows_are_read(where, expected):
    assert from_sheet(where=where).data.values.tolist() == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"Site": ["North", "Suoth"]}, r"data.where.Site: No row has 'Suoth'. Did you mean"),
        ({"Sight": "North"}, "no column 'Sight'"),
        ({"Site": "North", "Batch": 3}, "data.where: No row meets all"),
        ({"Site": "East"}, "line 7, column 'y': 'BLQ' .* leave the cell empty"),
        ({"Site": []}, "data.where.Site: Give a value"),
        ({"x": {"min": 2, "max": 1}}, "data.where.x: Give min, max or both"),
        ({"x": {"mni": 2}}, "data.where.x.mni: Unknown key. Did you mean 'min'"),
    ],
)
def test_a_slip_is_named(where, message):
    with pytest.raises(InputError, match=message):
        from_sheet(where=where)


def test_rows_left_out_still_show_the_decimal_mark():
    text = "Site;x;y\nA;1;1,250\nA;2;2,500\nB;3;0.5\n"
    with pytest.raises(InputError, match="could mean 1250"):
        from_sheet(text, where={"Site": "A"})


def test_selections_agree_with_pandas():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(line_data(200)).assign(lot=rng.integers(0, 5, 200))
    for _ in range(20):
        lots, low = rng.choice(5, 2, replace=False), rng.uniform(0, 1.5)
        data = {"table": frame, "inputs": ["x"], "where": {"lot": lots, "x": {"min": low}}}
        expected = frame.y[frame.lot.isin(lots) & (frame.x >= low)]
        assert line_study(data=data).data.values.tolist() == expected.tolist()


def test_headings_take_the_simulators_names():
    text = "Rig 4\nDepth (m),Load [kN],y\n1,2,9\n3,4,9\n"
    rename = {"depth (m)": "x", "Load [kN]": "y", "y": "spare"}
    study = from_sheet(text, rename=rename, where={"x": {"min": 2}})
    assert study.data.values.tolist() == [4]
    with pytest.raises(InputError, match="2 columns are named 'y'"):
        from_sheet(text, rename={"Depth (m)": "x", "Load [kN]": "y"})


def test_a_holdout_by_value_is_the_one_by_labels_and_is_saved():
    data = {"table": with_sites(), "inputs": ["x"], "where": {"x": {"max": 1.9}}}
    study = line_study(data=data, validation={"holdout": {"site": "B"}}, sampler={"ess": 100})
    result = calibrant.calibrate(study)
    assert result.summary["tests"]["holdout"] == [2, 5, 8, 11]
    result.save("results", report=False)
    again = calibrant.load("results").study
    assert again.holdout.tolist() == study.holdout.tolist()
    assert again.data.values.tolist() == with_sites().y[:11].tolist()
    written = tomllib.loads(study_text(study))
    assert written["data"]["where"] == {"x": {"max": 1.9}}
    assert written["validation"]["holdout"] == {"site": ["B"]}


def test_a_holdout_skips_tests_without_measurements_and_data_sets_without_the_column():
    gappy = with_sites().assign(y=lambda frame: frame.y.mask(frame.index < 2))
    own = {"outputs": {"y": {"noise": 1}}, "simulator": lambda x, a, b: a}
    datasets = {
        "plain": {"data": {"table": line_data(), "inputs": ["x"]}, **own},
        "sited": {"data": {"table": gappy, "inputs": ["x"]}, **own},
    }
    tables = {"data": None, "outputs": None, "simulator": None, "datasets": datasets}
    study = line_study(**tables, validation={"holdout": {"site": "B", "x": {"max": 1.5}}})
    assert [study.data.labels[each] for each in study.holdout] == ["sited.5", "sited.8"]


@pytest.mark.parametrize(
    ("holdout", "message"),
    [
        ({"site": "B"}, "row 1: .* other rows of test 1.*`data.test`"),
        ({"site": "D"}, "validation.holdout.site: No row has 'D'"),
        ({"place": "A"}, "no column 'place'"),
        ({"x": {"min": "a"}}, "validation.holdout.x.min"),
        ({}, "a column's value"),
    ],
)
def test_a_holdout_that_cannot_be_met(holdout, message):
    with pytest.raises(InputError, match=message):
        line_study(with_sites().assign(x=[0, 0, *range(1, 11)]), validation={"holdout": holdout})


def test_a_comparison_keeps_a_holdout_by_value():
    study = line_study(
        with_sites().assign(lab=list("PQ") * 6),
        model_error={"kind": "hierarchical", "parameters": ["a"], "group": "lab"},
        validation={"holdout": {"site": "B"}},
        sampler={"ess": 100},
    )
    results = calibrant.compare(study, kinds=["none", "hierarchical"]).results
    assert [each.summary["tests"]["holdout"] for each in results.values()] == [[2, 5, 8, 11]] * 2
