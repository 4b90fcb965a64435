"""Tables of runs made elsewhere, as a study meets them."""

import numpy as np
import pandas as pd
import pytest
from running import Heard
from studies import line, line_study

from calibrant import InputError, calibrate, load

UNIT = {"a": {"uniform": [0, 2]}, "b": {"uniform": [-1, 1]}}


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    x, a, b = (rng.permutation(np.linspace(*ends, 30)) for ends in ((0, 2), (0, 2), (-1, 1)))
    return pd.DataFrame({"x": x, "a": a, "b": b, "y": line(x, a, b)})


def study(runs, **tables):
    quick = {"parameters": UNIT, "sampler": {"ess": 100}, "emulator": {"kind": "pc", "order": 2}}
    return line_study(simulator={"runs": runs}, **(quick | tables))


def test_a_parameter_that_no_run_varies_is_to_be_fixed(runs):
    with pytest.raises(InputError, match=r"column 'b': No run varies.*b = \{ value = 1 \}"):
        calibrate(study(runs.assign(b=1.0)))


@pytest.mark.parametrize("prior", [{"uniform": [0, 4]}, {"uniform": [-1, 2]}, {"normal": [1, 2]}])
def test_a_prior_wider_than_the_runs_is_refused(runs, prior):
    with pytest.raises(InputError, match="column 'a': The runs cover 0 to 2, and the prior reach"):
        calibrate(study(runs, parameters=UNIT | {"a": prior}))


def test_a_transposed_table_is_named_and_never_turned(runs, tmp_path):
    runs.T.to_csv(tmp_path / "runs.csv")
    with pytest.raises(InputError, match=r"runs.csv.*transposed"):
        calibrate(study("runs.csv"))
    with pytest.raises(InputError, match="transposed: 4 × 30, where 30 × 4 is expected"):
        calibrate(study(runs.T))
    with pytest.raises(InputError, match=r"ndarray of shape \(4, 30\)"):
        calibrate(study(runs.to_numpy().T))


def test_too_few_usable_runs_are_counted(runs):
    with pytest.raises(InputError, match=r"Only 3 runs are usable.*27 of 30 runs failed"):
        calibrate(study(runs.assign(y=runs["y"].head(3))))


def test_a_run_that_stops_early_fails_alone(runs):
    measured = {"x": [1.0] * 3, "t": [0, 5, 10], "y": [0.5, 0.5, 0.5]}
    rows = runs.assign(x=1.0).merge(pd.DataFrame({"t": [0, 4, 10]}), how="cross").drop(index=5)
    result = calibrate(study(rows, data={"table": measured, "inputs": ["x"], "along": "t"}))
    (failure,) = result.summary["failures"]
    assert failure["parameters"] == {"a": runs["a"][1], "b": runs["b"][1]}
    assert "covers t = 0 to 4" in failure["reason"]
    assert len(result.fit.emulations[""].runs) == 29


def test_repeated_runs_and_a_constant_output_are_taken_and_mentioned(runs):
    repeated = pd.concat([runs, runs.head(1), runs.tail(1).assign(y=9.0)]).assign(z=0.0)
    outputs, heard = {"y": {"noise": 0.3}, "z": {"observed": False}}, Heard()
    result = calibrate(study(repeated, outputs=outputs, emulator="gp"), progress=heard)
    assert "disagree on y, at 1 point" in " ".join(heard.lines)
    assert "says nothing about the parameters" in " ".join(heard.lines)
    assert result.predict({"x": [1]}).loc[1, ["output", "mean", "sd"]].tolist() == ["z", 0, 0]


def test_a_category_in_another_letter_case_is_the_same(runs):
    measured = {"x": [0.5, 1.5], "fluid": ["oil", "water"], "y": [1, 0.5]}
    data = {"table": measured, "inputs": ["x", "fluid"]}
    result = calibrate(study(runs.assign(fluid=["Oil", "WATER", "oil"] * 10), data=data))
    assert {run.test.inputs["fluid"] for run, _ in result.fit.emulations[""].runs} == {
        "oil",
        "water",
    }


def test_measurements_runs_and_new_inputs_may_all_be_saved_in_the_same_odd_way(runs, tmp_path):
    def saved(frame, name):
        text = frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
        (tmp_path / name).write_text(f"A title\n\n{text}", "utf-16", newline="\r\n")
        return name

    measured = pd.DataFrame({"x": [0.25, 1.0, 1.75], "y": [0.9, 0.4, 0.1]})
    clean = calibrate(study(runs, data={"table": measured, "inputs": ["x"]}))
    data = {"file": saved(measured, "data.csv"), "inputs": ["x"]}
    calibrate(study(saved(runs, "runs.csv"), data=data)).save("out", report=False)
    pd.testing.assert_frame_equal(load("out").predict("data.csv"), clean.predict(measured))
