import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from decay_study import decay, findings, starts, worst_gap, written
from running import Heard
from typer.testing import CliRunner

from calibrant import calibrate
from calibrant.cli import app
from calibrant.errors import InputError, SimulatorError
from calibrant.workflow import cost, listing

LHS = {"design": "lhs", "runs": 20}


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"validation": {"holdout": [2, 5]}},
        {"model_error": "modular"},
        {"model_error": "modular", "validation": {"holdout": [3]}},
    ],
)
def test_check_foretells_the_runs_and_wastes_none(tmp_path, tables):
    study = written(tmp_path, x=np.linspace(0.2, 2, 9), emulator=LHS, **tables)
    before = cost.check(study)[""]
    first = starts(tmp_path)
    calibrate(study)
    made = first + starts(tmp_path)
    assert (before.stored, len(first)) == (1, 1)
    assert before.total == len(made) == len(set(made))
    assert cost.check(study)[""].stored == before.total
    assert not starts(tmp_path)


def test_check_bounds_an_adaptive_study_and_leaves_its_result_alone(tmp_path):
    tables = {"emulator": {"runs": 60}, "validation": {"holdout": [2]}}
    study = written(tmp_path / "checked", **tables)
    before, result, after = cost.check(study)[""], calibrate(study), cost.check(study)[""]
    assert before.at_most
    assert before.total > len(starts(tmp_path / "checked")) == after.total == after.stored
    assert (
        result.summary["parameters"]
        == (calibrate(written(tmp_path / "plain", **tables)).summary["parameters"])
    )


def test_check_prints_the_priors_and_the_time(tmp_path):
    written(tmp_path, "time.sleep(0.3)", '[emulator]\ndesign = "lhs"\nruns = 996\n')
    done = CliRunner().invoke(app, ["check", str(tmp_path / "study.toml")])
    assert done.exit_code == 0
    assert "Prior of a: 95% between 0.1 and 3.9." in done.stderr
    assert "Runs in all: 1,000 (996 to train the emulator, 4 at the nominal" in done.stderr
    assert "the other 999 will take about" in done.stderr


def test_check_shows_a_failing_nominal_run(tmp_path):
    with pytest.raises(SimulatorError, match=r"(?s)a = 1, b = 1.*no licence"):
        cost.check(written(tmp_path, "raise OSError('no licence')", emulator=LHS))


@pytest.mark.parametrize("workflow", [cost.check, calibrate])
def test_a_simulators_own_check_comes_before_any_run(tmp_path, workflow):
    class Picky:
        def check(self, tests, names):
            raise InputError(f"{len(tests)} tests, {names}")

    study = written(tmp_path)
    study.sources = (replace(study.sources[0], simulator=Picky()),)
    with pytest.raises(InputError, match=r"simulator: 4 tests, \('a', 'b'\)"):
        workflow(study)


def test_a_filled_design_is_a_table_of_runs_and_leads_to_the_next_wave(tmp_path):
    study = written(tmp_path, tail="[emulator]\nruns = 12\n")
    direct = calibrate(study.changed(simulator=decay, emulator="none"))
    study.file.write_text(
        study.file.read_text().replace('function = "model.py:model"', 'runs = "r.csv"')
    )
    (tmp_path / "r.csv").touch()  # as the shell does for `calibrant design > r.csv`
    table = pd.DataFrame()
    for options, count in (([], 12), ([], 8), (["-n", "10"], 10), (["-n", "12"], 12)):
        done = CliRunner().invoke(app, ["design", str(study.file), *options])
        wave = pd.read_csv(io.StringIO(done.stdout))
        assert list(wave) == ["test", "x", "a", "b", "y"]
        assert wave.y.isna().sum() == len(wave) == count
        table = pd.concat([table, wave.assign(y=decay(wave.x, wave.a, wave.b))])
        table.to_csv(tmp_path / "r.csv", index=False)
        if len(table) == 12:
            early = calibrate(type(study).from_file(study.file))
    late = calibrate(type(study).from_file(study.file))
    assert "calibrant design" in "".join(findings(early, "emulator_dominates").values())
    assert not findings(late, "emulator_dominates")
    assert worst_gap(late, direct) < 0.35
    assert not starts(tmp_path)
    assert not (tmp_path / "calibrant-runs").exists()


def test_design_gives_a_row_for_each_point_along_a_test(tmp_path):
    study = written(tmp_path, data={"file": "data.csv", "along": "x"})
    table = pd.DataFrame(listing.design(study, 30))
    assert len(table) == 30 * 4
    table["y"] = decay(table.x, table.a, table.b)
    result = calibrate(study.changed(simulator={"runs": table}))
    assert result.summary["simulator_runs"]["reused"] == 30
    assert result.summary["emulator"]["y"]["q2"] > 0.99


def test_design_of_an_unfilled_table_says_so(tmp_path):
    study = written(tmp_path)
    blank = study.changed(simulator={"runs": pd.DataFrame(listing.design(study, 12))})
    with pytest.raises(InputError, match="Fill in"):
        listing.design(blank, progress=Heard())


@pytest.mark.parametrize("count", [-1, 0, 3, 10**9])
def test_design_refuses_a_useless_count(tmp_path, count):
    with pytest.raises(InputError, match="Ask for"):
        listing.design(written(tmp_path), count)
