import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from calibrant.analysis.forecast import Forecast
from calibrant.analysis.quantiles import Mixtures
from calibrant.data.outputs import Output


@pytest.mark.parametrize(("draws", "points"), [(1000, 1), (300, 5), (1, 4096)])
@pytest.mark.parametrize("share", [0.025, 0.5, 0.975])
def test_quantiles_of_skewed_mixtures_are_the_roots_of_their_distribution(draws, points, share):
    rng, scales = np.random.default_rng(0), np.geomspace(1e-8, 1e8, 30)
    centres = scales * (100 + rng.gamma(2, size=(draws, points, 30)))
    sds = scales * np.geomspace(0.3, 10, 30) * rng.lognormal(0, 0.5, (draws, 30))
    found = Mixtures(centres, sds**2).quantile(share)
    for cell, scale in enumerate(scales):
        own = norm(centres[..., cell] / scale, sds[:, [cell]] / scale)
        root = brentq(lambda x, own=own: own.cdf(x).mean() - share, -200, 400)
        assert found[cell] / scale == pytest.approx(root, abs=1e-3 * (1 + own.std().mean()))


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
@pytest.mark.parametrize("share", [0.025, 0.975])
def test_32_bits_lose_nothing_of_a_narrow_mixture_far_from_zero(scale, share):
    centres = np.random.default_rng(0).standard_t(4, 1000)
    root = brentq(lambda x: norm.cdf(x, centres, 0.5).mean() - share, -50, 50)
    mixtures = Mixtures(scale * (1e9 + centres[:, None, None]), np.full((1, 1), (0.5 * scale) ** 2))
    assert mixtures.quantile(share) / scale - 1e9 == pytest.approx(root, abs=1e-3)


@pytest.mark.parametrize("share", [0.025, 0.5, 0.975])
def test_points_have_their_sample_quantile(share):
    centres = np.random.default_rng(0).gamma(2, size=(300, 5, 3))
    found = Mixtures(centres, np.zeros((1, 3))).quantile(share)
    assert found == pytest.approx(np.quantile(centres, share, axis=(0, 1)), rel=1e-12)


Z = np.random.default_rng(0).normal(size=1000)
TRACE = np.where(Z > 0, 1, 1e-10 * (1 + 0.1 * Z))


@pytest.mark.parametrize(
    ("centres", "sds"),
    [
        (0.1 * Z + 1000 * (Z > 2.3), np.ones(1)),
        (0.1 * Z + 1e12 * (Z > 0.8), np.ones(1)),
        (np.exp(3 * Z), np.ones(1)),
        (TRACE, 0.1 * TRACE),
    ],
    ids=["a rare ignition", "far modes", "a long tail", "a trace with relative noise"],
)
@pytest.mark.parametrize("share", [0.025, 0.975])
def test_far_centres_do_not_take_the_noise_out_of_an_interval(centres, sds, share):
    found = Mixtures(centres[:, None, None], sds[:, None] ** 2).quantile(share)
    assert norm.cdf(found, centres, sds).mean() == pytest.approx(share, abs=1 / len(centres))


def test_an_output_that_is_often_exactly_zero_has_an_interval_from_zero():
    centres = np.maximum(Z, 0)[:, None]
    assert Mixtures(centres[:, None], (0.1 * centres) ** 2).quantile(0.025) == 0


def test_a_quantile_in_the_gap_between_two_peaks_has_the_right_probability():
    centres, sds = np.array([0.0, 10.0]), np.array([0.1, 1.0])
    found = Mixtures(centres[:, None, None], sds[:, None] ** 2).quantile(0.5)
    assert norm.cdf(found, centres, sds).mean() == pytest.approx(0.5, abs=1e-3)


def test_points_and_failed_cells_leave_their_neighbours_alone():
    centres = np.tile(np.linspace(-1, 1, 201)[:, None], 4)
    centres[0, 1], centres[:, 2] = np.nan, 5
    found = Mixtures(centres[:, None], np.tile([0.0, 1, 4, 1], (201, 1))).quantile(0.975)
    assert found[:3] == pytest.approx([0.95, np.nan, norm.ppf(0.975, 5, 2)], nan_ok=True)
    assert norm.cdf(found[3] - centres[:, 3]).mean() == pytest.approx(0.975, abs=1e-4)


def test_a_point_that_failed_stands_at_the_centre_of_its_draw():
    centres, ones = np.array([[1.0], [3.0]]), np.ones((2, 1))
    scatter = np.array([[[np.nan], [0.0]], [[4.0], [np.inf]]])
    forecast = Forecast(Output("y"), centres, {"model_error": 9 * ones, "noise": ones}, scatter)
    below = norm.cdf(forecast.quantile(0.975), [1, 0, 4, 3]).mean()
    assert below == pytest.approx(0.975, abs=1e-4)
    assert np.isnan(scatter[0, 0, 0])
