import numpy as np
import pytest
from scipy import stats
from studies import codes, line_study

from calibrant import InputError, calibrate
from calibrant.emulators import emulator


def slope_study(nominal, noise=0.05, **tables):
    rng, x = np.random.default_rng(0), np.linspace(0.5, 2, 40)
    return line_study(
        {"x": x, "y": rng.normal(2 * x, 0.05)},
        parameters={"k": {"uniform": [0, 5], "nominal": nominal}},
        outputs={"y": {"noise": noise}},
        simulator={"function": lambda x, k: k * x, "calling": "numpy"},
        model_error="modular",
        **tables,
    )


@pytest.mark.parametrize(("nominal", "noise"), [(1, 0.05), (3, "infer")])
def test_the_answer_follows_the_nominal_value_and_says_so(nominal, noise):
    result = calibrate(slope_study(nominal, noise))
    assert result.summary["parameters"]["k"]["mean"] == pytest.approx(nominal, abs=0.05)
    finding = result.summary["findings"][codes(result).index("anchored")]
    assert finding["subject"] == "k"
    assert int(finding["message"].split("k by ")[1].split("%")[0]) == pytest.approx(100, abs=10)
    assert result.summary["log_evidence"] is None
    assert len(result.validation) == 40
    assert result.summary["validation"]["y"]["rmse"] == pytest.approx(0.05, rel=0.3)


def test_the_likelihood_is_the_discrepancy_tests_prediction_of_the_others():
    result = calibrate(slope_study(1))
    treatment, x, y = result.treatment, np.linspace(0.5, 2, 40), result.study.data.values
    amplitude, length = (treatment.estimates[f"y.{name}"] for name in ("amplitude", "length.x"))
    own = np.isin(np.arange(1, 41), result.summary["tests"]["calibration"])
    distance = np.sqrt(5) * np.abs(x[:, None] - x) / np.ptp(x[~own]) / length
    joint = amplitude**2 * (1 + distance + distance**2 / 3) * np.exp(-distance) + 0.05**2 * np.eye(
        40
    )
    gain = np.linalg.solve(joint[~own][:, ~own], joint[~own][:, own]).T
    given = stats.multivariate_normal(
        gain @ (y - x)[~own], joint[own][:, own] - gain @ joint[~own][:, own]
    )
    z = np.array([[-0.9], [-0.8]])
    expected = [given.logpdf((y - k * x)[own]) for k in treatment.values(z)[:, 0]]
    np.testing.assert_allclose(treatment.target().log_likelihood(z), expected, rtol=1e-6)


def test_held_out_tests_are_removed_before_the_split():
    tests = calibrate(slope_study(1, validation={"holdout": 0.2})).summary["tests"]
    assert [len(tests[role]) for role in ("calibration", "discrepancy", "holdout")] == [8, 24, 8]
    assert sorted(np.concatenate(list(tests.values()))) == list(range(1, 41))


def test_an_emulators_errors_are_correlated_however_many_rows_calibrate(monkeypatch, tmp_path):
    monkeypatch.setattr(emulator, "MOST_CORRELATED_ROWS", 5)
    study = slope_study(1, emulator={"runs": 30, "design": "lhs"}, sampler={"ess": 100})
    (prediction,) = calibrate(study, store=tmp_path).treatment.fitted.respond(np.array([[1.0]]))
    assert np.triu(prediction.covariance[0], 1).any()


def test_it_needs_nominal_values():
    with pytest.raises(InputError, match=r"parameters\.a: .*nominal"):
        line_study(model_error="modular")
