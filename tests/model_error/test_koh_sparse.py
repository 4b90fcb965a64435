"""The approximation for many cells, made to work on few so that dense matrices can check it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from studies import line_study

from calibrant import calibrate, load
from calibrant.model_error.sparse import Sparse, block, reference
from calibrant.numerics import gaussian
from calibrant.numerics.patched import Patched
from calibrant.progress import SILENT
from calibrant.workflow.setup import opened
from calibrant.workflow.waves import make_runs


def curve(x, t, a, b):
    return {"y": a * x + b * t**2, "w": a - b * t * x}


def histories(tests=6, rows=20, wiggles=3, outputs=None, **tables):
    rng = np.random.default_rng(0)
    x, t = np.repeat(np.linspace(0, 1, tests), rows), np.tile(np.linspace(0, 1, rows), tests)
    error = 0.2 * np.sin(wiggles * (t + 0.7 * x)) + np.repeat(rng.normal(0, 0.03, tests), rows)
    table = {name: rng.normal(y + error, 0.05) for name, y in curve(x, t, 1, 0.5).items()}
    defaults = {
        "data": {"table": {"x": x, "t": t, **table}, "inputs": ["x"], "along": "t"},
        "outputs": outputs or {"y": {"noise": 0.05}},
        "simulator": {"function": curve, "calling": "numpy"},
        "model_error": "koh",
    }
    return line_study(**(defaults | tables))


def both(study, folder):
    """The sparse treatment, the exact one, and the values at which the first is fixed."""
    with opened(study, folder, SILENT) as setup:
        setup.prepare()
        make_runs(setup)
        sparse = setup.treatment()
    assert isinstance(sparse, Sparse)
    state = {key: x for key, x in sparse.state.items() if not key.startswith("reference")}
    references = [x for key, x in sparse.state.items() if key.startswith("reference")]
    centre = np.concatenate([state["first_fit"], *references])[None]
    return sparse, study.method.treatment(sparse.problem, state), centre


def coordinates(treatment, values):
    priors = [each.prior for each in (*treatment.problem.parameters.calibrated, *treatment.extras)]
    z = np.linspace(-7, 7, 200_001)
    pairs = zip(priors, values[0], strict=True)
    return np.array([[np.interp(value, prior.from_normal(z), z) for prior, value in pairs]])


@pytest.fixture
def small(monkeypatch):
    for name, value in {"MOST_EXACT_CELLS": 50, "PATCH": 32, "LONGEST_PATCH": 64}.items():
        monkeypatch.setattr(reference, name, value)


@pytest.mark.parametrize("sizes", [[1] * 24, [3, 5, 8, 8], [16, 4, 4]])
def test_patches_and_a_basis_equal_their_dense_matrix(sizes):
    rng = np.random.default_rng(0)
    order, basis, root = rng.permutation(24), rng.normal(size=(24, 5)), rng.normal(size=(24, 24))
    patch, group = np.empty((2, 24), dtype=int)
    patch[order], group[order] = np.arange(24) // 8, np.repeat(np.arange(len(sizes)), sizes)
    local, inner = root @ root.T * (patch[:, None] == patch), np.cov(rng.normal(size=(5, 9)))
    patched = Patched.of(np.split(order, 3), lambda cells: local[np.ix_(cells, cells)], basis)
    residuals, dense = rng.normal(size=(3, 24)), local + basis @ inner @ basis.T
    signal = patched.mixing @ inner @ patched.mixing.T
    summaries, rest = patched.split(residuals)
    density = stats.multivariate_normal(cov=np.eye(5) + signal).logpdf(summaries)
    np.testing.assert_allclose(
        density + patched.rest_normaliser - np.sum(rest**2, axis=1) / 2,
        stats.multivariate_normal(cov=dense).logpdf(residuals),
    )
    expected = gaussian.leave_groups_out(residuals, np.stack([dense] * 3), group, len(sizes))
    for found, right in zip(
        patched.leave_groups_out(residuals, signal, group), expected, strict=True
    ):
        np.testing.assert_allclose(found, right)


def test_a_patch_that_round_off_spoils_is_repaired():
    spoilt = np.ones((3, 3)) - 1e-12 * np.eye(3)
    patched = Patched.of([np.arange(3)], lambda _: spoilt.copy(), np.ones((3, 1)))
    assert np.linalg.norm(patched.whiten(np.ones((1, 3)))) == pytest.approx(1, rel=1e-3)


TWO = {"y": {"noise": "infer"}, "w": {"noise": "infer"}}


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"tests": 2, "rows": 80},
        {"tests": 60, "rows": 2, "outputs": {"y": {"noise": "infer"}}},
        {"outputs": TWO, "model_error": {"shared": True}},
    ],
    ids=["histories", "cut", "short", "shared"],
)
def test_with_anchors_enough_it_is_the_exact_process(tables, tmp_path):
    sparse, exact, centre = both(histories(**tables), tmp_path)
    z = coordinates(exact, centre) + np.zeros((4, 1))
    z[1:, :3] += np.random.default_rng(0).normal(0, 0.1, (3, 3))  # the parameters and an amplitude
    z[1:, -1] += [0.02, -0.02, 0]
    found, right = (each.target().log_likelihood(z) for each in (sparse, exact))
    np.testing.assert_allclose(found, right, atol=0.3)
    new = histories(**(tables | {"tests": 4, "rows": 3})).data
    query = type(exact.problem)(exact.problem.parameters, new, exact.problem.predictors)
    for ask in (
        lambda each: each.leave_out(centre),
        lambda each: [each.pointwise(centre)],
        lambda each: each.predict(centre, query),
    ):
        for found, right in zip(ask(sparse), ask(exact), strict=True):
            np.testing.assert_allclose(found, right, rtol=0.01, atol=1e-3 * abs(right).max())


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("wiggles", [3, 40], ids=["smooth", "rough"])
def test_few_anchors_claim_no_more_of_the_parameters(wiggles, tmp_path, monkeypatch):
    """The model is linear, so three points give the likelihood's width along a parameter."""
    monkeypatch.setattr(block, "ANCHORS", 12)
    *treatments, centre = both(histories(rows=60, wiggles=wiggles), tmp_path)
    for axis in (0, 1):
        z = coordinates(treatments[0], centre) + np.outer([-1, 0, 1], np.eye(centre.size)[axis])
        near, exact = ((x.target().log_likelihood(z) @ [-1, 2, -1]) ** -0.5 for x in treatments)
        assert 0.9 < near / exact < 1.1 * np.sqrt(3)


