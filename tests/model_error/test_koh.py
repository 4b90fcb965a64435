import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process.kernels import Matern
from studies import design, figures, line_data, line_study

from calibrant import calibrate


def profile(x, s, a, b, idle):
    return a * x + b * s**2 + 0 * idle


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    x, s = np.repeat(np.linspace(0, 1, 8), 4), np.tile(np.linspace(0, 1, 4), 8)
    y = profile(x, s, 1, 2, 0) + 0.5 * np.sin(5 * x + 3 * s) + np.repeat(rng.normal(0, 0.1, 8), 4)
    study = line_study(
        parameters={name: {"uniform": [-5, 5]} for name in ("a", "b", "idle")},
        data={"table": {"x": x, "s": s, "y": rng.normal(y, 0.05)}, "inputs": ["x"], "along": "s"},
        outputs={"y": {"noise": 0.05}},
        simulator={"function": profile, "calling": "numpy"},
        model_error=None,
    )
    return calibrate(study)


def kernel(values, first, second, measured):
    """Written out independently. Rows are (x, s), already in the unit box."""
    amplitude, length_x, length_s, own, own_length = values[3:]

    def shapes(rows):
        slopes = np.column_stack([rows[:, 0], rows[:, 1] ** 2])
        return slopes / np.sqrt(np.mean([measured[:, 0] ** 2, measured[:, 1] ** 4], axis=1))

    smooth = Matern([length_x, length_s], nu=2.5)(first, second)
    within = Matern(own_length, nu=2.5)(first[:, 1:], second[:, 1:]) * (
        first[:, :1] == second[:, 0]
    )
    return amplitude**2 * (smooth + shapes(first) @ shapes(second).T / 2) + own**2 * within


def rows_and_residuals(result, values):
    rows = np.column_stack(list(result.study.data.columns_of("y").values()))
    return rows, result.study.data.values - profile(*rows.T, *values[:3])


def test_it_is_the_default_and_names_its_unknowns(result):
    assert result.summary["model_error"] == "koh"
    assert result.summary["converged"]
    expected = ["amplitude", "length.x", "length.s", "test_amplitude", "test_length"]
    assert list(result.summary["model_error_parameters"]) == [f"y.{each}" for each in expected]


def test_the_likelihood_is_the_stated_gaussian(result):
    z = np.random.default_rng(1).normal(size=(5, 8))
    expected = []
    for values in result.treatment.values(z):
        rows, residuals = rows_and_residuals(result, values)
        covariance = kernel(values, rows, rows, rows) + 0.05**2 * np.eye(len(rows))
        expected.append(stats.multivariate_normal(cov=covariance).logpdf(residuals))
    np.testing.assert_allclose(result.treatment.target().log_likelihood(z), expected, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:1 of 3 rows lies outside")
def test_predictions_equal_conditioning_on_every_draw(result):
    new = np.array([[0.2, 0.5], [0.65, 0.1], [1.3, 1.0]])
    means, variances = [], []
    for values in result.fit.values[::4]:
        rows, residuals = rows_and_residuals(result, values)
        cross = kernel(values, new, rows, rows)
        gain = cross @ np.linalg.inv(kernel(values, rows, rows, rows) + 0.05**2 * np.eye(len(rows)))
        means.append(profile(*new.T, *values[:3]) + gain @ residuals)
        variances.append(np.diag(kernel(values, new, new, rows) - gain @ cross.T))
    sd = np.sqrt(np.var(means, axis=0) + np.mean(variances, axis=0))
    predicted = result.predict({"x": new[:, 0], "s": new[:, 1]}, noise=False)
    np.testing.assert_allclose((predicted["mean"] - np.mean(means, axis=0)) / sd, 0, atol=0.25)
    np.testing.assert_allclose(predicted["sd"], sd, rtol=0.2)


def test_a_parameter_with_no_effect_keeps_its_prior(result):
    idle = result.summary["parameters"]["idle"]
    assert idle["sd"] == pytest.approx(10 / np.sqrt(12), rel=0.08)


def test_intervals_hold_the_truth_that_none_misses():
    """The error is a random smooth curve, partly of the same shape as the parameters' effects."""
    held = {"koh": [], "none": []}
    for seed in range(10):
        rng, table = np.random.default_rng(seed), line_data(30, 0.03, seed)
        table["y"] += 0.3 * np.sin(rng.uniform(2, 5) * table["x"] + rng.uniform(0, 6.3))
        for kind, hits in held.items():
            tables = {"outputs": {"y": {"noise": 0.03}}, "validation": {"holdout": [15]}}
            found = calibrate(line_study(table, model_error=kind, sampler={"ess": 200}, **tables))
            hits += list(
                (figures(found, "q025") < [1, -0.5]) & (figures(found, "q975") > [1, -0.5])
            )
    assert sum(held["koh"]) >= 17  # fewer of 20 has a chance of 1.6% at a true 95%
    assert sum(held["none"]) <= 10


def test_with_no_inputs_the_default_is_none():
    study = line_study(
        data={"table": {"y": design([1.0, 2.0])[:, 1]}},
        simulator=lambda a, b: a + b,
        model_error=None,
    )
    assert study.method.kind == "none"
