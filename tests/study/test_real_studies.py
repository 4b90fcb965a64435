"""What real studies need to say, each against a closed form. All data are synthetic."""

import tracemalloc
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calibrant
from calibrant.errors import InputError

WAYS = ["scalar", "numpy", "jax", "gp", "pc"]
NOISE = 0.1


@pytest.fixture
def run(tmp_path):
    """Writes a study as a user would, calibrates it, and returns it saved and loaded again."""

    def run(study, model, way="numpy", **tables):
        emulated = way in ("gp", "pc")
        text = f'{dedent(study)}\n[model_error]\nkind = "none"\n[emulator]\n'
        text += f'kind = "{way}"\nruns = 120\n' if emulated else 'kind = "none"\n'
        (tmp_path / "study.toml").write_text(text.replace("CALLING", "scalar" if emulated else way))
        library = "jax.numpy" if way == "jax" else "numpy"
        (tmp_path / "model.py").write_text(f"import {library} as np\n{dedent(model)}")
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
        result = calibrant.calibrate(calibrant.Study.from_file(tmp_path / "study.toml"))
        assert result.summary["converged"]
        result.save(tmp_path / "results")
        return calibrant.load(tmp_path / "results")

    return run


SIMULATOR = """
    [simulator]
    function = "model.py:f"
    calling = "CALLING"
"""
PRIORS = """
    [parameters]
    a = { normal = [1, 0.5] }
    b = { normal = [2, 0.5] }
"""


class Regression:
    """The exact posterior of `y = design @ (a, b) + errors` under PRIORS."""

    def __init__(self, design, y, errors=None, correlation=0.0):
        errors = NOISE**2 * np.eye(len(y)) if errors is None else errors
        centre, prior = np.array([1, 2]), 0.25 * np.array([[1, correlation], [correlation, 1]])
        self.residuals, self.whole = y - design @ centre, design @ prior @ design.T + errors
        gain = prior @ design.T @ np.linalg.inv(self.whole)
        self.mean, self.covariance = centre + gain @ self.residuals, prior - gain @ design @ prior

    def check(self, result, at, design, test=None, **options):
        samples, sd = result.samples[["a", "b"]], np.sqrt(np.diag(self.covariance))
        np.testing.assert_allclose((samples.mean() - self.mean) / sd, 0, atol=0.15)
        np.testing.assert_allclose(samples.std(), sd, rtol=0.12)
        evidence = stats.multivariate_normal.logpdf(self.residuals, cov=self.whole)
        assert result.summary["log_evidence"] == pytest.approx(evidence, abs=0.2)
        predicted = result.predict(at, noise=False, **options)
        sd = np.sqrt(np.vecdot(design @ self.covariance, design))
        np.testing.assert_allclose((predicted["mean"] - design @ self.mean) / sd, 0, atol=0.2)
        np.testing.assert_allclose(predicted.sd, sd, rtol=0.15)
        # The first test, left out.
        own, precision = slice(test or 1), np.linalg.inv(self.whole)
        left = np.linalg.inv(precision[own, own])
        scored, sd = result.validation[own], np.sqrt(np.diag(left))
        errors = scored.measured - scored["mean"] - left @ (precision @ self.residuals)[own]
        np.testing.assert_allclose(errors / sd, 0, atol=0.2)
        np.testing.assert_allclose(scored.sd, sd, rtol=0.15)


def noise(count):
    return np.random.default_rng(count).normal(0, NOISE, count)


@pytest.mark.parametrize("way", WAYS)
def test_a_category_and_a_correlated_prior(run, way):
    x, steel = np.linspace(0, 1, 10), np.arange(10) % 2
    y = 1.2 * x + 1.8 * steel + noise(10)
    study = """
    [correlations]
    a = { b = -0.7 }
    [data]
    file = "data.csv"
    inputs = ["x", "wall"]
    [outputs]
    y = { noise = 0.1 }
    """
    model = "def f(x, wall, a, b):\n    return a * x + b * (wall == 'steel')"
    data = {"x": x, "wall": np.where(steel, "steel", "glass"), "y": y}
    result = run(PRIORS + study + SIMULATOR, model, way, data=data)
    at = {"x": [0.4, 0.6], "wall": ["steel", "Glass"]}
    Regression(np.c_[x, steel], y, correlation=-0.7).check(
        result, at, np.array([[0.4, 1], [0.6, 0]])
    )
    with pytest.raises(InputError, match="Did you mean 'steel'"):
        result.predict({"x": [0], "wall": ["steal"]})


