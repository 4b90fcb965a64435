"""Whole studies whose priors, simulators or budgets are awkward."""

import math

import numpy as np
import pytest
from decay_study import findings, starts, written
from running import Heard
from scipy import stats
from studies import figures, line_study

from calibrant import SimulatorError, calibrate


def test_priors_are_shown_before_sampling_and_stay_where_the_data_say_nothing():
    class Order(Heard):
        def start(self, stage, *_):
            self.lines.append(stage)

    priors = {"a": {"normal": [0, 1]}, "b": {"uniform": [2850, 3050]}, "c": {"lognormal": [2, 0.5]}}
    simulator, heard = {"function": lambda x, a, b, c: a * x, "calling": "numpy"}, Order()
    result = calibrate(line_study(parameters=priors, simulator=simulator), progress=heard)
    assert heard.lines[1:3] == [
        "Prior of b: 95% between 2855 and 3045.",
        "Prior of c: 95% between 0.7506 and 5.329.",
    ]
    assert list(findings(result, "unidentified")) == ["b", "c"]
    for name, prior in {"b": stats.uniform(2850, 200), "c": stats.lognorm(0.5, scale=2)}.items():
        distance = stats.kstest(result.draws[name], prior.cdf).statistic
        assert distance < stats.kstwo(1000).isf(0.001)


@pytest.mark.parametrize("emulator", ["none", {"kind": "pc", "runs": 24}])
def test_the_simulator_is_never_called_outside_the_bounds(emulator):
    def watched(x, a, b):
        called.append((np.min(a), np.min(b), 1 - np.max(b)))
        return a + b * x

    called = []
    priors = {"a": {"normal": [-1, 1], "bounds": [0, math.inf]}, "b": {"uniform": [0, 1]}}
    simulator = {"function": watched, "calling": "numpy"}
    result = calibrate(line_study(parameters=priors, simulator=simulator, emulator=emulator))
    assert np.min(called) >= 0  # though the data ask for b = -0.5
    assert result.summary["converged"]
    assert all(np.isfinite(figures(result, key)).all() for key in ("mean", "sd", "mode", "q975"))


def test_points_that_give_nan_are_rejected_counted_and_shown():
    simulator = {"function": lambda x, a, b: np.sqrt(a) + b * x, "calling": "numpy"}
    result = calibrate(line_study(simulator=simulator))
    summary = result.summary
    assert summary["converged"]
    assert result.draws["a"].min() >= 0
    assert all(failure["parameters"]["a"] < 0 for failure in summary["failures"])
    message = findings(result, "failed_runs")["simulator"]
    runs = summary["simulator_runs"]
    assert message.startswith(f"{runs['failed']:,} of {runs['new'] + runs['reused']:,} runs failed")
    assert runs["failed"] >= len(summary["failures"]) > 0
    assert "at a = -" in message


def test_a_study_stops_if_too_few_runs_are_left(tmp_path):
    study = written(tmp_path, "assert a < 0.9", emulator={"runs": 12, "design": "lhs"})
    with pytest.raises(SimulatorError, match=r"Only \d runs are usable.* of 12 runs failed.* a = "):
        calibrate(study)
    assert len(starts(tmp_path)) == 12


def test_chains_too_short_for_a_ridge_come_back_with_their_diagnostics():
    table = {"x": [1, 1.01], "y": [1, 1]}
    tables = {"outputs": {"y": {"noise": 0.01}}, "sampler": {"max_draws": 100}}
    result = calibrate(line_study(table, **tables))
    assert "not converged" in repr(result)
    assert findings(result, "unconverged")
    assert 0 < len(result.samples) <= 100
    assert np.isfinite([figures(result, "rhat"), figures(result, "ess")]).all()


def test_one_seed_decides_the_design_the_emulator_and_the_draws():
    def numbers(seed):
        tables = {"emulator": {"kind": "gp", "runs": 20}, "sampler": {"ess": 100}}
        result = calibrate(line_study(seed=seed, **tables))
        emulation = result.fit.emulations[""]
        design = [run.parameters["a"] for run, _ in emulation.runs]
        return design, result.summary["emulator"], result.draws["a"].tolist()

    first = numbers(1)
    assert numbers(1) == first
    assert all(one != other for one, other in zip(first, numbers(2), strict=True))
