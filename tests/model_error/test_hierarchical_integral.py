"""The groups' integrals and conditionals, against dense algebra and brute force."""

import numpy as np
import pytest
from scipy import stats

import calibrant
from calibrant.data.group_names import near_miss
from calibrant.model_error.hierarchical.population import Varying
from calibrant.model_error.hierarchical.tuning import TOLERANCE
from calibrant.model_error.problem import Problem
from calibrant.parameters import Continuous, Parameter, Parameters
from calibrant.simulators.direct import DirectPredictor


def tuned(function, **tables):
    study = calibrant.Study(simulator={"function": function, "calling": "numpy"}, **tables)
    direct = DirectPredictor(
        study.sources[0].simulator, study.parameters, study.sources[0].dataset.outputs
    )
    problem, method = Problem(study.parameters, study.data, {"": direct}), study.method
    plan = method.plan(study.parameters, study.data)
    return method.treatment(problem, method.fit(problem, problem, plan, np.random.default_rng(0)))


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_model_matches_dense_algebra(seed):
    """Rows in any order, two outputs with gaps, an uncertain input, and a test that is a group."""
    rng = np.random.default_rng(seed)
    test = rng.permutation(np.r_[np.arange(9), rng.integers(0, 9, 12)])
    group, x = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3])[test], rng.normal(size=9)[test]
    t, measured = rng.normal(size=21), rng.normal(size=(2, 21))
    measured[1, rng.random(21) < 0.3] = np.nan
    table = {"id": test, "g": group, "x": x, "t": t, "u": measured[0], "v": measured[1]}
    treatment = tuned(
        lambda x, t, a, b, c: {"u": a + b * t + c * t**2 + 2 * x, "v": a * t - b + x * t},
        parameters={name: {"normal": [0, 2]} for name in "abc"},
        data={"table": table, "inputs": ["x"], "along": "t", "test": "id", "input_sd": {"x": 0.3}},
        outputs={"u": {"noise": 0.2}, "v": {"noise": "infer"}},
        model_error={"kind": "hierarchical", "group": "g"},
    )
    z = rng.normal(size=(1, 10))
    values, kept = treatment.values(z), ~np.isnan(measured.ravel())
    design = np.r_[np.c_[t**0, t, t**2], np.c_[t, -(t**0), 0 * t]][kept]
    effect = np.r_[2 * t**0, t][kept]
    test, group, x = (np.tile(each, 2)[kept] for each in (test, group, x))
    correlation = np.eye(3)
    correlation[np.triu_indices(3, 1)] = correlation[np.tril_indices(3, -1)] = values[0, 6:9]
    covariance = (
        design
        @ (correlation * np.outer(values[0, 3:6], values[0, 3:6]))
        @ design.T
        * (group[:, None] == group)
        + 0.09 * np.outer(effect, effect) * (test[:, None] == test)
        + np.diag(np.repeat([0.2, values[0, 9]], 21)[kept] ** 2)
    )
    residuals = measured.ravel()[kept] - design @ values[0, :3] - effect * x

    def density(cells):
        return stats.multivariate_normal.logpdf(
            residuals[cells], cov=covariance[np.ix_(cells, cells)]
        )

    cells = np.arange(len(test))
    whole = density(cells)
    assert treatment.target().log_likelihood(z)[0] == pytest.approx(whole, abs=1e-5)
    expected = [whole - density(cells != each) for each in cells]
    np.testing.assert_allclose(treatment.pointwise(values)[0], expected, atol=1e-5)
    errors, variance, log_density = treatment.leave_out(values)
    for position, label in enumerate(treatment.problem.data.labels):
        own = test == label
        gain = covariance[np.ix_(own, ~own)] @ np.linalg.inv(covariance[np.ix_(~own, ~own)])
        left = covariance[np.ix_(own, own)] - gain @ covariance[np.ix_(~own, own)]
        np.testing.assert_allclose(
            errors[0, own], residuals[own] - gain @ residuals[~own], atol=1e-5
        )
        np.testing.assert_allclose(variance[0, own], np.diag(left), atol=1e-5)
        assert log_density[0, position] == pytest.approx(whole - density(~own), abs=1e-5)


def test_a_thin_curved_ridge_matches_brute_force():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.3, 1.5, 40)
    y = rng.normal(2, 0.3, 40) * np.exp(-rng.normal(1, 0.25, 40) * x)
    treatment = tuned(
        lambda x, a, b: a * np.exp(-b * x),
        parameters={"a": {"normal": [2, 0.5]}, "b": {"normal": [1, 0.5]}},
        data={"table": {"x": x, "y": y}, "inputs": ["x"]},
        outputs={"y": {"noise": 1e-3}},
        model_error={"kind": "hierarchical", "correlated": False},
    )
    target, b = treatment.target(), np.linspace(-2, 4, 3001)[:, None]
    z = treatment.hint + rng.normal(0, 0.3, (400, 4))
    z = z[np.argsort(-target.posterior_misfit(z).log_density)[:20]]

    def exact(a, centre, first, second):
        """Given b the model is linear in a."""
        given = stats.norm.pdf(y, a * np.exp(-b * x), np.hypot(first * np.exp(-b * x), 1e-3))
        return np.log(np.sum(given * stats.norm.pdf(b, centre, second), axis=0) * 0.002).sum()

    errors = target.log_likelihood(z) - [exact(*each) for each in treatment.values(z)]
    assert errors.std() < 1.5 * TOLERANCE
    assert abs(errors.mean()) < 3 * TOLERANCE


def varying(*priors):
    parameters = Parameters(tuple(Parameter(f"p{j}", each, 1) for j, each in enumerate(priors)))
    return Varying(parameters, parameters.names, correlated=True)


def test_a_bound_truncates_each_marginal():
    germ = np.linspace(-6, 6, 25)
    population = varying(Continuous(0, 1)).population(np.array([[0.2, 0.3]]))
    expected = stats.truncnorm.ppf(stats.norm.cdf(germ), -2 / 3, 8 / 3, 0.2, 0.3)
    np.testing.assert_allclose(
        population.at(germ.reshape(1, -1, 1, 1)).ravel(), expected, atol=1e-9
    )


def test_correlations_have_the_marginals_of_lkj():
    draws = varying(*[Continuous(0, 1)] * 4).correlations(
        np.random.default_rng(0).normal(size=(5000, 6))
    )
    for column in draws.T:
        assert stats.kstest(column, stats.beta(3, 3, -1, 2).cdf).statistic < 0.03


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Smth 2005", "Smith 2005"),
        ("lab-07", "lab7"),
        ("Smith 2009", None),
        ("lab8", None),
        ("C", None),
    ],
)
def test_near_misses(name, meant):
    assert near_miss(name, ["Smith 2005", "lab7", "A", "B"]) == meant
