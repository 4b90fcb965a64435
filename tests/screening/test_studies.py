import csv
import io
import json
import runpy

import numpy as np
import pytest
from studies import WORKLOADS
from typer.testing import CliRunner

from calibrant.cli import app
from calibrant.errors import InputError
from calibrant.progress import SILENT, Progress
from calibrant.results import load
from calibrant.runs import Success
from calibrant.screening.plan import Plan
from calibrant.study import Study
from calibrant.workflow import calibrate
from calibrant.workflow.screening import screen, screened

BUNDLE = WORKLOADS / "bundle"
UNIT = {"uniform": [0, 1]}
X = np.linspace(0, 1, 12)


@pytest.fixture(autouse=True)
def _runs_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Said(Progress):
    def __init__(self):
        self.text = ""

    def say(self, message):
        self.text += message + "\n"


def study_of(function, names="abcd", x=X, **tables):
    defaults = {
        "parameters": dict.fromkeys(names, UNIT),
        "data": {"table": {"x": x, "y": 0.3 + 0.6 * x}, "inputs": ["x"]},
        "outputs": {"y": {"noise": 0.05}},
        "simulator": {"function": function, "calling": "numpy"},
        "emulator": "none",
        "model_error": "none",
        "screening": {},
    }
    return Study(**defaults | tables)


def line(x, a, b, c, d):
    return a + b * x + 1e-4 * c


def kept(rows):
    return {row["parameter"] for row in rows if row["keep"]}


def by_name(rows, column):
    return {row["parameter"]: row[column] for row in rows}


@pytest.mark.parametrize("method", ["local", "morris", "sobol"])
def test_effect_is_the_spread_of_the_data_in_units_of_noise(method):
    rows = screen(study_of(line), method=method)
    exact = np.sqrt(np.array([12, X @ X, 12e-8, 0]) / 12) / 0.05
    assert [row["parameter"] for row in rows] == list("abcd")
    assert [row["effect"] for row in rows] == pytest.approx(exact, rel=0.03)
    assert kept(rows) == {"a", "b"}


@pytest.mark.parametrize("seed", range(3))
def test_five_of_36_on_the_bundle(seed, tmp_path):
    model = runpy.run_path(BUNDLE / "model.py")["void_fraction"]
    base, padding = Study.from_file(BUNDLE / "koh.toml"), [f"p{i}" for i in range(31)]

    def padded(**given):
        extra = [given.pop(name) - 1 for name in padding]
        return {k: v * (1 + 2e-5 * sum(extra[:15])) for k, v in model(**given).items()}

    prior, said = {"uniform": [0, 5], "nominal": 1}, Said()
    study = base.changed(
        seed=seed,
        parameters=dict.fromkeys([*padding, *base.parameters.names], prior),
        simulator={"function": padded, "calling": "numpy"},
        emulator="none",
    )
    assert kept(screen(study, runs=400, store=tmp_path, progress=said)) == set(
        base.parameters.names
    )
    assert int(said.text.split("took ")[1].split()[0]) <= 400


@pytest.mark.parametrize("seed", range(6))
def test_parameters_that_matter_in_one_test_of_60_are_found(seed):
    x = np.linspace(0, 1, 60)

    def regimes(x, **p):
        rare = (abs(x - 0.305) < 0.005) * p["p7"] + (abs(x - 0.61) < 0.005) * (
            p["p30"] - 0.5
        ) ** 2 * 4
        return p["p1"] * np.exp(-x * p["p12"]) + x * p["p20"] + rare + 1e-5 * p["p2"]

    study = study_of(regimes, [f"p{i}" for i in range(36)], x, seed=seed)
    assert kept(screen(study, runs=400)) == {"p1", "p7", "p12", "p20", "p30"}


def test_a_flat_spot_at_the_nominal_values_does_not_fool_local_screening():
    study = study_of(lambda x, a, b, c, d: a + np.maximum(abs(b - 0.5) - 0.1, 0) + 0 * x)
    assert kept(screen(study, method="local")) == {"a", "b"}


def test_many_faint_parameters_are_not_all_fixed_if_they_add_up():
    names = [f"p{i}" for i in range(20)]
    study = study_of(lambda x, a, **p: a + 0.01 * sum(p.values()) + 0 * x, ["a", *names])
    fixed = [row["effect"] for row in screen(study, method="morris") if not row["keep"]]
    assert fixed
    assert np.linalg.norm(fixed) <= 0.5


