import numpy as np
import pytest
from arviz_stats.base import array_stats

from calibrant.analysis.importance import pareto_smooth


def arviz_smooth(log_ratios):
    # ArviZ takes the log likelihood, whose negative is the log ratio of leaving one out.
    weights, shapes = array_stats.psislw(-log_ratios.T, axis=-1)
    return weights.T, shapes


@pytest.mark.parametrize("draws", [30, 100, 225, 226, 4000])
def test_agrees_with_arviz(draws):
    rng = np.random.default_rng(draws)
    log_ratios = rng.normal(size=(draws, 12)) * np.geomspace(0.01, 10, 12) + 1000
    for ours, theirs in zip(pareto_smooth(log_ratios), arviz_smooth(log_ratios), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


def test_repeated_draws_agree_with_arviz_up_to_their_order():
    log_ratios = np.repeat(np.random.default_rng(0).normal(size=(700, 5)), 3, axis=0)
    (weights, shapes), (expected, expected_shapes) = (
        smooth(log_ratios) for smooth in (pareto_smooth, arviz_smooth)
    )
    np.testing.assert_allclose(np.sort(weights, axis=0), np.sort(expected, axis=0))
    np.testing.assert_allclose(shapes, expected_shapes)


def test_recovers_the_shape_of_a_pareto_tail():
    truth = np.array([0.2, 0.5, 1.0])
    log_ratios = np.random.default_rng(0).exponential(size=(100_000, 3)) * truth
    assert pareto_smooth(log_ratios)[1] == pytest.approx(truth, abs=0.2)


@pytest.mark.parametrize("draws", [1, 10, 1000])
@pytest.mark.parametrize("round_off", [0, 1e-14])
def test_constant_ratios_give_uniform_weights(draws, round_off):
    noise = round_off * np.random.default_rng(0).standard_cauchy((draws, 3)).clip(-99, 99)
    weights, shapes = pareto_smooth(noise - 7)
    np.testing.assert_allclose(np.exp(weights), 1 / draws)
    assert (shapes == 0).all()


@pytest.mark.parametrize("giant", [2000, np.inf])
def test_one_ratio_that_swamps_the_rest_is_flagged(giant):
    log_ratios = np.random.default_rng(0).normal(size=(1000, 2))
    log_ratios[5, 0] = giant
    weights, shapes = pareto_smooth(log_ratios)
    assert np.exp(weights[5, 0]) == 1
    assert shapes[1] < 0.7 < shapes[0]


def test_impossible_draws_get_no_weight_and_the_input_is_untouched():
    log_ratios = np.random.default_rng(0).normal(size=(500, 1))
    log_ratios[:50] = -np.inf
    before = log_ratios.copy()
    weights = np.exp(pareto_smooth(log_ratios)[0])
    assert not weights[:50].any()
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_array_equal(log_ratios, before)
