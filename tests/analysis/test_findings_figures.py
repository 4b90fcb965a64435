"""The figures behind the findings against closed forms, and the checks' false alarms."""

import json

import numpy as np
import pytest
from scipy.special import ndtr
from studies import design, line_data, line_study

from calibrant import InputError, calibrate
from calibrant.analysis.extrapolation import outside
from calibrant.analysis.information import information
from calibrant.analysis.linearisation import Linearisation
from calibrant.analysis.modes import separate
from calibrant.analysis.residuals import Surprises, _pattern, outlying
from calibrant.parameters import Continuous, Parameter, Parameters
from calibrant.workflow.sensitivity import share_sensitivity

QUICK = {"sampler": {"ess": 200, "max_draws": 4000}, "validation": {"holdout": [2]}}


def linearised(result):
    values = result.fit.values
    return Linearisation(result.treatment, values, values[:1], np.random.default_rng(0))


def assert_lost(figures, matrix, covariance, dropped, tolerance=0.01):
    """Against the posterior of a linear model, worked out again without those cells."""

    def precision(kept):
        weighted = np.linalg.solve(covariance[np.ix_(kept, kept)], matrix[kept])
        return np.eye(2) + matrix[kept].T @ weighted

    whole, rest = precision(np.ones(len(matrix), bool)), precision(~dropped)
    bits = np.log2(np.linalg.det(whole) / np.linalg.det(rest)) / 2
    assert figures["bits"] == pytest.approx(bits, rel=tolerance)
    if "widening" in figures:
        ratios = np.sqrt(np.diag(np.linalg.inv(rest)) / np.diag(np.linalg.inv(whole)))
        assert list(figures["widening"].values()) == pytest.approx(ratios, rel=tolerance)


def in_threes(**tables):
    table = line_data(18) | {"test": np.repeat(np.arange(1, 7), 3)}
    data = {"table": table, "inputs": [], "along": "x", "test": "test"}
    kept = table["test"] != 2
    return line_study(data=data, **QUICK, **tables), table["x"][kept], table["test"][kept]


def test_information_of_tests_and_outputs_with_independent_noise():
    table = line_data(6)
    x = np.delete(table["x"], 1)
    study = line_study(
        table | {"w": np.ones(6)},
        outputs={"y": {"noise": 0.3}, "w": {"noise": 0.5}},
        simulator={"function": lambda x, a, b: {"y": a + b * x, "w": a + 0 * x}},
        **QUICK,
    )
    found = calibrate(study).summary["information"]
    matrix = np.vstack([design(x), design(0 * x)])
    covariance, cell = np.diag(np.repeat([0.3, 0.5], 5) ** 2), np.arange(10)
    assert_lost(found, matrix, covariance, cell >= 0)
    assert_lost(found["outputs"]["y"], matrix, covariance, cell < 5)
    assert_lost(found["tests"]["6"], matrix, covariance, cell % 5 == 4)
    assert_lost(found["tests"]["6"]["outputs"]["w"], matrix, covariance, cell == 9)
    assert found["tests"]["6"]["outputs"]["w"]["misfit"] == pytest.approx(1 / 0.5)
    assert set(found["best_tests"]["b"][:2]) == {"1", "6"}


def test_information_under_a_discrepancy():
    study, x, test = in_threes(model_error="koh")
    linear = linearised(calibrate(study))
    ((_, covariance),) = linear.treatment.moments(linear.point)
    for label, figures in information(linear)["tests"].items():
        assert_lost(figures, design(x), covariance[0], test == int(label))


def test_information_where_a_tests_rows_share_a_draw():
    study, x, test = in_threes(model_error={"kind": "hierarchical", "parameters": ["a"]})
    result = calibrate(study)
    spread = np.mean((result.draws["a"] - result.draws["a.centre"]) ** 2)
    covariance = 0.3**2 * np.eye(len(x)) + spread * (test[:, None] == test)
    for label, figures in result.summary["information"]["tests"].items():
        # Both spreads are estimates from about a thousand draws.
        assert_lost(figures, design(x), covariance, test == int(label), tolerance=0.15)


def test_the_summary_stays_small():
    result = calibrate(line_study(line_data(3000), **QUICK))
    found = result.summary["information"]
    assert (len(found["tests"]), found["tests_omitted"]) == (200, 2799)
    assert {"1", "3000"} <= set(found["tests"])
    assert len(json.dumps(found)) < 30_000


