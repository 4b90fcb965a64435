import numpy as np
import pytest
from scipy import stats

from calibrant.analysis.fitted import fit_joint, fit_marginal
from calibrant.analysis.resampling import latin_draws, random_rows
from calibrant.analysis.wilks import Wilks
from calibrant.errors import InputError

FREE = np.array([[-np.inf] * 2, [np.inf] * 2])


def in_scipy(distribution):
    a, b = distribution.arguments
    low, high = distribution.low, distribution.high
    return {
        "normal": lambda: stats.norm(a, b),
        "lognormal": lambda: stats.lognorm(b, scale=a),
        "gamma": lambda: stats.gamma(a, scale=b),
        "weibull": lambda: stats.weibull_min(a, scale=b),
        "rician": lambda: stats.rice(a / b, scale=b),
        "beta": lambda: stats.beta(a, b, low, high - low),
        "student_t": lambda: stats.t(distribution.named["freedom"], a, b),
        "uniform": lambda: stats.uniform(a, b - a),
    }[distribution.family.name]()


@pytest.mark.parametrize(
    ("family", "truth", "bounds"),
    [
        ("normal", stats.norm(-3e7, 2), (-np.inf, np.inf)),
        ("normal", stats.truncnorm(0.5, np.inf, -0.5, 1), (0, np.inf)),
        ("lognormal", stats.lognorm(0.6, scale=1e-9), (0, np.inf)),
        ("gamma", stats.gamma(3, scale=0.1), (0, np.inf)),
        ("rician", stats.rice(0.5709 / 0.2218, scale=0.2218), (0, 5)),
        ("weibull", stats.weibull_min(8), (0, np.inf)),
        ("beta", stats.beta(0.7, 0.8, -1, 3), (-1, 2)),
        ("uniform", stats.uniform(1, 2), (1, 3)),
    ],
)
def test_each_family_is_recovered_and_agrees_with_scipy(family, truth, bounds):
    marginal = fit_marginal(truth.rvs(4000, random_state=0), *bounds)
    own = next(each for each in marginal.candidates if each.distribution.family.name == family)
    shares = np.linspace(0.01, 0.99, 50)
    for each in (own, marginal.best):
        assert np.abs(each.distribution.cdf(truth.ppf(shares)) - shares).max() < 0.03
    for each in marginal.candidates:
        whole, values = in_scipy(each.distribution), each.distribution.quantile(shares)
        low, high = whole.cdf(bounds)
        assert (whole.cdf(values) - low) / (high - low) == pytest.approx(shares, abs=1e-6)
    test = stats.kstest(marginal.draws, own.distribution.cdf)
    assert (own.distance, own.p_value) == pytest.approx(test[:2], rel=0.02)


def test_correlated_draws_are_thinned_and_so_not_rejected():
    rng = np.random.default_rng(0)
    found = [fit_marginal(np.repeat(rng.normal(size=1000), 10)) for _ in range(20)]
    assert all(each.best for each in found)
    assert all(600 < each.independent <= 1250 for each in found)


@pytest.mark.parametrize(("share", "count"), [(0.5, 4000), (0.01, 4000), (0.5, 30)])
def test_nothing_fits_two_modes(share, count):
    rng = np.random.default_rng(0)
    draws = rng.normal(10, 1, count) + 12 * (rng.random(count) < share)
    joint = fit_joint({"a": draws}, np.array([[0], [30]]))
    assert joint.marginals["a"].best is None
    assert "No standard distribution fits 'a'" in joint.warnings[0]


def test_the_copula_is_that_of_the_normals_behind_the_draws():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 4000).T
    joint = fit_joint({"a": np.exp(z[0]), "b": z[1]}, FREE)
    assert joint.copula.fits
    assert joint.copula.correlation[0, 1] == pytest.approx(-0.8, abs=0.02)
    assert joint.correlation == pytest.approx(np.corrcoef(np.exp(z[0]), z[1]))
    stepped = fit_joint({"a": 1.0 * (z[0] > 0.3), "b": z[1]}, FREE, ["a"])
    assert stepped.copula.fits
    assert stepped.copula.correlation[0, 1] == pytest.approx(-0.8, abs=0.03)


