"""Past the size of the largest matrix, the findings still see that errors are correlated."""

import numpy as np
import pytest
from studies import codes, line_study

from calibrant import calibrate
from calibrant.adaptive.influence import of_posterior
from calibrant.analysis.information import information
from calibrant.analysis.linearisation import Linearisation
from calibrant.model_error.sparse import Sparse, reference
from calibrant.progress import SILENT
from calibrant.workflow.setup import opened

TESTS, ROWS, NOISE = 22, 50, 0.05
X, T = np.repeat(np.linspace(0, 1, TESTS), ROWS), np.tile(np.linspace(0, 1, ROWS), TESTS)


def plane(x, t, a, b):
    return a * x + b * t


def histories(y, data=None, **tables):
    table = {"table": {"x": X, "t": T, "y": y}, "inputs": ["x"], "along": "t"}
    defaults = {
        "data": table | (data or {}),
        "outputs": {"y": {"noise": NOISE}},
        "simulator": {"function": plane, "calling": "numpy"},
        "sampler": {"ess": 200},
    }
    return line_study(**(defaults | tables))


@pytest.mark.parametrize("wrong", [False, True])
def test_stated_correlation_is_no_model_error_and_hides_none(wrong):
    along = T[:ROWS]
    covariance = NOISE**2 * np.exp(-abs(along[:, None] - along) / 0.3)
    noise = np.random.default_rng(0).multivariate_normal(0 * along, covariance, TESTS).ravel()
    y = plane(X, T, 1, 0.5) + noise + wrong * NOISE * np.sin(15 * T)
    result = calibrate(histories(y, outputs={"y": {"noise": {"covariance": covariance}}}))
    assert isinstance(result.treatment, Sparse)
    assert codes(result) == ["model_error_ignored"] * wrong


def linearised(study, folder):
    with opened(study, folder, SILENT) as setup:
        setup.prepare()
        treatment = setup.treatment()
    point = np.append([1, 0.5], treatment.state.get("reference.0", []))[None]
    rng = np.random.default_rng(0)
    return Linearisation(treatment, point * rng.normal(1, 0.01, (9, point.size)), point, rng)


def assert_same_information(found, exact, tolerance):
    assert found["bits"] == pytest.approx(exact["bits"], rel=tolerance)
    for label, figures in exact["tests"].items():
        assert found["tests"][label]["widening"] == pytest.approx(figures["widening"], tolerance)


def test_information_under_a_discrepancy_is_the_exact_process(tmp_path):
    y = np.random.default_rng(0).normal(plane(X, T, 1, 0.5) + 0.2 * np.sin(5 * (X + T)), NOISE)
    study = histories(y, model_error="koh")
    linear = linearised(study, tmp_path)
    assert isinstance(linear.treatment, Sparse)
    state = {key: x for key, x in linear.treatment.state.items() if "reference" not in key}
    exact = study.method.treatment(linear.treatment.problem, state)
    right = Linearisation(exact, linear.values, linear.point, linear.rng)
    assert_same_information(information(linear), information(right), 0.01)
    assert linear.residuals @ linear.residuals == pytest.approx(sum(right.residuals**2), 0.01)


def test_an_uncertain_input_moves_a_whole_test_without_a_matrix(tmp_path, monkeypatch):
    y = np.random.default_rng(0).normal(plane(X, T, 1, 0.5), NOISE)
    study = histories(y, {"input_sd": {"x": 0.1}})
    found = linearised(study, tmp_path)
    figures = information(found)
    assert "same_test" not in vars(found.treatment.problem.blocks[0])
    monkeypatch.setattr(reference, "MOST_EXACT_CELLS", len(y))
    assert_same_information(figures, information(linearised(study, tmp_path)), 1e-4)


def test_an_emulators_error_pulls_as_under_the_exact_process(tmp_path):
    y = np.random.default_rng(0).normal(plane(X, T, 1, 0.5) + 0.2 * np.sin(5 * (X + T)), NOISE)
    study = histories(y, model_error="koh")
    linear = linearised(study, tmp_path)
    state = {key: x for key, x in linear.treatment.state.items() if "reference" not in key}
    found, right = (
        of_posterior(each, linear.values[:3], np.random.default_rng(0)).influence.pull
        for each in (linear.treatment, study.method.treatment(linear.treatment.problem, state))
    )
    assert np.linalg.norm(found - right) < 0.05 * np.linalg.norm(right)
