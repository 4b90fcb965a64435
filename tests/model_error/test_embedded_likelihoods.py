import numpy as np
import pytest
from model_error.embedding_cases import X, Y, exponential, study, treatment
from scipy import stats

from calibrant.analysis.forecast import Forecast
from calibrant.model_error.unknown import from_normal

VALUES = np.array([[1.5, 0.8, 0.2, -0.1, 0.15], [1.4, 0.9, 0.1, 0.05, 0.3]])


def line(x, scale, rate):
    return scale + rate * x


def line_moments(values):
    design = np.column_stack([np.ones(len(X)), X])
    factor = design @ [[values[2], 0], values[3:5]]
    return design @ values[:2], factor @ factor.T + 0.01 * np.eye(len(X))


def log_likelihood(embedded, values):
    return embedded.likelihood.misfit(values, embedded._rest(values)).log_density


def in_fours(function, **keys):
    table = {"x": X, "y": Y, "test": np.arange(len(X)) // 4}
    return study(function, keys, data={"table": table, "test": "test", "along": "x"})


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("germ", ["gaussian", "uniform"])
@pytest.mark.parametrize("count", [2, 4])
def test_moments_agree_with_monte_carlo(germ, order, count):
    def model(x, scale, rate, tilt=0.5, lift=0.5):
        return scale * np.exp(rate * x) + tilt * lift * x

    names = ["scale", "rate", "tilt", "lift"][:count]
    priors = {name: {"normal": [1, 1]} for name in names}
    keys = {"germ": germ, "order": order, "coefficient_bound": 1}
    embedded = treatment(study(model, keys, parameters=priors), rung=2)
    rng, values, theta = np.random.default_rng(order), [1.0] * count, np.ones((count, 200_000))
    if germ == "gaussian":
        xi = rng.standard_normal(theta.shape)
        polynomials = [1, xi, (xi**2 - 1) / 2**0.5, (xi**3 - 3 * xi) / 6**0.5]
    else:
        xi = rng.uniform(-1, 1, theta.shape)
        polynomials = [
            1,
            3**0.5 * xi,
            5**0.5 * (1.5 * xi**2 - 0.5),
            7**0.5 * (2.5 * xi**3 - 1.5 * xi),
        ]
    for name in embedded.names[count:]:
        parameter, term = name.split(".")
        axes = [int(each[2:]) - 1 for each in term.split("_")]
        values.append(rng.uniform(0.5, 1) * 0.15 / 4 ** (len(axes) - 1))
        factors = [polynomials[axes.count(axis)][axis] for axis in set(axes)]
        theta[names.index(parameter)] += values[-1] * np.prod(factors, axis=0)
    outputs, pushed = model(X[::4, None], *theta), embedded.push(np.array([values]))
    sd = outputs.std(axis=1)
    assert np.all(np.abs(pushed.mean[0, ::4] - outputs.mean(axis=1)) < 0.01 * sd)
    assert np.sqrt(pushed.variance[0, ::4]) == pytest.approx(sd, rel=0.015)


@pytest.mark.parametrize("germ", ["gaussian", "uniform"])
def test_likelihoods_of_a_line_have_their_closed_forms(germ):
    def of(likelihood, **state):
        embedded = treatment(study(line, {"likelihood": likelihood, "germ": germ}), **state)
        return log_likelihood(embedded, VALUES)[0]

    mean, covariance = line_moments(VALUES[0])
    sd = np.sqrt(np.diag(covariance))
    assert of("marginal") == pytest.approx(stats.norm.logpdf(Y, mean, sd).sum())
    assert of("joint") == pytest.approx(stats.multivariate_normal.logpdf(Y, mean, covariance))
    gaps = (Y - mean) ** 2 + (sd - np.sqrt(np.pi / 2) * abs(Y - mean)) ** 2
    assert of("abc", tolerance=np.full(len(X), 0.5)) == pytest.approx(-2 * gaps.sum())


def test_kde_follows_a_skewed_output():
    measured = np.exp(np.linspace(-1, 1, len(X)))
    given = study(
        lambda x, scale, rate: np.exp(rate) + 0 * x,
        {"likelihood": "kde", "parameters": ["rate"]},
        data={"table": {"x": X, "y": measured}, "inputs": ["x"]},
    )
    densities = treatment(given).pointwise(np.array([[0, 0, 0.6]]))[0]
    exact = stats.lognorm(0.6)
    gaussian = stats.norm.logpdf(measured, exact.mean(), exact.std())
    error, gaussians = (np.abs(x - exact.logpdf(measured)).mean() for x in (densities, gaussian))
    assert error < gaussians / 3


@pytest.mark.parametrize("likelihood", ["marginal", "joint", "abc", "kde"])
def test_a_tests_weight_is_what_leaving_it_out_removes(likelihood):
    embedded = treatment(in_fours(exponential, likelihood=likelihood), tolerance=np.ones(len(X)))
    removed = log_likelihood(embedded, VALUES) - log_likelihood(embedded.without(2), VALUES)
    weights = embedded.leave_out(VALUES).log_density[:, 2]
    assert np.diff(weights) == pytest.approx(np.diff(removed), rel=1e-6)


def test_joint_conditionals_match_a_dense_gaussian():
    mean, covariance = line_moments(VALUES[0])
    whole = stats.multivariate_normal.logpdf(Y, mean, covariance)
    rest = stats.multivariate_normal.logpdf(Y[4:], mean[4:], covariance[4:, 4:])
    left_out = treatment(in_fours(line, likelihood="joint")).leave_out(VALUES)
    assert left_out.log_density[0, 0] == pytest.approx(whole - rest)
    assert left_out.variance[0] == pytest.approx(np.diag(covariance))


@pytest.mark.parametrize("keys", [{}, {"varies_with": ["x"]}, {"order": 2, "correlated": False}])
def test_a_plane_gives_what_the_simulator_gives(keys):
    plane = np.array([0 * X, 1 + 0 * X, X])
    direct, flat = treatment(study(line, keys)), treatment(study(line, keys), plane=plane)
    z = np.random.default_rng(0).standard_normal((5, len(direct.names)))
    assert flat.target().log_likelihood(z) == pytest.approx(direct.target().log_likelihood(z))


def test_the_spread_is_linear_in_an_input_that_it_varies_with():
    embedded = treatment(study(line, {"parameters": "scale", "varies_with": "x"}))
    assert embedded.names[2:] == ("scale.xi1", "scale.xi1.x")
    predictive = embedded.predict(np.array([[0, 0, 0.3, 0.2]]), embedded.problem)
    assert np.sqrt(predictive.model_error[0]) == pytest.approx(0.3 + 0.2 * X)


def test_the_prior_is_zero_beyond_the_bounds_and_nothing_runs_there():
    seen = []

    def recording(x, scale, rate):
        seen.extend([scale.min(), scale.max()])
        return line(x, scale, rate)

    priors = {"scale": {"uniform": [0, 1]}, "rate": {"normal": [0, 1]}}
    keys = {"parameters": ["scale"], "coefficient_bound": 1}
    embedded = treatment(study(recording, keys, parameters=priors))
    z = np.random.default_rng(1).standard_normal((20_000, 3))
    values, target = embedded.values(z), embedded.target().log_likelihood(z)
    assert np.all(values[:, 2] < np.minimum(values[:, 0], 1 - values[:, 0]))
    assert log_likelihood(embedded, np.array([[0.3, 0, 0.31]])) == -np.inf
    # What is left of the prior is uniform on a triangle of height one half, and weighs one.
    weights = np.exp(target - log_likelihood(embedded, values))
    assert weights.mean() == pytest.approx(1, abs=0.06)
    assert np.average(values[:, 2], weights=weights) == pytest.approx(1 / 6, abs=0.01)

    one, exact = np.array([[0.3, 0, 0.25]]), stats.truncnorm(-1.2, 2.8, 0.3, 0.25)
    handed = embedded.handover(np.repeat(one, 4000, axis=0), np.random.default_rng(0))
    assert stats.kstest(handed["scale"], exact.cdf).pvalue > 0.01
    assert list(handed) == ["scale", "rate", "scale.centre"]
    mean, variance, _ = embedded.predict(one, embedded.problem)
    assert (mean[0, 0], variance[0, 0] ** 0.5) == pytest.approx((exact.mean(), exact.std()), 0.02)
    (finding,) = embedded.findings(one, None)
    assert finding[:2] == ("at_bound", "scale")
    assert min(seen) >= 0
    assert max(seen) <= 1


@pytest.mark.parametrize("bound", [1, None])
def test_confined_coordinates_leave_the_prior_as_rejection_would(bound):
    priors = {"scale": {"uniform": [0, 2]}, "rate": {"normal": [0.5, 1], "bounds": [0, 9]}}
    keys = {"order": 2, "varies_with": ["x"], "coefficient_bound": bound and 0.15}
    embedded, rng = treatment(study(line, keys, parameters=priors)), np.random.default_rng(0)
    z = rng.standard_normal((20_000, len(embedded.names)))
    plain = np.hstack([embedded.theta(embedded.values(z)), from_normal(embedded.extras, z[:, 2:])])
    kept, (values, log_jacobian) = plain[embedded.push.inside(plain)], embedded._confined(z)
    assert embedded.expansion.scaled == (bound is None)
    assert embedded.push.inside(values).all()
    assert np.exp(log_jacobian).mean() == pytest.approx(len(kept) / len(z), rel=0.1)
    sizes = np.average(np.abs(values), axis=0, weights=np.exp(log_jacobian))
    assert sizes == pytest.approx(np.abs(kept).mean(axis=0), rel=0.1)


@pytest.mark.parametrize("transform", [None, "log"])
def test_forecasts_follow_a_skewed_output(transform):
    given = study(
        lambda x, scale, rate: np.exp(rate) + 1 + 0 * x,
        {"parameters": ["rate"]},
        data={"table": {"x": X, "y": Y + 3}, "inputs": ["x"]},
        outputs={"y": {"noise": 0.1, "transform": transform}},
    )
    embedded, exact = treatment(given), stats.lognorm(0.5, loc=1)
    for draws in (1, 1000):
        values = np.tile([0, 0, 0.5], (draws, 1))
        mean, variance, _ = embedded.predict(values, embedded.problem)
        scatter = embedded.scatter(values, embedded.problem)
        forecast = Forecast(given.data.series["y"].output, mean, {"model_error": variance}, scatter)
        figures = forecast.mean, forecast.sd, forecast.quantile(0.025), forecast.quantile(0.975)
        expected = exact.mean(), exact.std(), *exact.ppf([0.025, 0.975])
        assert [each[0] for each in figures] == pytest.approx(expected, rel=0.015)
