import numpy as np
import pytest
from decay_study import X, decay, findings, starts, worst_gap, written

from calibrant import Study, calibrate, load
from calibrant.progress import SILENT
from calibrant.workflow.outlook import Outlook
from calibrant.workflow.setup import opened
from calibrant.workflow.waves import make_runs

QUICK = {"function": decay, "calling": "numpy"}


def trained_at(result, name, source=""):
    return np.array([run.parameters[name] for run, _ in result.fit.emulations[source].runs])


def handed_over(study):
    with opened(study, None, SILENT) as setup:
        setup.prepare()
        make_runs(setup)
        return Outlook.rough(setup).exposure.influence.theta


def test_it_stops_early_at_the_direct_answer_where_a_hypercube_falls_short(tmp_path):
    study = written(tmp_path, simulator=QUICK, sampler={"ess": 1000})
    direct, adaptive = calibrate(study), calibrate(study.changed(emulator={"runs": 120}))
    used = len(trained_at(adaptive, "a"))
    assert used < 60
    assert worst_gap(adaptive, direct) < 0.25
    assert not findings(adaptive, "emulator_dominates")
    sizes = [row["runs"] for row in adaptive.summary["emulator_by_runs"]]
    assert sizes == sorted(sizes)
    assert len(sizes) > 1
    assert sizes[-1] == used

    plain = calibrate(study.changed(emulator={"design": "lhs", "runs": 16}))
    (message,) = findings(plain, "emulator_dominates").values()
    assert "more runs" in message
    assert 'design = "adaptive"' in message
    assert plain.summary["parameters"]["a"]["sd"] > 1.2 * direct.summary["parameters"]["a"]["sd"]


def test_both_modes_are_kept(tmp_path):
    def mirrored(x, a, b):
        return 2.5 * (a - 2) ** 2 * np.exp(-b * x)

    study = written(tmp_path, simulator=mirrored, emulator={"runs": 96})
    a = calibrate(study).samples.a
    assert 0.3 < np.mean(a < 2) < 0.7
    assert np.all(abs(abs(a - 2) - 1) < 0.1)


@pytest.mark.parametrize(
    "tables",
    [
        {"emulator": "pc"},
        {"data": {"file": "data.csv", "along": "x"}},
        {"outputs": {"y": {"noise": 0.02, "transform": "log"}}, "validation": {"holdout": [2]}},
    ],
)
def test_other_emulators_reach_the_direct_answer(tmp_path, tables):
    priors = {"a": {"lognormal": [2, 0.5]}, "b": {"uniform": [0, 3]}}
    study = written(tmp_path, simulator=QUICK, parameters=priors, sampler={"ess": 1000})
    study = study.changed(**{"emulator": "gp"} | tables)
    assert worst_gap(calibrate(study), calibrate(study.changed(emulator="none"))) < 0.35


@pytest.mark.parametrize("kind", ["koh", "modular", "embedded", "hierarchical"])
def test_each_treatment_reaches_the_direct_answer(tmp_path, kind):
    varying = {"parameters": ["a"]} if kind in ("embedded", "hierarchical") else {}
    x = np.linspace(0.2, 2, 12)
    y = decay(x, np.random.default_rng(1).normal(2.5, 0.15 * bool(varying), 12), 0.8)
    study = written(
        tmp_path,
        simulator=QUICK,
        data={"table": {"x": x, "y": y}, "inputs": ["x"]},
        emulator={"runs": 64},
        model_error={"kind": kind, **varying},
    )
    emulated, direct = map(handed_over, (study, study.changed(emulator="none")))
    # Either mean has a sampling error of about 0.12 sd.
    assert np.all(abs(emulated.mean(axis=0) - direct.mean(axis=0)) < 0.6 * direct.std(axis=0))
    assert emulated.std(axis=0) == pytest.approx(direct.std(axis=0), rel=0.4)