def test_units_do_not_matter_and_an_unobserved_output_counts():
    def effects(unit):
        def outputs(x, a, b, c, d):
            return {"y": a + 0 * x, "z": unit * b * x, "peak": unit * c + 0 * x}

        return screen(
            study_of(
                outputs,
                data={"table": {"x": X, "y": X, "z": unit * X}, "inputs": ["x"]},
                outputs={"y": {"noise": 0.1}, "z": {"noise": "infer"}, "peak": {"observed": False}},
            ),
            method="morris",
        )

    assert by_name(effects(1e-9), "effect") == pytest.approx(by_name(effects(1), "effect"))
    assert kept(effects(1e-9)) == {"a", "b", "c"}


@pytest.mark.parametrize("method", ["local", "morris", "sobol"])
def test_priors_are_respected(method):
    def model(x, a, b, c, d):
        assert (a >= 1e-6).all() and (b >= 0).all() and np.isin(c, [1, 5]).all()  # noqa: PT018
        return np.log(a) + c + 0 * x

    priors = {"a": {"loguniform": [1e-6, 1]}, "b": {"normal": [0, 1], "bounds": [0, np.inf]}}
    priors |= {"c": {"discrete": [1, 5], "weights": [9, 1]}, "d": UNIT}
    said = Said()
    rows = screen(study_of(model, parameters=priors), method=method, progress=said)
    assert kept(rows) == {"a", "c"}
    assert "failed" not in said.text
    effects = by_name(rows, "effect")
    assert effects["a"] == pytest.approx(np.log(1e6) / 0.05, rel=0.03)
    if method == "sobol":
        assert effects["c"] == pytest.approx(1.2 * np.sqrt(12) / 0.05, rel=0.1)


def test_failures_in_some_tests_do_not_shrink_the_effects():
    def failing(x, a, b, c, d):
        return np.where((x > 0.5) & (d > 0.7), np.nan, line(x, a, b, c, d))

    effects = by_name(screen(study_of(failing), method="morris"), "effect")
    assert effects["a"] == pytest.approx(20)
    assert effects["b"] == pytest.approx(np.sqrt(X @ X / 12) / 0.05)


def test_a_parameter_is_not_fixed_where_the_simulator_fails():
    study = study_of(lambda x, a, b, c, d: np.where(d == 0.5, np.nan, a + b * x))
    assert by_name(screen(study), "reason")["d"] == "unconfirmed"


def test_plans_stay_within_their_budget():
    rng = np.random.default_rng(0)
    for _ in range(500):
        parameters, tests = rng.integers(1, 200, 2).tolist()
        runs = int(10 ** rng.uniform(3.2, 7))
        for method in None, "local", "morris", "sobol":
            plan = Plan.of(parameters, tests, False, method, runs)
            assert plan.blocks >= (1 if method == "local" else 3)
            assert plan.measuring_runs + 2 * plan.checks * tests < runs
    assert Plan.of(36, 78, False, None, None).runs <= 400


@pytest.mark.parametrize(
    ("table", "message"),
    [({"runs": 10}, "at least 54"), ({"keep": ["aa"]}, "mean 'a'"), ({"method": "sobel"}, "sobol")],
)
def test_bad_settings(table, message):
    with pytest.raises(InputError, match=message):
        screen(study_of(line, screening=table))


def test_without_the_table_nothing_changes():
    study = study_of(line, screening=None)
    assert screened(study, None, SILENT) == (study, [])


def test_the_screened_study_has_the_same_posterior():
    study = study_of(line, correlations={"a": {"b": 0.3, "c": 0.5}, "d": {"b": 0.2}})
    small, rows = screened(study, None, SILENT)
    json.dumps(rows, allow_nan=False)
    assert small.settings.screening is None
    assert small.parameters.fixed == {"c": 0.5, "d": 0.5}
    assert small.parameters.correlation.tolist() == [[1, 0.3], [0.3, 1]]
    full = calibrate(study.changed(screening=None)).summary["parameters"]
    for name, marginal in calibrate(small).summary["parameters"].items():
        assert marginal["mean"] == pytest.approx(full[name]["mean"], abs=0.2 * marginal["sd"])
        assert marginal["sd"] == pytest.approx(full[name]["sd"], rel=0.15)