@pytest.mark.parametrize("way", WAYS)
def test_a_discrete_parameter(run, way):
    x, levels, weights = np.linspace(0.7, 1.1, 6), np.array([1, 2, 4]), np.array([0.2, 0.5, 0.3])
    y = 1.1 * x**1.5 + noise(6)
    study = """
    [parameters]
    a = { normal = [1, 0.5] }
    order = { discrete = [4, 1, 2], weights = [3, 2, 5] }
    [data]
    file = "data.csv"
    inputs = ["x"]
    [outputs]
    y = { noise = 0.1 }
    """
    model = "def f(x, a, order):\n    return a * x**order"
    result = run(study + SIMULATOR, model, way, data={"x": x, "y": y})
    joint = weights * [
        stats.multivariate_normal.pdf(y, x**n, 0.25 * np.outer(x**n, x**n) + 0.01 * np.eye(6))
        for n in levels
    ]
    assert set(result.samples.order) <= set(levels)
    shares = [np.mean(result.samples.order == n) for n in levels]
    np.testing.assert_allclose(shares, joint / joint.sum(), atol=0.05)
    assert result.summary["log_evidence"] == pytest.approx(np.log(joint.sum()), abs=0.2)
    assert result.summary["map"]["order"] in levels
    expected = np.mean(result.samples.a * 0.9**result.samples.order)
    assert result.predict({"x": [0.9]})["mean"][0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("way", WAYS)
def test_an_uncertain_input_moves_the_rows_of_its_test_together(run, way):
    test, t = np.repeat(np.arange(8), 2), np.tile([0.0, 1.0], 8)
    x, sd = np.linspace(0, 1, 8)[test], np.linspace(0.02, 0.1, 8)[test]
    y = 1.2 + 1.8 * t + 3 * (x + sd * noise(8)[test] / NOISE) + noise(16)
    study = """
    [data]
    file = "data.csv"
    inputs = ["x"]
    along = "t"
    input_sd = { x = "x_sd" }
    [outputs]
    y = { noise = 0.1 }
    """
    model = "def f(x, t, a, b):\n    return a + b * t + 3 * x"
    result = run(PRIORS + study + SIMULATOR, model, way, data={"x": x, "x_sd": sd, "t": t, "y": y})
    errors = 9 * np.outer(sd, sd) * (test[:, None] == test) + 0.01 * np.eye(16)
    exact = Regression(np.c_[t**0, t], y - 3 * x, errors)
    exact.check(result, {"x": [0, 0], "t": [0, 1]}, np.array([[1, 0], [1, 1]]), test=2)


def test_an_uncertain_input_of_many_tests_needs_no_matrix_and_leaves_no_bias(tmp_path):
    rng, count = np.random.default_rng(0), 2000
    x = rng.uniform(1, 2, count)
    y = 3 * rng.normal(x, 0.25) ** 2 + rng.normal(0, 1, count)
    study = calibrant.Study(
        parameters={"a": {"uniform": [0, 10]}},
        data={"table": {"x": x, "y": y}, "inputs": ["x"], "input_sd": {"x": 0.25}},
        outputs={"y": {"noise": 1}},
        simulator={"function": lambda x, a: a * x**2, "calling": "numpy"},
        model_error="none",
        validation={"holdout": 0.05},
    )
    result = calibrant.calibrate(study, store=tmp_path)
    assert abs(result.samples.a.mean() - 3) < 3 * result.samples.a.std() < 0.07
    assert result.summary["validation"]["y"]["coverage"] > 0.88
    target = result.treatment.target()
    tracemalloc.start()
    target.log_likelihood(np.zeros((1, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count**2


@pytest.mark.parametrize("way", WAYS)
def test_an_input_that_varies_along_a_test(run, way):
    t, gains = np.linspace(0, 1, 4), np.array([[1, 0], [0, 1], [1, 1], [2, 0.5], [0.5, 2]])
    power = gains[:, :1] + gains[:, 1:] * t
    design = np.c_[np.ones(20), np.cumsum(power, axis=1).ravel() / 4]
    y = design @ [1.2, 1.8] + noise(20)
    study = """
    [data]
    file = "data.csv"
    test = "shot"
    along = "t"
    forcing = ["power"]
    [outputs]
    y = { noise = 0.1 }
    """
    model = "def f(t, power, a, b):\n    return a + b * np.cumsum(power) / 4"
    data = {"shot": np.repeat(list("ABCDE"), 4), "t": np.tile(t, 5), "power": power.ravel(), "y": y}
    result = run(PRIORS + study + SIMULATOR, model, way, data=data)
    at = pd.DataFrame(data)[4:12].iloc[::-1]
    Regression(design, y).check(result, at, design[4:12][::-1], test=4)


@pytest.mark.parametrize("way", WAYS)
def test_two_data_sets_share_a_parameter(run, way):
    x, z = np.linspace(0.5, 1, 5), np.linspace(-1, 1, 7)
    first, second = 1.2 * x + noise(5), 1.2 + 1.8 * z + noise(7)
    study = """
    [datasets.tube]
    parameters = ["a"]
    data = { file = "tube.csv", inputs = ["x"] }
    outputs = { y = { noise = 0.1 } }
    simulator = { function = "model.py:tube", calling = "CALLING" }
    [datasets.loop]
    data = { file = "loop.csv", inputs = ["z"] }
    outputs = { y = { noise = 0.1 } }
    simulator = { function = "model.py:loop", calling = "CALLING" }
    """
    model = "def tube(x, a):\n    return a * x\ndef loop(z, a, b):\n    return a + b * z"
    result = run(PRIORS + study, model, way, tube={"x": x, "y": first}, loop={"z": z, "y": second})
    exact = Regression(np.r_[np.c_[x, 0 * x], np.c_[z**0, z]], np.r_[first, second])
    exact.check(result, {"x": [0.7]}, np.array([[0.7, 0]]), dataset="tube")
    exact.check(result, {"z": [0.5]}, np.array([[1, 0.5]]), dataset="loop")
    assert list(result.summary["validation"]) == ["tube.y", "loop.y"]


def test_data_sets_share_groups_by_name(tmp_path):
    labs, offsets = np.array(list("PQRSTU")), np.linspace(-1, 1, 6)

    def source(rows, function):
        table = {"lab": labs[rows], "x": np.ones(len(rows)), "y": function(1, offsets[rows])}
        return {
            "data": {"table": table, "inputs": ["x"]},
            "outputs": {"y": {"noise": 0.01}},
            "simulator": {"function": function, "calling": "numpy"},
        }

    functions = {"tube": lambda x, a: a * x, "loop": lambda x, a: a + x}
    study = calibrant.Study(
        parameters={"a": {"normal": [0, 2]}},
        datasets={
            "tube": source([0, 1, 2, 3], functions["tube"]),
            "loop": source([3, 4, 5], functions["loop"]),
        },
        model_error={"kind": "hierarchical", "group": "lab"},
        validation={"holdout": ["loop.1"]},
    )
    calibrant.calibrate(study, store=tmp_path / "runs").save(tmp_path / "results")
    result = calibrant.load(tmp_path / "results", simulator=functions)
    assert result.validation["mean"][0] == pytest.approx(1 + offsets[3], abs=0.005)
    predicted = result.predict({"x": [2], "lab": ["P"]}, dataset="loop")
    assert predicted["mean"][0] == pytest.approx(2 + offsets[0], abs=0.005)
