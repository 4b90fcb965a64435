"""`calibrant check` on a study that is screened first."""

import numpy as np
import pytest
from studies import LINE_STUDY, write_line_study
from typer.testing import CliRunner

from calibrant import InputError, Study, calibrate
from calibrant.cli import app
from calibrant.workflow.cost import check

NAMES, X = "abcdefgh", np.linspace(0, 1, 4)
EMULATED = {"runs": 12, "design": "lhs"}  # enough for the two that matter, not for all


def line(x, **theta):
    return theta["a"] + theta["b"] * x


def counted(log):
    def function(x, **theta):
        with log.open("a") as file:
            file.write("." * np.size(x))
        return line(x, **theta)

    log.touch()
    return {"function": function, "calling": "numpy"}


def source(**tables):
    return {
        "data": {"table": {"x": X, "y": 0.3 + 0.6 * X}, "inputs": ["x"]},
        "outputs": {"y": {"noise": 0.05}},
        "simulator": {"function": line, "calling": "numpy"},
    } | tables


def study_of(screening, **tables):
    priors = {name: {"uniform": [0, 1]} for name in NAMES}
    return Study(parameters=priors, model_error="none", screening=screening, **tables)


def test_the_command_counts_the_runs_of_screening(tmp_path):
    write_line_study(tmp_path, f"{LINE_STUDY}[screening]\nruns = 90\n[emulator]\nruns = 20\n")
    said = CliRunner().invoke(app, ["check", str(tmp_path / "study.toml")])
    assert said.exit_code == 0
    assert "90 to screen the parameters, 20 to train the emulator" in said.stderr


def test_a_run_stays_within_the_count(tmp_path):
    tables = source(emulator=EMULATED, simulator=counted(tmp_path / "log"))
    study = study_of({"runs": 70}, **tables, sampler={"ess": 100})
    (cost,) = check(study, tmp_path).values()
    assert (cost.screening, cost.training, cost.at_most) == (70, 12, True)
    summary = calibrate(study, store=tmp_path).summary
    assert list(summary["parameters"]) == ["a", "b"]
    assert cost.training < len((tmp_path / "log").read_text()) <= cost.total


def test_data_sets_share_the_runs(tmp_path):
    study = study_of({"runs": 200}, datasets=dict.fromkeys("pq", source(emulator=EMULATED)))
    assert [cost.screening for cost in check(study, tmp_path).values()] == [100, 100]


@pytest.mark.parametrize("emulator", ["none", EMULATED], ids=["direct", "emulated"])
@pytest.mark.parametrize(
    ("screening", "message"), [({"runs": 10}, "too few"), ({"keep": ["aa"]}, "mean 'a'")]
)
def test_bad_settings_are_refused_before_any_run(screening, message, emulator, tmp_path):
    tables = source(emulator=emulator, simulator=counted(tmp_path / "log"))
    with pytest.raises(InputError, match=message):
        check(study_of(screening, **tables), tmp_path)
    assert not (tmp_path / "log").read_text()