def test_named_parameters_stay():
    assert kept(screen(study_of(line, screening={"keep": ["d"]}))) == {"a", "b", "d"}
    study = study_of(line, model_error={"kind": "hierarchical", "parameters": ["c"]})
    assert screened(study, None, SILENT)[0].parameters.names == ("a", "b", "c")


def table_study(function):
    runs = dict(zip("abcd", np.random.default_rng(0).random((4, 60)), strict=True))
    runs["x"] = np.tile(X, 5)
    runs["y"] = function(**runs)
    return study_of(None, simulator={"runs": runs}, emulator="gp", screening="morris")


def test_a_table_of_runs_is_screened_calibrated_and_saved(tmp_path):
    small, _ = screened(table_study(line), None, SILENT)
    calibrate(small).save(tmp_path / "results")
    parameters = load(tmp_path / "results").summary["parameters"]
    means = {name: each["mean"] for name, each in parameters.items()}
    assert means == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.01)


def test_curves_that_differ_in_a_fixed_parameter_alone_stay_usable():
    theta = np.random.default_rng(0).random((30, 4))
    theta = np.vstack([theta, np.c_[theta[:, :2], 1 - theta[:, 2:]]]).repeat(len(X), axis=0)
    runs = dict(zip("abcd", theta.T, strict=True)) | {"x": np.tile(X, 60)}
    study = study_of(
        None,
        data={"table": {"x": X, "y": X}, "along": "x"},
        simulator={"runs": runs | {"y": line(**runs)}},
        emulator="gp",
        screening="morris",
    )
    small, _ = screened(study, None, SILENT)
    assert small.parameters.names == ("a", "b")
    outcomes = [outcome for _, outcome in small.sources[0].listed_runs(small.parameters)]
    assert list(map(type, outcomes)) == [Success] * 30


def test_a_poor_emulator_fixes_nothing():
    study = table_study(lambda x, a, b, c, d: a + 0.3 * np.sin(1e4 * c))
    assert kept(screen(study)) == set("abcd")


def test_a_parameter_stays_if_any_data_set_needs_it():
    def source(function, x):
        table = {"x": x, "t": np.arange(len(x)) % 4, "y": x}
        return {
            "data": {"table": table, "inputs": ["x"], "along": "t"},
            "outputs": {"y": {"noise": 0.05}},
            "simulator": {"function": function, "calling": "numpy"},
        }

    datasets = {
        "one": source(lambda x, t, a, b, c, d: a * t, np.array([1.0, 1, 1, 2, 2])),
        "two": source(lambda x, t, a, b, c, d: a + c * t, np.array([1.0, 2, 2])),
    }
    rows = screen(Study(parameters=dict.fromkeys("abcd", UNIT), datasets=datasets), method="local")
    assert kept(rows) == {"a", "c"}
    assert rows[0]["effect"] == pytest.approx(np.sqrt((14 + 3) / 12) / 0.05)


def test_the_command_stores_the_runs_of_a_slow_function(tmp_path):
    log = tmp_path / "calls"
    (tmp_path / "screened_model.py").write_text(
        f"def f(x, a, b):\n    with open({str(log)!r}, 'a') as log:\n        log.write('.')\n"
        "    return a * x\n"
    )
    (tmp_path / "data.csv").write_text("x,y\n1,1\n2,2\n")
    (tmp_path / "study.toml").write_text(
        "parameters = { b = { uniform = [0, 1] }, a = { uniform = [0, 1] } }\n"
        'data = { file = "data.csv", inputs = ["x"] }\noutputs.y.noise = 0.1\n'
        'simulator.function = "screened_model.py:f"\n'
    )
    arguments = ["screen", str(tmp_path / "study.toml"), "--runs", "40", "--method", "morris"]
    first = CliRunner().invoke(app, arguments)
    made = len(log.read_text())
    assert "at most 40 runs" in first.stderr
    assert 0 < made <= 40
    rows = list(csv.DictReader(io.StringIO(first.stdout)))
    assert by_name(rows, "keep") == {"a": "True", "b": "False"}
    assert CliRunner().invoke(app, arguments).stdout == first.stdout
    assert len(log.read_text()) == made
