"""Outputs whose noise, or whose model error, goes together."""

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process.kernels import Matern
from studies import conjugate, figures, line_study

from calibrant import InputError, calibrate, load
from calibrant.model_error.none import NoiseAndInputError, NoiseOnly
from calibrant.model_error.sparse import Sparse, reference
from calibrant.numerics.kernels import correlation_matrix
from calibrant.progress import SILENT
from calibrant.workflow.setup import opened

X, T = np.repeat(np.linspace(0, 1, 8), 3), np.tile([0, 0.5, 1], 8)
DESIGN = np.vstack([np.column_stack([X, T]), np.column_stack([1 + 0 * X, -X])])
Y = DESIGN @ [1, 0.5] + np.random.default_rng(0).normal(0, 0.1, 48)
Y[[4, 30, 31]] = np.nan
KEPT, TESTS = ~np.isnan(Y), np.tile(np.repeat(np.arange(8), 3), 2)


def pair(x, t, a, b):
    return {"y": a * x + b * t, "w": a - b * x + 0 * t}


def study(noise, **tables):
    table = {"x": X, "t": T, "y": Y[:24], "w": Y[24:]}
    defaults = {
        "data": {"table": table, "inputs": ["x"], "along": "t"},
        "outputs": {"y": {"noise": noise}, "w": {"noise": noise}},
        "simulator": {"function": pair, "calling": "numpy"},
    }
    return line_study(**(defaults | tables))


def treatment_of(study, folder):
    with opened(study, folder, SILENT) as setup:
        setup.prepare()
        return setup.treatment()


def covariances(side):
    """A matrix of this side, and what it means for all 48 cells."""
    root = np.random.default_rng(side).normal(size=(side, side + 2)) + 0.7
    matrix, rows = 0.01 * root @ root.T / side, side // 2
    output, row = np.divmod(np.arange(48), 24)
    place = output * rows + row % rows
    return matrix, matrix[np.ix_(place, place)] * (row[:, None] // rows == row // rows)


def log_density(covariance, values, kept=KEPT):
    normal = stats.multivariate_normal(cov=covariance[np.ix_(kept, kept)])
    return normal.logpdf((Y - values[:, :2] @ DESIGN.T)[:, kept])


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "patched"])
@pytest.mark.parametrize("side", [2, 6, 48], ids=["row", "test", "all"])
def test_a_noise_covariance_is_the_likelihoods(side, sparse, tmp_path, monkeypatch):
    if sparse:
        monkeypatch.setattr(reference, "MOST_EXACT_CELLS", 10)
        monkeypatch.setattr(reference, "PATCH", 12)
    matrix, whole = covariances(side)
    treatment = treatment_of(study({"covariance": matrix}), tmp_path)
    assert isinstance(treatment, Sparse) == sparse
    z = np.random.default_rng(1).normal(size=(3, 2))
    everything, rest = log_density(whole, z), log_density(whole, z, KEPT & (TESTS != 2))
    np.testing.assert_allclose(treatment.target().log_likelihood(z), everything)
    np.testing.assert_allclose(treatment.leave_out(z).log_density[:, 2], everything - rest)
    muted = treatment.without(2).target().log_likelihood(z)
    np.testing.assert_allclose(np.diff(muted), np.diff(rest), rtol=1e-6)


@pytest.mark.parametrize("kind", ["koh", "modular"])
def test_a_discrepancy_comes_on_top_of_the_covariance(kind, tmp_path):
    matrix, whole = covariances(6)
    priors = {name: {"normal": [0, 1], "nominal": 0.5} for name in "ab"}
    given = study({"covariance": matrix}, model_error=kind, parameters=priors)
    treatment = treatment_of(given, tmp_path)
    ((_, spread),) = treatment.moments(treatment.values(np.zeros((1, len(treatment.names)))))
    kept = KEPT & np.isin(TESTS + 1, treatment.fitted.data.labels)
    first = len(treatment.fitted.data.series["y"])
    np.testing.assert_allclose(spread[0, :first, first:], whole[kept][:, kept][:first, first:])


def test_a_covariance_file_gives_the_conjugate_posterior_and_is_saved(tmp_path):
    matrix, whole = covariances(6)
    np.savetxt(file := tmp_path / "noise.csv", matrix, delimiter=",")
    result = calibrate(study({"covariance": str(file)}, validation={"holdout": [3]}))
    kept = KEPT & (TESTS != 2)
    mean, covariance = conjugate(DESIGN[kept], Y[kept], whole[kept][:, kept])
    sd = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose((figures(result, "mean") - mean) / sd, 0, atol=0.13)
    np.testing.assert_allclose(figures(result, "sd"), sd, rtol=0.09)
    result.save(tmp_path / "out")
    file.unlink()
    again, z = load(tmp_path / "out", simulator=pair), np.zeros((1, 2))
    assert again.treatment.target().log_likelihood(z) == pytest.approx(log_density(whole, z, kept))
    typical = [np.mean(whole.diagonal()[own][KEPT[own]]) for own in (slice(24), slice(24, None))]
    np.testing.assert_allclose(again.predict({"x": [0.5], "t": [0]})["sd_noise"] ** 2, typical)