@pytest.mark.usefixtures("small")
@pytest.mark.parametrize("tests", [6, 60], ids=["long", "short"])
def test_few_anchors_learn_the_kernel_as_the_exact_process_does(tests, tmp_path, monkeypatch):
    monkeypatch.setattr(block, "ANCHORS", 12)
    sparse, exact, centre = both(histories(tests, 360 // tests, wiggles=20), tmp_path)
    (own,), z = sparse.sparse_blocks, coordinates(exact, centre)
    cells = own.patched.patches[0].cells
    whole = own.error.among(cells).covariance(own.reference[None])[0]
    anchored = own.basis[cells] @ own.coefficients(own.reference[None], centre) @ own.basis[cells].T
    np.testing.assert_allclose(own.patched.variance[cells], np.diag(whole - anchored), rtol=1e-6)
    assert np.linalg.eigvalsh(whole - anchored)[0] > 0.99 * 0.05**2

    def marginal(treatment, axis):
        """The mean and sd of one coordinate, with the others held."""
        grid = np.linspace(-1, 1, 41)
        points = z + np.outer(grid, np.eye(z.size)[axis])
        heights = treatment.target().posterior_misfit(points).log_density
        weights = special.softmax(heights)
        return weights @ grid, np.sqrt(weights @ grid**2 - (weights @ grid) ** 2)

    for axis in (2, 3, 4):  # the amplitude and its lengths
        (mean, sd), (right_mean, right_sd) = marginal(sparse, axis), marginal(exact, axis)
        assert mean == pytest.approx(right_mean, abs=0.3 * right_sd)
        # A length near the rows' spacing has a likelihood too lopsided for the second order.
        assert sd == pytest.approx(right_sd, rel=0.3) or (tests, axis) == (60, 4)


@pytest.mark.usefixtures("small")
def test_a_state_without_what_the_anchors_miss_still_has_a_likelihood(tmp_path):
    """As version 0.1 stored it."""
    sparse, exact, centre = both(histories(), tmp_path)
    older = replace(sparse, state={key: x for key, x in sparse.state.items() if "miss" not in key})
    z = coordinates(exact, centre)
    assert older.target().log_likelihood(z) == pytest.approx(sparse.target().log_likelihood(z))


@pytest.mark.parametrize("kind", ["none", "koh"])
def test_an_emulators_error_stays_correlated_along_long_histories(kind, tmp_path):
    def wavy(x, t, a, b):
        return np.sin(a * t + x) + b * t**2

    simulator, emulator = {"function": wavy, "calling": "numpy"}, {"runs": 16, "design": "lhs"}
    study = histories(4, 80, simulator=simulator, emulator=emulator, model_error=kind)
    sparse, exact, centre = both(study, tmp_path)
    z = coordinates(exact, centre) + np.zeros((3, 1))
    z[1:, :2] += [[0.1, 0], [0.2, -0.2]]
    values, own = exact.values(z), exact.errors[0]
    emulated = exact.problem.emulator_covariance(own.block, np.arange(320))(values[:, :2])
    assert np.linalg.eigvalsh(emulated[0])[-1] > 20 * 0.05**2 / 2
    covariances = emulated + own.covariance(values[:, 2:])
    np.testing.assert_allclose(sparse.moments(values)[0][1], covariances)
    residuals = own.block.values - exact.problem.means(values[:, :2])[0]
    right = [
        stats.multivariate_normal(cov=x).logpdf(r)
        for x, r in zip(covariances, residuals, strict=True)
    ]
    np.testing.assert_allclose(sparse.target().log_likelihood(z), right, atol=0.3)


@pytest.mark.usefixtures("small")
def test_a_sparse_result_is_validated_saved_and_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(block, "ANCHORS", 24)
    result = calibrate(histories(10, 12, sampler={"ess": 200}))
    assert result.summary["validation"]["y"]["coverage"] > 0.85
    result.save(tmp_path / "out")
    again, new = load(tmp_path / "out", simulator=curve), {"x": [0.3], "t": [0.5]}
    assert isinstance(again.treatment, Sparse)
    assert again.predict(new).equals(result.predict(new))