def test_a_very_thin_ridge_in_tiny_units_is_kept():
    a, b, gap = 1e-12 * np.random.default_rng(0).normal(size=(3, 2000))
    draws = {"a": a, "b": b, "c": a + b + 0.003 * gap}
    joint = fit_joint(draws, FREE[:, [0, 0, 0]])
    assert not joint.warnings
    thinnest = np.linalg.eigvalsh([joint.copula.correlation, np.corrcoef([*draws.values()])])[:, 0]
    assert thinnest[0] == pytest.approx(thinnest[1], rel=0.1)


def test_the_heavy_tails_of_an_unknown_amplitude_are_fitted():
    a, b = stats.multivariate_t(shape=[[1, -0.8], [-0.8, 1]], df=5).rvs(4000, random_state=0).T
    joint = fit_joint({"a": a, "b": b}, FREE)
    assert not joint.warnings
    expected = {"location": 0, "scale": 1, "freedom": 5}
    assert joint.marginals["a"].best.distribution.named == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("shape", ["curve", "funnel", "clusters", "cross", "ring", "islet"])
def test_no_copula_fits(shape):
    x, y, sign = np.random.default_rng(0).normal(size=(3, 4000))
    a, b = {
        "curve": (x, x**2 + y),
        "cross": (x, x * np.sign(sign) + 0.3 * y),
        "ring": (x / np.hypot(x, y) + 0.1 * sign, y / np.hypot(x, y)),
        "islet": (x + 10 * (sign > 1.9), y + 10 * (sign > 1.9)),
        "funnel": (x, y * np.exp(x)),
        "clusters": (x + 5 * np.sign(sign), y + 5 * np.sign(sign)),
    }[shape]
    assert "vary together" in fit_joint({"a": a, "b": b}, FREE).warnings[-1]


def test_a_latin_hypercube_fills_every_stratum_and_stays_on_a_thin_ridge():
    rng = np.random.default_rng(0)
    a, b, gap = rng.normal(size=(3, 5900))
    draws = np.column_stack([a, b, a + b + 0.1 * gap])
    samples = [latin_draws(draws, 59, rng) for _ in range(20)]
    for sample in samples:
        for column, drawn in zip(draws.T, sample.T, strict=True):
            assert sorted(np.searchsorted(np.sort(column), drawn) // 100) == list(range(59))
    assert np.std(np.vstack(samples) @ [1, 1, -1]) < 0.15


def test_a_latin_hypercube_keeps_to_the_modes():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4000, 2)) + rng.choice([-8, 8], (4000, 1))
    assert np.sum(latin_draws(draws, 100, rng).prod(axis=1) < 0) <= 1


def test_random_rows_come_from_far_apart_in_the_chain():
    rng = np.random.default_rng(0)
    draws = np.repeat(rng.normal(size=(500, 1)), 8, axis=0)
    assert len(set(draws[random_rows(draws, 153, rng), 0])) >= 148
    assert set(np.bincount(random_rows(draws, 8000, rng))) == {2}


def test_wilks_sizes_are_the_published_ones():
    assert [Wilks(order=order).size for order in (1, 2, 3, 4)] == [59, 93, 124, 153]
    assert Wilks(side="both").size == 93
    assert (Wilks(0.99, 0.95).size, Wilks(0.95, 0.99).size) == (299, 90)
    for bad in ({"coverage": 95}, {"confidence": np.nan}, {"order": 0}, {"coverage": 1 - 1e-9}):
        with pytest.raises(InputError):
            Wilks(**bad)


@pytest.mark.parametrize(
    "wilks", [Wilks(), Wilks(0.9, 0.8, 3, "lower"), Wilks(order=2, side="both")]
)
def test_wilks_confidence_holds_even_if_the_extreme_runs_fail(wilks):
    values = np.random.default_rng(0).random((wilks.size, 20_000))

    def confidence(values):
        limits = {"lower": 0, "upper": 1} | wilks.limits(values)
        return np.mean(limits["upper"] - limits["lower"] >= wilks.coverage)

    assert confidence(values) == pytest.approx(wilks.confidence_with(wilks.size), abs=0.009)
    assert confidence(np.where(abs(values - 0.5) > 0.48, np.nan, values)) >= confidence(values)