def test_each_data_set_has_waves_of_its_own(tmp_path):
    def source(simulator, y, parameters, **emulator):
        return {
            "data": {"table": {"x": X, "y": y}, "inputs": ["x"]},
            "outputs": {"y": {"noise": 0.02}},
            "simulator": {"function": simulator, "calling": "numpy"},
            "parameters": parameters,
            "emulator": emulator,
        }

    def study(**emulator):
        return Study(
            parameters={name: {"uniform": [0, 3]} for name in "abc"},
            datasets={
                "one": source(decay, decay(X, 2.5, 0.8), ["a", "b"], **emulator),
                "two": source(lambda x, b, c: c * x / (1 + b), 2 * X / 1.8, ["b", "c"], **emulator),
            },
            model_error="none",
        )

    result = calibrate(study(runs=48), store=tmp_path)
    assert worst_gap(result, calibrate(study(kind="none"), store=tmp_path)) < 0.35
    assert abs(np.median(trained_at(result, "c", "two")[-8:]) - 2) < 0.3


def test_waves_avoid_failures_and_every_failure_is_listed(tmp_path):
    result = calibrate(written(tmp_path, "assert b < 1.8, 'diverged'", emulator={"runs": 48}))
    made = starts(tmp_path)
    failed = {run for run in made if run[2] >= 1.8}
    listed = result.summary["failures"]
    assert {(f["inputs"]["x"], *f["parameters"].values()) for f in listed} == failed
    assert all("diverged" in each["reason"] for each in listed)
    assert len(failed & set(made[-16:])) <= 2
    assert list(findings(result, "failed_runs")) == ["simulator"]


@pytest.mark.parametrize("emulator", [{"runs": 40}, {"kind": "none"}])
def test_a_posterior_among_failures_is_reported(tmp_path, emulator):
    def fragile(x, a, b):
        return np.where(a < 2.45, decay(x, a, b), np.nan)

    simulator = {"function": fragile, "calling": "numpy"}
    result = calibrate(written(tmp_path, simulator=simulator, emulator=emulator))
    assert "where the runs fail" in findings(result, "failed_runs")["posterior"]


def growing(x, a, b):
    return a * np.exp(b * x) - 2


def test_an_output_that_spans_orders_of_magnitude_reaches_the_direct_answer(tmp_path):
    x = np.linspace(-1, 1, 12)
    y = growing(x, 1.5, 0.8) + np.random.default_rng(0).normal(0, 0.1, len(x))
    study = Study(
        parameters={name: {"uniform": [-20, 20]} for name in "ab"},
        data={"table": {"x": x, "y": y}, "inputs": ["x"]},
        outputs={"y": {"noise": 0.1}},
        simulator={"function": growing, "calling": "numpy"},
        model_error="none",
    )
    result = calibrate(study.changed(emulator="gp"), store=tmp_path / "runs")
    assert worst_gap(result, calibrate(study.changed(emulator="none"))) < 0.25
    assert not findings(result, "emulator_dominates")
    result.save(tmp_path / "results")
    at = {"x": [-0.5, 0.9]}
    again = load(tmp_path / "results").predict(at)
    np.testing.assert_allclose(again["mean"], result.predict(at)["mean"], rtol=1e-6)


def test_curves_keep_the_components_that_matter_near_the_posterior(tmp_path):
    def peaked(x, a, b):
        return 20 * a * x * np.exp(-2 * b * x)

    y = peaked(x := np.linspace(0.1, 4, 12), 2.5, 0.8)
    data = {"table": {"x": x, "y": y}, "along": "x"}
    study = written(tmp_path, simulator=peaked, data=data, emulator={"runs": 80})
    with opened(study, None, SILENT) as setup:
        setup.prepare()
        make_runs(setup)
        mean, variance = setup.problem.marginals(np.array([[2.5, 0.8]]))
    assert max(abs(mean - y).max(), np.sqrt(variance.max())) < 0.2 * 0.02
