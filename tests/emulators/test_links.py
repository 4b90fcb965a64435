"""Outputs that follow one rough quantity, so that their emulators err together."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

from calibrant import Study, calibrate, compare, load, screen
from calibrant.adaptive.likelihood_error import LikelihoodError
from calibrant.emulators import GaussianProcess, restore
from calibrant.emulators.links import linked, mixing_of
from calibrant.progress import SILENT
from calibrant.workflow.listing import design
from calibrant.workflow.setup import opened

NOISE, NAMES = 0.01, [f"y{k}" for k in range(6)]


def gauges(a, b, x=0.0):
    """As in a strength model, the effect of b is steep near zero and hardly seen elsewhere."""
    rough = a + 0.5 * np.exp(-6 * b) * np.sin(12 * a + x)
    return {name: (1 + k / 5) * rough + k * a**2 / 40 for k, name in enumerate(NAMES)}


def study_of(runs, measured, **tables):
    usual = {
        "parameters": {name: {"uniform": [0, 1]} for name in "abc" if name in runs},
        "data": {"table": measured, "inputs": ["x"] if "x" in measured else []},
        "outputs": {name: {"noise": NOISE} for name in NAMES},
        "simulator": {"runs": runs},
        "model_error": "none",
        "sampler": {"ess": 100, "max_draws": 2000},
    }
    return Study(**usual | tables)


def prepared(study):
    with opened(study, None, SILENT) as setup:
        setup.prepare()
        return setup


def two_tests(x=(0.0, 1.0), **tables):
    """With some outputs unmeasured in one test or the other."""
    (a, b), x = np.random.default_rng(0).random((2, 60)), np.array(x)
    inputs = np.resize(x, 60)
    measured = {"x": x} | gauges(0.4, 0.6, x)
    measured["y0"][0] = measured["y3"][1] = np.nan
    runs = {"x": inputs, "a": a, "b": b} | gauges(a, b, inputs)
    return prepared(study_of(runs, measured, **tables))


@pytest.fixture(scope="module")
def setup():
    return two_tests()


def test_the_posterior_does_not_avoid_where_the_emulator_is_unsure():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 60))
    runs = {"a": a, "b": b} | gauges(a, b)

    def measuring(truth):
        noisy = {name: rng.normal(value, NOISE, 1) for name, value in gauges(*truth).items()}
        return study_of(runs, noisy)

    setup, points, held = prepared(measuring((0.5, 0.5))), rng.random((2500, 2)), []
    for truth in rng.random((200, 2)):
        problem = replace(setup, study=measuring(truth)).problem
        treatment = setup.study.method.treatment(problem, {})
        weights = np.exp(treatment.target().log_likelihood(problem.parameters.to_normal(points)))
        held.append(abs(weights @ (points < truth) / weights.sum() - 0.5) < 0.475)
    assert np.mean(held, axis=0).min() >= 0.9  # three sds of 200 trials below 95%


def test_the_likelihood_is_the_gaussian_of_the_mixed_processes(setup):
    emulator, treatment = setup.supplies[0].emulator, setup.treatment()
    dataset, z = setup.study.data.datasets[0], np.array([[-0.3, 0.2]])
    theta = treatment.values(z)
    parts = replace(emulator, links=None).at(dataset.conditions)(theta[:, None], "covariance")
    mixing = np.linalg.inv(np.eye(6) - emulator.links)
    pairs = list(zip(mixing, parts.values(), strict=True))
    mean = sum(np.kron(weights, part.mean[0]) for weights, part in pairs)
    covariance = sum(np.kron(np.outer(w, w), part.covariance[0]) for w, part in pairs)
    seen = np.delete(np.arange(12), [0, 7])
    covariance = covariance[np.ix_(seen, seen)]
    density = stats.multivariate_normal(mean[seen], covariance + NOISE**2 * np.eye(10))
    expected = density.logpdf(setup.study.data.values)
    assert treatment.target().log_likelihood(z)[0] == pytest.approx(expected)
    with jax.enable_x64():
        assert jax.jit(treatment.target().log_likelihood)(z)[0] == pytest.approx(expected)
    problem, cells = treatment.problem, np.array([1, 2, 5, 9])
    np.testing.assert_allclose(problem.marginals(theta)[1][0], covariance.diagonal())
    excerpt = problem.emulator_covariance(problem.blocks[0], cells)(theta)[0]
    np.testing.assert_allclose(excerpt, covariance[np.ix_(cells, cells)])


def test_runs_are_placed_by_the_error_of_the_mixed_outputs(setup):
    rng, emulator = np.random.default_rng(1), setup.supplies[0].emulator
    theta, pull = rng.random((6, 2)), rng.normal(size=(6, 10))
    outputs = {
        name: replace(output, models=tuple(map(without_nugget, output.models)))
        for name, output in emulator.outputs.items()
    }
    emulator = replace(emulator, outputs=outputs)
    covariance = replace(setup.problem, predictors={"": emulator}).respond(theta)[0].covariance
    error = LikelihoodError.of(emulator, setup.study.data.datasets[0], theta, pull)
    expected = np.einsum("ai,aij,aj->a", pull, covariance, pull)
    np.testing.assert_allclose(error.covariance().diagonal(), expected, rtol=1e-3)


def without_nugget(process):
    """No run removes a nugget, so placement leaves it out."""
    kernel = replace(process.kernel, nugget=0.0)
    return replace(process, posterior=replace(process.posterior, kernel=kernel))


def test_a_restored_emulator_keeps_its_links_and_checks_the_outputs_themselves(setup):
    supply, dataset = setup.supplies[0], setup.study.data.datasets[0]
    emulator, theta = supply.emulator, np.array([[[0.3, 0.7]]])
    again = restore("gp", emulator.state(), supply.runs, supply.parameters, dataset.outputs)
    assert again.linked
    assert emulator.state()["format"] == 3
    now, then = (dict(x.at(dataset.conditions)(theta, "covariance")) for x in (again, emulator))
    np.testing.assert_equal(now, then)
    for name, left_out in again.left_out.items():
        np.testing.assert_allclose(left_out.actual, [x.values[name].item() for _, x in supply.runs])


def test_only_a_small_study_without_model_error_is_linked():
    assert not two_tests(model_error="koh").supplies[0].emulator.linked
    assert not two_tests(np.linspace(0, 1, 12)).supplies[0].emulator.linked


def test_a_comparison_gives_each_treatment_the_emulator_that_it_would_have_alone(setup):
    results = compare(setup.study, kinds=["none", "koh"]).results
    for kind, alone in (("none", setup), ("koh", two_tests(model_error="koh"))):
        emulator, result = alone.supplies[0].emulator, results[kind]
        np.testing.assert_equal(result.fit.emulations[""].state, emulator.state())
        assert result.summary["emulator"] == emulator.checks
    assert results["koh"].fit.emulations[""].state["format"] == 2


def test_saved_results_predict_the_outputs_themselves_on_a_log_scale_too(tmp_path):
    a, b = np.random.default_rng(0).random((2, 60))

    def natural(a, b):
        return gauges(a, b) | {"y1": np.exp(gauges(a, b)["y1"])}

    outputs = {name: {"noise": NOISE} for name in NAMES}
    outputs["y1"] = {"noise": {"relative": NOISE}, "transform": "log"}
    truth = natural(np.array([0.4]), 0.6)
    result = calibrate(study_of({"a": a, "b": b} | natural(a, b), truth, outputs=outputs))
    links = result.fit.emulations[""].state["links"]
    assert links[1].any() or links[:, 1].any()
    result.save(tmp_path)
    assert "</html>" in (tmp_path / "report.html").read_text()
    now, then = (each.predict({"row": [1]}) for each in (load(tmp_path), result))
    np.testing.assert_allclose(now[["mean", "sd"]], then[["mean", "sd"]])
    np.testing.assert_allclose(now["mean"], np.concatenate(list(truth.values())), rtol=0.03)


def test_the_next_runs_of_a_table_lie_along_the_posterior(setup):
    wave = design(setup.study, 16)
    misfit = gauges(wave["a"], wave["b"], wave["x"])["y1"] - gauges(0.4, 0.6, wave["x"])["y1"]
    assert np.median(abs(misfit)) < 0.1  # three times that over the priors


def test_screening_a_table_measures_the_outputs_themselves():
    a, b, c = np.random.default_rng(0).random((3, 150))
    study = study_of({"a": a, "b": b, "c": c} | gauges(a, b), gauges(np.array([0.4]), 0.6))
    assert prepared(study).supplies[0].emulator.linked
    direct = study.changed(simulator={"function": lambda a, b, c: gauges(a, b), "calling": "numpy"})
    emulated, exact = ([row["effect"] for row in screen(each)] for each in (study, direct))
    assert emulated[:2] == pytest.approx(exact[:2], rel=0.1)
    assert emulated[2] < 0.1 * exact[1]


def test_unrelated_and_constant_outputs_stay_apart_and_a_copy_follows_in_any_unit():
    x = np.random.default_rng(0).random((80, 2))
    wavy, other = np.sin(9 * x[:, 0] + 5 * x[:, 1]), np.cos(8 * x[:, 0] * x[:, 1])
    values = np.column_stack([wavy, other, np.ones(80), 2.0**40 * wavy])
    apart = [GaussianProcess.fit(x, y) for y in values.T]
    models, links = linked(apart, lambda y: GaussianProcess.fit(x, y))
    assert np.argwhere(links).tolist() in ([[0, 3]], [[3, 0]])
    fresh = np.column_stack([each.predict(x[:5] + 0.01)[0] for each in models]) @ mixing_of(links)
    np.testing.assert_allclose(fresh[:, 3], 2.0**40 * fresh[:, 0])
