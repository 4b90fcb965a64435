import csv
import json

import numpy as np
import pytest
from model_error.embedding_cases import X, Y, exponential, study
from scipy import stats
from studies import WORKLOADS
from typer.testing import CliRunner

import calibrant
from calibrant import InputError, Study
from calibrant.cli import app
from calibrant.workflow.embedding import rank_embeddings

ONE = {"parameters": ["scale"]}


@pytest.fixture
def calibrate(tmp_path):
    return lambda given: calibrant.calibrate(given, store=tmp_path / "runs")


def figures(result, key):
    return np.array([each[key] for each in result.summary["parameters"].values()])


def codes(result):
    return [finding["code"] for finding in result.summary["findings"]]


@pytest.mark.parametrize("name", ["quadratic", "exponential"])
def test_the_toys_match_an_independent_sampler(calibrate, name):
    given = Study.from_file(WORKLOADS / name / "study.toml").changed(sampler={"ess": 1000})
    result = calibrate(given)
    reference = json.loads((WORKLOADS / name / "reference.json").read_text())["parameters"]
    mean, sd = (np.array([each[key] for each in reference.values()]) for key in ("mean", "sd"))
    assert result.summary["converged"]
    assert np.all(np.abs(figures(result, "mean") - mean) < 0.15 * sd)
    assert figures(result, "sd") == pytest.approx(sd, rel=0.12)


def test_more_data_shrink_the_posterior_but_not_the_model_error(calibrate):
    x = np.linspace(-1, 1, 101)
    truth = 6 + x**2 - 0.5 * (x + 1) ** 3.5
    few = Study.from_file(WORKLOADS / "quadratic/study.toml").changed(sampler={"ess": 400})
    many = few.changed(data={"file": "measurements-1000.csv", "inputs": ["x"]})
    studies = few, many, many.changed(model_error="none")
    bands = [calibrate(each).predict({"x": x}, noise=False) for each in studies]
    held = [np.mean((band.q025 <= truth) & (truth <= band.q975)) for band in bands]
    ratio = bands[0].mean(numeric_only=True) / bands[1].mean(numeric_only=True)
    assert ratio.sd_posterior == pytest.approx(20**0.5, rel=0.4)
    assert 0.5 < ratio.sd_model_error < 2
    misfit = truth - bands[1]["mean"]
    assert np.linalg.norm(bands[1].sd_model_error) == pytest.approx(np.linalg.norm(misfit), 0.25)
    assert min(held[:2]) >= 0.9
    assert held[2] < 0.3


def test_evidence_and_posterior_match_a_grid_where_a_coarse_rule_would_not(calibrate):
    rng = np.random.default_rng(0)
    y = np.exp(0.6 * rng.standard_normal(len(X))) + 0.1 * rng.standard_normal(len(X))
    given = study(
        lambda x, rate: np.exp(rate) + 0 * x,
        {"coefficient_bound": 1},
        parameters={"rate": {"normal": [0, 1]}},
        data={"table": {"x": X, "y": y}, "inputs": ["x"]},
    )
    result = calibrate(given)
    rate, sd = np.meshgrid(np.linspace(-2, 2, 401), np.linspace(0.0025, 0.9975, 200))
    mean = np.exp(rate + sd**2 / 2)[..., None]
    variance = mean**2 * np.expm1(sd**2)[..., None] + 0.01
    log_density = -np.sum((y - mean) ** 2 / variance + np.log(2 * np.pi * variance), axis=-1) / 2
    mass = np.exp(log_density - rate**2 / 2) / np.sqrt(2 * np.pi) * 0.01 * 0.005
    spread = result.summary["model_error_parameters"]["rate.xi1"]
    assert abs(spread["mean"] - np.average(sd, weights=mass)) < 0.2 * spread["sd"]
    assert result.summary["log_evidence"] == pytest.approx(np.log(mass.sum()), abs=0.15)
    assert result.summary["embedding"]["nodes"] > 2


