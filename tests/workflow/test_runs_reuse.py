import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from decay_study import starts, written
from running import Heard, wait_until

from calibrant import calibrate, load
from calibrant.errors import InputError
from calibrant.execution import Execution, Runner
from calibrant.workflow import cost
from calibrant.workflow.screening import screen

LHS = {"design": "lhs", "runs": 24}


def test_a_rerun_makes_no_run_and_gives_the_same_posterior(tmp_path):
    study = written(tmp_path, emulator={"runs": 32})
    first = calibrate(study)
    made = starts(tmp_path)
    again = calibrate(study)
    assert not starts(tmp_path)
    assert len(set(made)) == len(made) == first.summary["simulator_runs"]["new"] <= 32
    assert again.summary["simulator_runs"] == {"new": 0, "reused": len(made), "failed": 0}
    assert again.summary | {"simulator_runs": 0} == first.summary | {"simulator_runs": 0}


@pytest.mark.parametrize("design", ["lhs", "adaptive"])
def test_another_noise_or_treatment_needs_no_new_run(tmp_path, design):
    study = written(tmp_path, emulator={"design": design, "runs": 24})
    calibrate(study)
    starts(tmp_path)
    cheap = study.changed(outputs={"y": {"noise": 0.05}})
    assert cost.check(study.changed(model_error="koh"))[""].stored >= 24
    assert calibrate(cheap).summary["simulator_runs"]["new"] == 0
    assert not starts(tmp_path)


def test_stored_runs_serve_new_priors_only_where_they_lie(tmp_path):
    study = written(tmp_path, emulator=LHS)
    calibrate(study)
    old = np.array(starts(tmp_path))[:, 1]
    b = {"uniform": [0, 3], "nominal": 1}

    narrow = calibrate(study.changed(parameters={"a": {"uniform": [0.9, 3], "nominal": 1}, "b": b}))
    used = np.array([run.parameters["a"] for run, _ in narrow.fit.emulations[""].runs])
    inside = old[(old >= 0.9) & (old <= 3) & (old != 1)]
    assert len(used) == 24
    assert np.isin(inside, used).all()
    assert len(starts(tmp_path)) == 24 - len(inside)

    calibrate(study.changed(parameters={"a": {"uniform": [0, 12], "nominal": 1}, "b": b}))
    new = np.array(starts(tmp_path))[:, 1]
    assert new.min() > 4
    assert 13 <= len(new) <= 16  # two thirds of the range is new


def test_a_screenings_runs_are_reused_but_leave_room_for_adaptive_ones(tmp_path):
    study = written(tmp_path, emulator={"runs": 48})
    screen(study, method="morris", runs=80)
    screened = starts(tmp_path)
    runs = calibrate(study).summary["simulator_runs"]
    new = np.array(starts(tmp_path))
    assert len(screened) > 48 >= runs["new"] + runs["reused"]
    assert runs["reused"] >= 20
    assert np.median(abs(new[-8:, 1] - 2.5)) < 0.3


def test_a_changed_simulator_reuses_nothing(tmp_path):
    calibrate(written(tmp_path, emulator=LHS))
    runs = calibrate(written(tmp_path, "x = x * 1.0", emulator=LHS)).summary["simulator_runs"]
    assert runs == {"new": 28, "reused": 0, "failed": 0}


def test_killed_at_any_stage_it_repeats_nothing_and_ends_the_same(tmp_path):
    settings = {"extra": "time.sleep(0.02)", "tail": "[validation]\nholdout = [2]\n"}
    whole = calibrate(written(tmp_path / "whole", **settings))
    study = written(folder := tmp_path / "killed", **settings)
    command = [sys.executable, "-m", "calibrant", "run", str(study.file)]
    finished = set()
    for runs in (2, 9, 8):  # while timing, in the first wave, and in an adaptive one
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            log = folder / "starts"
            wait_until(lambda: log.exists() and log.read_text().count("\n") >= runs, 90)  # noqa: B023
            process.kill()
        assert finished.isdisjoint(starts(folder))
        source = study.sources[0]
        with closing(Runner(source.simulator, Execution(), folder / "calibrant-runs")) as runner:
            stored = runner.previous(source.dataset.conditions.tests)
        finished = {(run.test.inputs["x"], *run.parameters.values()) for run, _ in stored}
        assert finished
    resumed = calibrate(study)
    assert finished.isdisjoint(starts(folder))
    assert len(finished) < whole.summary["simulator_runs"]["new"]
    assert resumed.summary | {"simulator_runs": 0} == whole.summary | {"simulator_runs": 0}
    resumed.save(tmp_path / "results")
    assert load(tmp_path / "results").summary == resumed.summary


def test_a_quick_function_leaves_no_store(tmp_path):
    study = written(tmp_path, simulator={"function": "quick.py:f", "calling": "numpy"})
    (tmp_path / "quick.py").write_text("def f(x, a, b):\n    return a * 2.718281828 ** (-b * x)\n")
    heard = Heard()
    assert cost.check(study, progress=heard) == {}
    assert "Calling the simulator directly." in heard.lines
    assert not calibrate(study).summary["emulator"]
    assert not (tmp_path / "calibrant-runs").exists()


def test_a_function_once_found_slow_stays_emulated_and_its_timing_runs_are_kept(tmp_path):
    slow = "time.sleep(0.03 * (pathlib.Path(__file__).parent / 'busy').exists())"
    study = written(tmp_path, slow)
    (tmp_path / "busy").touch()
    stored = cost.check(study)[""].stored
    timed = starts(tmp_path)
    (tmp_path / "busy").unlink()
    result = calibrate(study)
    assert result.summary["emulator"]
    assert result.summary["simulator_runs"]["reused"] == stored == len(set(timed)) == len(timed)
    assert set(timed).isdisjoint(starts(tmp_path))


def test_a_damaged_decision_is_named(tmp_path):
    calibrate(study := written(tmp_path, emulator=LHS))
    next(tmp_path.glob("calibrant-runs/decisions/*/first.json")).write_text("{")
    with pytest.raises(InputError, match=r"first\.json.*Delete its folder"):
        calibrate(study)