def test_prior_sensitivity_is_the_slope_of_the_conjugate_posterior():
    table = line_data(4)
    priors = {"a": {"normal": [0, 0.3]}, "b": {"normal": [0, 0.3]}}
    study = line_study(table, parameters=priors, sampler={"ess": 8000})
    found = calibrate(study).summary["prior_sensitivity"]
    matrix = design(table["x"])

    def posterior(power):
        covariance = np.linalg.inv(matrix.T @ matrix + power * np.eye(2)) * 0.3**2
        return covariance @ matrix.T @ table["y"] / 0.3**2, np.sqrt(np.diag(covariance))

    (mean, sd), (moved, widened) = posterior(1), posterior(2**0.001)
    for j, figures in enumerate(found.values()):
        own = figures["parameters"]
        assert own["shift"] == pytest.approx(1000 * (moved - mean)[j] / sd[j], abs=0.05)
        assert own["widening"] == pytest.approx((widened[j] / sd[j]) ** 1000, abs=0.05)
        assert figures["model_error"] == {"shift": 0, "widening": 1}


def test_other_calibration_shares():
    priors = {"a": {"normal": [0, 1], "nominal": 1}, "b": {"normal": [0, 1], "nominal": 0}}
    study = line_study(line_data(21), parameters=priors, model_error="modular", **QUICK)
    rows = share_sensitivity(study, [0.5, 0.25])
    assert [row["calibration_tests"] for row in rows] == [5, 5, 10, 10]
    other = calibrate(study.changed(model_error={"kind": "modular", "calibration_share": 0.5}))
    assert rows[2]["mean"] == other.summary["parameters"]["a"]["mean"]
    assert rows[2]["shift"] == (rows[2]["mean"] - rows[0]["mean"]) / rows[0]["sd"]
    with pytest.raises(InputError, match="25 is not a share"):
        share_sensitivity(study, [25])
    with pytest.raises(InputError, match='Only kind = "modular"'):
        share_sensitivity(line_study())


def count_modes(points):
    priors = (Parameter(f"p{j}", Continuous(-100, 100), 0) for j in range(points.shape[1]))
    return len(separate(Parameters(tuple(priors)), points))


@pytest.mark.parametrize("count", [400, 3000])
def test_one_mode_of_any_shape_is_one(count):
    rng = np.random.default_rng(count)
    for _ in range(15):
        u, v = rng.standard_normal((2, count))
        angle = 2 * np.pi * ndtr(u)
        ring = (1 + 0.01 * v) * np.array([np.cos(angle), np.sin(angle)])
        shapes = [(u, v), (ndtr(u), ndtr(v)), (u, u**2 + 0.1 * v), (u, v * np.exp(u)), ring]
        assert [count_modes(np.transpose(each)) for each in shapes] == [1] * 5


def test_modes_that_are_light_narrow_many_or_oblique():
    rng = np.random.default_rng(0)
    u, v = rng.standard_normal((2, 2000))
    side = rng.random(2000)
    assert count_modes(np.column_stack([np.where(side < 0.05, 9 + u / 100, u), v])) == 2
    assert count_modes(np.column_stack([u + 10 * (side > 0.5), v + 10 * (side % 0.5 > 0.25)])) == 4
    assert count_modes(np.column_stack([10 * u, 10 * u + v / 10 + (side > 0.5)])) == 2


@pytest.mark.parametrize("count", [10, 300])
def test_noise_alone_seldom_makes_an_outlier_or_a_pattern(count):
    rng, trials, alarms = np.random.default_rng(count), 400, np.zeros(2)
    tests = np.arange(count) // 2
    for _ in range(trials):
        noise, (x, w) = rng.standard_normal(count), rng.random((2, count))
        cells = Surprises(tests, np.full(count, "y"), noise, noise)
        alarms += bool(outlying(cells)), bool(_pattern(noise, {"x": x, "w": w}, tests, 0.005))
    # Two are expected of each at most, and seven would have a chance under 0.5%.
    assert alarms.max() < 7


@pytest.mark.parametrize(
    ("tested", "asked", "expected"),
    [
        ({"x": [0, 5, 10]}, {"x": [-1, 10.2, 11]}, [True, False, True]),
        ({"x": [3, 3]}, {"x": [3, 4]}, [False, True]),
        ({"x": [1e-3, 1, 1e3]}, {"x": [1e-6, 9e-4]}, [True, False]),
        ({"fuel": ["A", "B"]}, {"fuel": ["B", "C"]}, [False, True]),
        ({"x": [0, 1, 2], "w": [0, 11, 20]}, {"x": [0, 1.5], "w": [20, 15]}, [True, False]),
    ],
)
def test_what_lies_outside_the_tests(tested, asked, expected):
    tested, asked = ({k: np.array(v) for k, v in each.items()} for each in (tested, asked))
    assert outside(tested, asked, 0.05).rows.tolist() == expected