@pytest.mark.parametrize("likelihood", ["marginal", "abc", "kde"])
def test_one_model_is_calibrated_against_another_without_noise(calibrate, likelihood):
    y = np.tanh(3 * (X - 0.3))
    tables = {"data": {"table": {"x": X, "y": y}, "inputs": ["x"]}, "outputs": {"y": {"noise": 0}}}
    result = calibrate(study(model_error={**ONE, "likelihood": likelihood}, **tables))
    band = result.predict({"x": X}, at_map=True)
    assert result.summary["converged"]
    assert (band.sd_noise == 0).all()
    assert (band.sd_posterior == 0).all()
    assert band.sd.mean() == pytest.approx(np.std(band["mean"] - y), rel=0.3)
    assert result.summary["validation"]["y"]["coverage"] >= 0.9
    assert (result.summary["log_evidence"] is None) == (likelihood == "abc")


@pytest.mark.parametrize("likelihood", ["marginal", "joint"])
def test_every_way_to_reach_the_simulator_gives_one_answer(calibrate, likelihood):
    def traceable(x, scale, rate):
        return scale * np.e ** (rate * x) - 2

    priors = {"scale": {"uniform": [0, 3]}, "rate": {"uniform": [0, 2]}}
    keys = {**ONE, "likelihood": likelihood, "coefficient_bound": 0.3}
    direct = study(traceable, keys, parameters=priors, validation={"holdout": [3, 12, 20]})
    if likelihood == "joint":  # its posterior has heavy tails
        direct = direct.changed(sampler={"ess": 2000})
    changes = [{"emulator": {"kind": kind, "runs": 100, "design": "lhs"}} for kind in ("gp", "pc")]
    if likelihood == "marginal":
        changes += [{"simulator": {"function": traceable, "calling": x}} for x in ("scalar", "jax")]
    expected = calibrate(direct)
    for change in changes:
        result, sd = calibrate(direct.changed(**change)), figures(expected, "sd")
        assert np.all(np.abs(figures(result, "mean") - figures(expected, "mean")) < 0.3 * sd)
        assert figures(result, "sd") == pytest.approx(sd, rel=0.2)
        assert (result.predict({"x": [0.3]}).sd_emulator[0] > 0) == ("emulator" in change)


def test_an_unobserved_output_gets_model_error_by_default(calibrate, tmp_path):
    def model(x, scale, rate):
        return {"y": exponential(x, scale, rate), "total": 10 * scale + 0 * x}

    outputs = {"y": {"noise": 0.1}, "total": {"observed": False}}
    calibrate(study(model, outputs=outputs).changed(model_error=None)).save(tmp_path / "out")
    result = calibrant.load(tmp_path / "out", simulator=model)
    total, draws = result.predict({"x": [0.0]}).iloc[1], result.samples
    assert result.summary["model_error"] == "embedded"
    assert total.sd == pytest.approx(10 * draws["scale"].std(), rel=0.07)
    assert total.sd_posterior == pytest.approx(10 * draws["scale.centre"].std(), rel=0.1)
    embedding = result.summary["embedding"]["parameters"]
    assert [each["share"]["total"] for each in embedding.values()] == pytest.approx([1, 0])
    assert embedding["scale"]["sd"] == pytest.approx(total.sd_model_error / 10, rel=0.02)


def test_data_sets_with_logs_gaps_profiles_and_unknown_noise_recover_the_spread(calibrate):
    rng, test, height = np.random.default_rng(0), *np.divmod(np.arange(90), 3)
    grown = np.exp(rng.normal(1, 0.2, 90) * height + 0.1 * rng.standard_normal(90))
    grown[::7] = np.nan
    level = 2 + rng.normal(1, 0.2, len(X)) * X + 0.05 * rng.standard_normal(len(X))
    growth = {
        "data": {"table": {"t": test, "h": height, "n": grown}, "test": "t", "along": "h"},
        "outputs": {"n": {"noise": "infer", "transform": "log"}},
        "simulator": {"function": lambda h, rate: np.exp(rate * h), "calling": "numpy"},
        "parameters": ["rate"],
    }
    tank = {
        "data": {"table": {"x": X, "y": level}, "inputs": ["x"]},
        "outputs": {"y": {"noise": 0.05}},
        "simulator": {"function": lambda x, base, rate: base + rate * x, "calling": "numpy"},
    }
    result = calibrate(
        Study(
            parameters={"base": {"normal": [0, 3]}, "rate": {"normal": [0, 1]}},
            datasets={"growth": growth, "tank": tank},
            model_error={"kind": "embedded", "parameters": ["rate"]},
            sampler={"ess": 400},
        )
    )
    found = [
        *result.summary["parameters"].values(),
        *result.summary["model_error_parameters"].values(),
    ]
    for each, truth in zip(found, [2, 1, 0.2, 0.1], strict=True):
        assert abs(each["mean"] - truth) < 3 * each["sd"] < 0.1


