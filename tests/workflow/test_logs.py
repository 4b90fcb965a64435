"""Emulated log outputs of a simulator that starts from zero."""

import numpy as np
import pytest

from calibrant import SimulatorError, Study, calibrate
from calibrant.data.conditions import Test
from calibrant.data.outputs import Output
from calibrant.runs import Run, Success
from calibrant.workflow.cost import check
from calibrant.workflow.logs import with_logs

TIME = np.arange(6.0)


def growth(simulator, time):
    return Study(
        parameters={"rate": {"uniform": [1, 4]}},
        data={"table": {"time": time, "y": np.where(time, 2 * time, np.nan)}, "along": "time"},
        outputs={"y": {"noise": 0.05, "transform": "log"}},
        simulator=simulator,
        emulator={"kind": "gp", "runs": 100},
        model_error="none",
        sampler={"ess": 400},
    )


def test_a_zero_before_the_first_measurement_costs_no_run():
    result = calibrate(growth(lambda time, rate: {"time": TIME, "y": rate * TIME}, TIME[1:]))
    assert result.summary["simulator_runs"]["failed"] == 0
    rate = result.summary["parameters"]["rate"]
    assert rate["mean"] == pytest.approx(2, abs=0.01)
    assert rate["sd"] == pytest.approx(2 * 0.05 / np.sqrt(5), rel=0.15)


def test_a_zero_in_an_unmeasured_row_stops_the_study_early():
    calls = []
    study = growth(lambda time, rate: calls.append(rate) or rate * time, TIME)
    for step in (check, calibrate):
        with pytest.raises(SimulatorError, match=r"not positive at time = 0.*`data.where`"):
            step(study)
    assert len(calls) < 50


def test_cutting_a_curve_keeps_the_tests_own_values():
    rng, grid = np.random.default_rng(0), np.arange(10.0)
    for _ in range(50):
        test = Test(1, {}, {"t": np.sort(rng.uniform(1.01, 7.99, rng.integers(1, 4)))})
        curve = Success({"y": np.where((grid < 2) | (grid > 7), 0, rng.uniform(1, 2, 10))}, grid)
        cut = with_logs(Run(test, {}), curve, [Output("y", log=True)])
        assert cut.values["y"].min() > 0
        assert cut.at(test, "y") == pytest.approx(curve.at(test, "y"))