@pytest.mark.parametrize(
    "text",
    [
        "4 1\n1 9\n",
        "# noise\r\n4\t1\r\n\r\n1\t9\r\n",
        "4,0;1\n1;9,0\n",
        "W,Y\nm2,m2\n9,1\n1,4\n",
        "w,9,1\ny,1,4\n",
        ",4,,1\n,1,,9\n",
        "Noise,,\n,y,w\ny,4,1\nw,1,9\n,,\n",
        ",0,1\n0,4,1\n1,1,9\n",
    ],
)
def test_a_matrix_may_be_saved_in_many_ways(text, tmp_path):
    (file := tmp_path / "noise.csv").write_text(text)
    dataset = study({"covariance": str(file)}).data.datasets[0]
    assert [each.noise[0] for each in dataset.series] == [2, 3]
    assert dataset.links[0].correlation[0, 1] == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 0\n0 1 0\n0 0 1", "has 3 rows. Give it 2 for each row, 48 for all the rows, 6 for"),
        ("1 0 0\n0 1 0", "2 rows of 3 numbers"),
        ("1\n0 1", "line 1: The matrix has 2 columns"),
        ("1 0.2\n0.3 1", "row 1, column 2: The covariance is not symmetric"),
        ("1 1\n1 1", "row 2: The covariance is not positive definite"),
        ("1 0\n0 -1", "row 2, column 2: The variance is -1"),
        ("1 0\n0 nan", "line 2: .*not a finite number"),
        ("", "no numbers"),
    ],
)
def test_a_bad_matrix_is_refused_by_its_place(text, message, tmp_path):
    (file := tmp_path / "noise.csv").write_text(text)
    with pytest.raises(InputError, match=f"noise.csv.*{message}"):
        study({"covariance": str(file)})


@pytest.mark.parametrize("kind", ["embedded", "hierarchical"])
def test_a_treatment_that_would_drop_the_correlation_refuses(kind):
    with pytest.raises(InputError, match=r"model_error\.kind: The noise of y is correlated"):
        study({"covariance": covariances(2)[0]}, model_error=kind)


def test_an_uncertain_input_needs_no_matrix(tmp_path):
    table = {"x": X, "t": T, "y": Y[:24], "w": Y[24:]}
    data = {"table": table, "inputs": ["x"], "along": "t", "input_sd": {"x": 0.2}}
    quick = treatment_of(study("infer", data=data), tmp_path)
    assert isinstance(quick, NoiseAndInputError)
    dense, z = NoiseOnly(quick.problem), np.random.default_rng(0).normal(size=(3, 4))
    for ask in (
        lambda each: [each.target().log_likelihood(z), each.pointwise(each.values(z))],
        lambda each: each.leave_out(each.values(z)),
    ):
        for found, right in zip(ask(quick), ask(dense), strict=True):
            np.testing.assert_allclose(found, right)


def test_partial_correlations_are_what_they_say():
    (matrix,) = correlation_matrix(np.array([[0.6, -0.5, 0.3]]), 3)
    precision = np.linalg.inv(matrix)
    np.testing.assert_allclose([*matrix[0], *matrix.diagonal()], [1, 0.6, -0.5, 1, 1, 1])
    assert -precision[1, 2] / np.sqrt(precision[1, 1] * precision[2, 2]) == pytest.approx(0.3)


def test_a_shared_discrepancy_is_the_stated_gaussian(tmp_path):
    treatment = treatment_of(study(0.1, model_error={"shared": True}), tmp_path)
    assert treatment.names[-1] == "y+w.correlation"
    z = np.random.default_rng(0).normal(size=(1, 10))
    values, output, rows = treatment.values(z), np.repeat([0, 1], 24), np.tile([X, T], 2).T
    shared, lengths, own, (own_length, rho) = values[0, 2:].reshape(4, 2)
    sizes = [np.sqrt(2 * np.mean(DESIGN[KEPT & (output == i)] ** 2, axis=0)) for i in (0, 1)]
    shapes, link = DESIGN / np.array(sizes)[output], np.where(output[:, None] == output, 1, rho)
    smooth = link * Matern(lengths, nu=2.5)(rows) + link**2 * (shapes @ shapes.T)
    within = link * Matern(own_length, nu=2.5)(rows[:, 1:]) * (TESTS[:, None] == TESTS)
    whole = np.outer(*[shared[output]] * 2) * smooth + np.outer(*[own[output]] * 2) * within
    expected = log_density(whole + 0.01 * np.eye(48), values)
    np.testing.assert_allclose(treatment.target().log_likelihood(z), expected, rtol=1e-3)


def test_a_measured_output_fills_the_gap_in_another():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 30)
    error, gap = 0.3 * np.sin(12 * x), (x > 0.5) & (x < 0.95)
    true = {"y": x + error, "w": 1 - 0.5 * x - 2 * error}
    table = {"x": x, "y": rng.normal(true["y"], 0.02), "w": rng.normal(true["w"], 0.02)}
    table["w"][gap] = np.nan
    tables = {
        "data": {"table": table, "inputs": ["x"]},
        "simulator": {"function": lambda x, a, b: pair(x, 0, a, b), "calling": "numpy"},
        "sampler": {"ess": 200},
        "validation": {"holdout": [2]},
    }
    missed = []
    for shared in (False, True):
        result = calibrate(study(0.02, model_error={"shared": shared}, **tables))
        predicted = result.predict({"x": x[gap]}, noise=False).query("output == 'w'")
        assert (abs(predicted["mean"] - true["w"][gap]) < 3 * predicted["sd"]).all()
        missed.append(np.linalg.norm(predicted["mean"] - true["w"][gap]))
    assert result.summary["model_error_parameters"]["y+w.correlation"]["q975"] < -0.5
    assert missed[1] < missed[0] / 3