def test_the_band_at_the_maximum_follows_a_skewed_output(calibrate):
    def model(x, scale, rate):
        return {"y": exponential(x, scale, rate), "far": np.exp(3 * scale) + 0 * x}

    outputs = {"y": {"noise": 0.1}, "far": {"observed": False}}
    result = calibrate(study(model, ONE, outputs=outputs))
    (centre, _, sd), far = result.fit.peak, result.predict({"x": [0.0]}, at_map=True).iloc[1]
    exact = stats.lognorm(3 * sd, scale=np.exp(3 * centre))
    expected = exact.mean(), exact.std(), *exact.ppf([0.025, 0.975])
    assert (far["mean"], far.sd, far.q025, far.q975) == pytest.approx(expected, rel=0.02)


def test_units_do_not_matter(calibrate):
    priors = {"scale": {"normal": [1500, 1000]}, "rate": {"normal": [1, 1]}}
    grams = study(lambda x, scale, rate: exponential(x, scale / 1000, rate), ONE, parameters=priors)
    first, second = calibrate(study(model_error=ONE)), calibrate(grams)
    assert second.summary["log_evidence"] == pytest.approx(first.summary["log_evidence"], abs=0.15)
    assert second.samples["scale"].std() == pytest.approx(1000 * first.samples["scale"].std(), 0.1)


def test_a_tight_coefficient_bound_is_reported(calibrate):
    assert "at_bound" in codes(calibrate(study(model_error={**ONE, "coefficient_bound": 0.05})))


def never(**_):
    pytest.fail("A run was spent.")


MANY = {"parameters": {f"p{j}": {"normal": [0, 1]} for j in range(50)}}


@pytest.mark.parametrize(
    ("keys", "tables", "message"),
    [
        ({"likelihood": "joint"}, {"outputs": {"y": {"noise": 0}}}, '"marginal" or "abc"'),
        ({"parameters": ["scal"]}, {}, "Did you mean .scale"),
        ({"parameters": []}, {}, "no continuous parameter"),
        ({"parameters": ["rate", "rate"]}, {}, "twice"),
        ({"varies_with": ["z"]}, {}, "no input 'z'"),
        ({"varies_with": ["x"]}, {"data": {"table": {"x": X, "y": Y}, "along": "x"}}, "within"),
        (ONE, {"parameters": {"scale": {"value": 1}, "rate": {"normal": [0, 1]}}}, "held fixed"),
        (ONE, {"parameters": {"scale": {"discrete": [1, 2]}}}, "discrete"),
        ({"order": 3}, MANY, "quadrature of"),
        ({}, MANY, "correlated = false"),
    ],
)
def test_impossible_requests_are_refused_before_any_run(calibrate, keys, tables, message):
    with pytest.raises(InputError, match=message):
        calibrate(study(never, keys, **tables))


def test_the_ranking_finds_the_parameter_that_varies(tmp_path):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 60)
    y = 1 + rng.normal(2, 0.5, len(x)) * x + 0.02 * rng.standard_normal(len(x))
    np.savetxt(tmp_path / "data.csv", np.c_[x, y], delimiter=",", header="x,y", comments="")
    (tmp_path / "line.py").write_text("def line(x, base, slope):\n    return base + slope * x\n")
    (tmp_path / "study.toml").write_text(
        """parameters = { base = { normal = [0, 3] }, slope = { normal = [0, 3] } }
        data = { file = "data.csv", inputs = ["x"] }
        outputs = { y = { noise = 0.02 } }
        simulator = { function = "line.py:line" }
        sampler = { ess = 200 }"""
    )
    rows = rank_embeddings(Study.from_file(tmp_path / "study.toml"))
    assert rows[0]["parameters"].split()[0] == "slope"
    assert rows[-1]["parameters"] == "base"
    assert rows[-1]["behind"] > 2 * rows[-1]["behind_se"]
    printed = CliRunner().invoke(app, ["embed", str(tmp_path / "study.toml")]).stdout.splitlines()
    assert [row["parameters"] for row in csv.DictReader(printed)] == [
        row["parameters"] for row in rows
    ]
