"""A whole calibration against the conjugate linear model."""

import numpy as np
import pytest
from scipy import integrate, stats
from studies import codes, conjugate, design, figures, line_data, line_study

from calibrant import calibrate
from calibrant.errors import SimulatorError

DATA = line_data()
X, Y = design(DATA["x"]), DATA["y"]
MEAN, COVARIANCE = conjugate(X, Y, 0.09 * np.eye(len(Y)))
SD = np.sqrt(np.diag(COVARIANCE))


@pytest.fixture(scope="module")
def result():
    return calibrate(line_study(sampler={"ess": 4000}))


def test_the_summary_is_the_conjugate_posterior(result):
    assert result.summary["converged"]
    assert figures(result, "ess").min() >= 4000
    for key, sds, tolerance in [
        ("mean", 0, 0.06),
        ("mode", 0, 0.3),
        ("q025", -1.96, 0.17),
        ("q975", 1.96, 0.17),
    ]:
        np.testing.assert_allclose((figures(result, key) - MEAN) / SD, sds, atol=tolerance)
    np.testing.assert_allclose(figures(result, "sd"), SD, rtol=0.05)
    np.testing.assert_allclose((list(result.summary["map"].values()) - MEAN) / SD, 0, atol=0.02)


def test_the_evidence_is_the_marginal_density(result):
    exact = stats.multivariate_normal(cov=X @ X.T + 0.09 * np.eye(len(Y))).logpdf(Y)
    assert result.summary["log_evidence"] == pytest.approx(exact, abs=0.03)


@pytest.mark.filterwarnings("ignore:2 of 3 rows lie outside")
def test_predictions_have_the_closed_form_parts(result):
    x = np.array([-1.0, 1.0, 5.0])
    spread = np.sqrt(np.diag(design(x) @ COVARIANCE @ design(x).T))
    for noise in (0.3, 0.0):
        predicted = result.predict({"x": x}, noise=bool(noise))
        sd = np.hypot(spread, noise)
        np.testing.assert_allclose((predicted["mean"] - design(x) @ MEAN) / spread, 0, atol=0.13)
        np.testing.assert_allclose(predicted["sd_posterior"], spread, rtol=0.09)
        np.testing.assert_allclose(predicted["sd_noise"], noise)
        np.testing.assert_allclose((predicted["q975"] - design(x) @ MEAN) / sd, 1.96, atol=0.3)
        parts = predicted.filter(like="sd_").to_numpy()
        np.testing.assert_allclose(np.linalg.norm(parts, axis=1), predicted["sd"])


@pytest.mark.parametrize("far", [2.0, 40.0], ids=["reweighted", "refitted"])
@pytest.mark.parametrize("seed", range(4))
def test_leaving_each_test_out_equals_refitting(far, seed):
    x = np.append(DATA["x"][:-1], far)
    y = np.append(Y[:-1], 1 - 0.5 * far)
    scored = calibrate(line_study({"x": x, "y": y}).changed(seed=seed)).validation
    for i, row in scored.iterrows():
        rest = np.arange(len(x)) != i
        mean, covariance = conjugate(design(x[rest]), y[rest], 0.09 * np.eye(len(x) - 1))
        there = design(x)[i]
        exact = stats.norm(there @ mean, np.sqrt(there @ covariance @ there + 0.09))
        assert row["mean"] == pytest.approx(exact.mean(), abs=0.3 * exact.std())
        assert row["sd"] == pytest.approx(exact.std(), rel=0.2)
        z = (y[i] - row["mean"]) / row["sd"]
        crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
        assert row["crps"] == pytest.approx(row["sd"] * crps, abs=0.05 * row["sd"])


def test_held_out_tests_do_not_reach_the_posterior():
    spoilt = DATA | {"y": np.where(np.arange(len(Y)) == 2, 100.0, Y)}
    result = calibrate(line_study(spoilt, validation={"holdout": [3]}))
    mean, _ = conjugate(np.delete(X, 2, 0), np.delete(Y, 2), 0.09 * np.eye(len(Y) - 1))
    np.testing.assert_allclose((figures(result, "mean") - mean) / SD, 0, atol=0.15)
    assert result.summary["tests"]["holdout"] == [3]
    scores = result.summary["validation"]["y"]
    assert scores["coverage"] == 0
    assert scores["rmse_nominal"] == pytest.approx(100)


def test_inferred_noise_has_the_posterior_that_quadrature_gives():
    def density(sd):
        marginal = stats.multivariate_normal(cov=X @ X.T + sd**2 * np.eye(len(Y)))
        return marginal.pdf(Y) * stats.expon(scale=Y.std()).pdf(sd)

    evidence = integrate.quad(density, 0.01, 3)[0]
    mean = integrate.quad(lambda sd: sd * density(sd), 0.01, 3)[0] / evidence
    summary = calibrate(line_study(outputs={"y": {"noise": "infer"}})).summary
    noise = summary["model_error_parameters"]["y.noise"]
    assert noise["mean"] == pytest.approx(mean, abs=4 * noise["sd"] / np.sqrt(noise["ess"]))
    assert summary["log_evidence"] == pytest.approx(np.log(evidence), abs=0.06)


def test_a_log_output_is_the_same_model_in_logs(result):
    logged = calibrate(
        line_study(
            DATA | {"y": np.exp(Y)},
            outputs={"y": {"noise": 0.3, "transform": "log"}},
            simulator={"function": lambda x, a, b: np.exp(a + b * x), "calling": "numpy"},
        )
    )
    np.testing.assert_allclose((figures(logged, "mean") - MEAN) / SD, 0, atol=0.13)
    expected = result.summary["log_evidence"] - Y.sum()
    assert logged.summary["log_evidence"] == pytest.approx(expected, abs=0.06)
    there = design([1.0])[0]
    exact = stats.lognorm(np.sqrt(there @ COVARIANCE @ there + 0.09), scale=np.exp(there @ MEAN))
    predicted = logged.predict({"x": [1.0]}).iloc[0]
    np.testing.assert_allclose(
        predicted[["mean", "sd", "q025", "q975"]].astype(float),
        [exact.mean(), exact.std(), *exact.interval(0.95)],
        rtol=0.03,
    )


def test_failed_runs_are_rejected_and_reported():
    def picky(x, a, b):
        if b > -0.4:
            raise ValueError("b is too large")
        return a + b * x

    result = calibrate(
        line_study(simulator=picky, parameters={"a": {"normal": [0, 1]}, "b": {"uniform": [-2, 0]}})
    )
    assert result.samples["b"].max() <= -0.4
    assert result.summary["simulator_runs"]["failed"] > 0
    assert (
        "b is too large"
        in result.summary["findings"][codes(result).index("failed_runs")]["message"]
    )


def test_a_seed_fixes_every_number():
    first, again, other = (calibrate(line_study(seed=seed)).summary for seed in (1, 1, 2))
    assert first == again
    assert first["parameters"] != other["parameters"]


def test_a_prediction_names_the_row_that_a_function_raises_for():
    def tabulated(x, a, b):
        if np.max(x) > 5:
            raise ValueError("beyond the table")
        return a + b * x

    result = calibrate(line_study(simulator={"function": tabulated, "calling": "numpy"}))
    with pytest.raises(SimulatorError, match=r"row 5\b"):
        result.predict({"x": [0, 1, 2, 3, 9, 4, 1]})
