"""The reference studies, at their full size and under their own settings."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
from studies import WORKLOADS, codes, figures

from calibrant import Study, calibrate

BUNDLE = WORKLOADS / "bundle"


def test_boiling_predicts_its_held_out_tests(shared, tmp_path):
    summary = calibrate(Study.from_file(shared / "workloads/boiling/study.toml")).summary
    scores = summary["validation"]["void_fraction"]
    assert summary["converged"]
    assert scores["rmse"] <= 0.048
    assert scores["coverage"] >= 0.88
    assert scores["rmse_nominal"] == pytest.approx(0.074, abs=0.0005)


@pytest.mark.parametrize("calling", ["scalar", "numpy", "jax"])
def test_exact_matches_the_reference(calling):
    simulator = {"function": "model.py:void_fraction", "calling": calling}
    study = Study.from_file(BUNDLE / "exact.toml").changed(simulator=simulator, emulator="none")
    result = calibrate(study)
    reference = pd.DataFrame(json.loads((BUNDLE / "reference.json").read_text())["parameters"])
    mean, sd = reference.to_numpy()
    assert result.summary["converged"]
    assert np.abs((figures(result, "mean") - mean) / sd).max() < 0.15
    np.testing.assert_allclose(figures(result, "sd"), sd, rtol=0.1)


def test_a_table_of_runs():
    summary = calibrate(Study.from_file(BUNDLE / "table.toml")).summary
    assert summary["converged"]
    assert [each["q2"] > 0.95 for each in summary["emulator"].values()] == [True] * 4
    assert summary["simulator_runs"] == {"new": 0, "reused": 380, "failed": 0}


def test_wus_procedure(tmp_path):
    result = calibrate(Study.from_file(BUNDLE / "modular.toml"), store=tmp_path)
    tests = result.summary["tests"]
    assert result.summary["converged"]
    assert [each["q2"] > 0.95 for each in result.summary["emulator"].values()] == [True] * 4
    assert (len(tests["calibration"]), len(tests["discrepancy"])) == (19, 59)
    assert "anchored" in codes(result)


def pipe(pressure, flow, roughness, loss):
    return pressure * (1 - 0.01 * flow**2 * (loss + np.sqrt(roughness * 1e5)))


def pipe_study(kind, emulator, pascal=1.0, metre=1.0, offset=0.0, output=1.0):
    """In units of `pascal`, `metre` and `output`, and with the flow counted from `offset`."""
    rng = np.random.default_rng(0)
    pressure, flow = rng.uniform(1e6, 1e7, 24), rng.uniform(1, 4, 24)
    outlet = rng.normal(pipe(pressure, flow, 2e-5, 1.0) + 5e4 * np.sin(2 * flow), 2e4)

    def converted(pressure, flow, roughness, loss):
        return pipe(pressure * pascal, flow + offset, roughness * metre, loss) / output

    table = {"pressure": pressure / pascal, "flow": flow - offset, "outlet": outlet / output}
    return Study(
        parameters={
            "roughness": {"loguniform": [1e-6 / metre, 1e-4 / metre], "nominal": 1e-5 / metre},
            "loss": {"normal": [1, 0.3], "nominal": 1},
        },
        data={"table": table, "inputs": ["pressure", "flow"]},
        outputs={"outlet": {"noise": 2e4 / output}},
        simulator={"function": converted, "calling": "numpy"},
        emulator=emulator,
        model_error=kind,
        validation={"holdout": [5, 6]},
    )


@pytest.mark.parametrize(
    ("kind", "emulator"),
    [("koh", "none"), ("modular", "none"), ("none", {"kind": "gp", "design": "lhs", "runs": 100})],
)
def test_units_change_the_answer_only_by_the_unit(kind, emulator):
    base = calibrate(pipe_study(kind, emulator))
    other = calibrate(pipe_study(kind, emulator, pascal=1e6, metre=1e-6, offset=273.15, output=1e3))
    # Round-off sends the chains their own ways, so they agree as two seeds would.
    sd, error = figures(base, "sd"), np.sqrt(2 / 1000)
    assert (
        np.abs((figures(other, "mean") * [1e-6, 1] - figures(base, "mean")) / sd).max() < 4 * error
    )
    np.testing.assert_allclose(figures(other, "sd") * [1e-6, 1], sd, rtol=0.15)
    np.testing.assert_allclose(other.validation["sd"] * 1e3, base.validation["sd"], rtol=0.1)
    if kind != "modular":
        expected = base.summary["log_evidence"] + 22 * np.log(1e3)
        assert other.summary["log_evidence"] == pytest.approx(expected, abs=0.2)


def test_python_takes_the_same_tables_as_the_file():
    tables = tomllib.loads((BUNDLE / "table.toml").read_text()) | {"sampler": {"ess": 200}}
    from_file = Study(BUNDLE / "table.toml", **tables)
    frames = {name: pd.read_csv(BUNDLE / name) for name in ("measurements-19.csv", "runs.csv")}
    tables["data"] = tables["data"] | {"file": None, "table": frames["measurements-19.csv"]}
    in_python = Study(**tables | {"simulator": {"runs": frames["runs.csv"]}})
    assert calibrate(in_python).summary == calibrate(from_file).summary
