import math
from dataclasses import replace

import jax
import numpy as np
import pytest
from model_error.embedding_cases import X, Y, study, treatment
from scipy import stats

from calibrant.numerics.gaussian import independent
from calibrant.progress import SILENT
from calibrant.samplers.goal import Goal
from calibrant.samplers.gradient_metric import fisher_root
from calibrant.samplers.policy import sample
from calibrant.samplers.search import Region
from calibrant.target import Target
from calibrant.workflow.setup import opened
from calibrant.workflow.waves import make_runs


@pytest.mark.parametrize("on_device", [False, True], ids=["in turn", "side by side"])
def test_a_wide_regression_has_its_closed_form(on_device):
    rng = np.random.default_rng(0)
    design = rng.standard_normal((30, 40)) * np.geomspace(0.1, 30, 40)
    y = design @ rng.standard_normal(40) + rng.standard_normal(30)
    target = Target.whole(40, lambda z: independent(y - z @ design.T, np.ones(30)), traceable=True)
    target = replace(target, on_device=on_device)
    covariance = np.linalg.inv(design.T @ design + np.eye(40))
    mean, sd = covariance @ design.T @ y, np.sqrt(np.diag(covariance))

    posterior = sample(target, Goal(1000, 40), rng)
    assert posterior.converged
    assert not jax.config.jax_enable_x64
    assert np.all(np.abs(posterior.draws.mean(axis=0) - mean) < 0.13 * sd)
    assert posterior.draws.std(axis=0) == pytest.approx(sd, rel=0.12)
    heights = target.posterior_misfit(posterior.draws).log_density
    assert posterior.log_posterior.ravel() == pytest.approx(heights)
    exact = stats.multivariate_normal.logpdf(y, cov=design @ design.T + np.eye(30))
    assert posterior.evidence(target, rng).log_value == pytest.approx(exact, abs=0.3)

    again = sample(target, Goal(200, 40, rhat=1.1), rng, start=Region(posterior.draws, ()))
    assert np.all(np.abs(again.draws.mean(axis=0) - mean) < 0.3 * sd)
    assert np.isnan(again.evidence(target, rng).log_value)


def test_the_metric_of_a_gaussian_is_exact_from_few_draws():
    rng = np.random.default_rng(0)
    covariance = np.array([[1, 0.099, 0], [0.099, 0.01, 0], [0, 0, 400]])
    points = rng.standard_normal((80, 3)) * np.sqrt(np.diag(covariance)) / 3
    root = fisher_root(points, -points @ np.linalg.inv(covariance))
    assert root.T @ np.linalg.inv(covariance) @ root == pytest.approx(np.eye(3), abs=0.02)


@pytest.mark.parametrize(
    ("calling", "exp", "keys"),
    [
        ("numpy", lambda x: np.e**x, {"likelihood": "joint"}),
        ("numpy", np.exp, {"likelihood": "kde"}),
        ("jax", lambda x: np.e**x + (0 * x) ** 0.5, {}),  # JAX's own slope is NaN
        ("scalar", math.exp, {"varies_with": ["x"], "likelihood": "abc"}),
    ],
)
def test_slopes_match_differences_however_the_function_is_written(calling, exp, keys):
    simulator = {"function": lambda x, scale, rate: scale * exp(rate * x) - 2, "calling": calling}
    embedded = treatment(study(model_error=keys, simulator=simulator), tolerance=np.ones(len(X)))
    assert_slopes_match_differences(embedded)


@pytest.mark.parametrize(("kind", "along"), [("gp", False), ("pc", True)])
def test_slopes_through_an_emulator(tmp_path, kind, along):
    table = {"x": X, "y": Y + 3, "test": np.arange(len(X)) // 12}
    given = study(
        lambda x, scale, rate: scale * np.exp(np.sin(3 * rate) * x),
        parameters={"scale": {"uniform": [1, 4]}, "rate": {"uniform": [0, 2]}},
        data={"table": table} | ({"test": "test", "along": "x"} if along else {"inputs": ["x"]}),
        outputs={"y": {"noise": "infer", "transform": "log"}},
        emulator={"kind": kind, "runs": 30, "design": "lhs"},
    )
    with opened(given, tmp_path, SILENT) as setup:
        setup.prepare()
        make_runs(setup)
        problem = setup.problem
    assert_slopes_match_differences(given.method.treatment(problem, {"rung": np.zeros(1)}))


def assert_slopes_match_differences(embedded):
    target, z = embedded.target(), embedded.hint + 0.1
    steps = 1e-5 * np.eye(len(z))
    expected = (target.log_likelihood(z + steps) - target.log_likelihood(z - steps)) / 2e-5
    with jax.enable_x64():
        both = jax.jit(jax.value_and_grad(lambda at: target.log_likelihood(at[None])[0]))
        value, slope = map(np.asarray, both(z))
    assert value == pytest.approx(target.log_likelihood(z[None])[0], rel=1e-8)
    assert slope == pytest.approx(expected, rel=1e-4)
