import io

import line_study as script
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import command, line_data, line_study

from calibrant import InputError, Study, calibrate, load
from calibrant.analysis.wilks import Wilks
from calibrant.execution import Runner
from calibrant.workflow import tolerance
from calibrant.workflow.tolerance import tolerance_limits

AT = {"x": [2.0]}


def bent(kind):
    x = np.linspace(0, 2, 16)
    table = {"x": x, "y": np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.05, 16)}
    return calibrate(line_study(table, outputs={"y": {"noise": 0.05}}, model_error=kind))


class InProcess(Runner):
    """Spares hundreds of trials their worker processes and their store."""

    def run(self, runs):
        return list(map(self._simulator.run, runs))


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        ("none", "not included"),
        ("koh", "added"),
        ({"kind": "embedded", "parameters": ["a"], "varies_with": ["x"]}, "in the parameters"),
    ],
)
def test_the_stated_confidence_holds(kind, label, monkeypatch):
    def in_process(study, source, store, _):
        return InProcess(source.simulator, study.settings.execution, store)

    monkeypatch.setattr(tolerance, "runner_for", in_process)
    result, wilks = bent(kind), Wilks(0.975, 0.3)
    found = [tolerance_limits(result, AT, wilks, seed=seed) for seed in range(150)]
    bound = result.predict(AT, noise=False)["q975"][0]
    held = sum(each["upper"][0] >= bound for each in found)
    assert stats.binomtest(int(held), 150, wilks.confidence_with(wilks.size)).pvalue > 0.002
    assert found[0]["model_error"][0] == label
    without = tolerance_limits(result, AT, model_error=False)
    theta = result.fit.values[:, :2]
    assert np.isclose(theta @ [1, 2], without["upper"][0]).any()
    assert without["model_error"][0] == "not included"


def fragile(x, a, b):
    return np.where((x > 2) & (b > -0.6), np.nan, a + b * x)


def test_a_failed_run_counts_as_the_most_extreme():
    result = calibrate(line_study(line_data(), simulator={"function": fragile, "calling": "numpy"}))
    found = tolerance_limits(result, {"x": [1, 3]}, Wilks(side="both"))
    assert found["extrapolated"].tolist() == [False, True]
    assert found["failed"][0] == 0 < found["failed"][1]
    assert np.isfinite([found["lower"][0], found["upper"][0]]).all()
    assert (found["lower"][1], found["upper"][1]) == (-np.inf, np.inf)


def test_a_study_in_a_read_only_folder_keeps_its_runs_in_one_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("calibrant.workflow.running.access", lambda *_: False)
    folder = script.write(tmp_path / "study", more='[emulator]\nruns = 16\ndesign = "lhs"')
    result = calibrate(Study.from_file(folder / "study.toml"))
    tolerance_limits(result, AT, Wilks(0.5, 0.5))
    assert list(tmp_path.rglob("calibrant-runs")) == [tmp_path / "calibrant-runs"]


def test_an_emulated_study_makes_real_runs_once(tmp_path):
    folder = script.write(tmp_path / "study", more='[emulator]\nruns = 40\ndesign = "lhs"')
    script.calibrated(folder).save(folder / "results")
    (tmp_path / "at.csv").write_text("x\n9\n")
    before = len(script.starts(folder))
    done = command("tolerance", folder / "results", "--at", "at.csv")
    assert done.returncode == 0, done.stderr
    made = script.starts(folder)[before:]
    assert 55 <= len(made) <= 59  # a chain may hold a draw twice
    limit = pd.read_csv(io.StringIO(done.stdout))["upper"][0]
    assert limit == pytest.approx(max(a * x + b for x, a, b, _ in made))
    assert "Model error: not included" in done.stderr
    result, study = load(folder / "results"), script.Study.from_file(folder / "study.toml")
    tolerance_limits(result, "at.csv", Wilks(order=2), study=study)
    assert len(script.starts(folder)) - before - len(made) <= 93 - 59
    with pytest.raises(InputError, match="--study"):
        tolerance_limits(result, "at.csv")
    script.write(folder, first="b=7")
    with pytest.raises(InputError, match="other outputs"):
        tolerance_limits(result, "at.csv", study=script.Study.from_file(folder / "study.toml"))
