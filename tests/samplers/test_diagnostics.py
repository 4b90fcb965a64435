import numpy as np
import pytest
from arviz_stats.base import array_stats

from calibrant.samplers.diagnostics import bulk_ess, rhat_and_ess


def rhat(chains):
    return rhat_and_ess(chains)[0]


def autoregressive(rng, shape, correlation):
    chains = rng.normal(size=shape)
    for draw in range(1, shape[1]):
        chains[:, draw] += correlation * chains[:, draw - 1]
    return chains


def with_rejections(rng, chains):
    draws = np.arange(chains.shape[1])
    accepted = np.maximum.accumulate(draws * (rng.random(chains.shape[:2]) < 0.3), axis=1)
    return np.take_along_axis(chains, accepted[..., None], axis=1)


@pytest.mark.parametrize("draws", [4, 5, 9, 10, 12, 15, 64, 301, 1000])
@pytest.mark.parametrize("count", [2, 5])
def test_agrees_with_arviz(count, draws):
    rng = np.random.default_rng([count, draws])
    smooth = autoregressive(rng, (count, draws, 6), np.array([-0.9, -0.3, 0, 0.5, 0.9, 1]))
    apart = smooth + np.arange(count)[:, None, None]
    wider = smooth * np.arange(1, count + 1)[:, None, None]
    chains = np.concatenate([smooth, apart, wider], axis=2)
    if draws > 20:
        chains = np.concatenate([chains, with_rejections(rng, smooth), smooth.round()], axis=2)
    axes = {"chain_axis": 0, "draw_axis": 1}
    np.testing.assert_allclose(rhat(chains), array_stats.rhat(chains, **axes), rtol=1e-10)
    np.testing.assert_allclose(bulk_ess(chains), array_stats.ess(chains, **axes), rtol=1e-9)
    np.testing.assert_array_equal(rhat_and_ess(chains)[1], bulk_ess(chains))


def test_ess_of_an_autoregression_is_its_closed_form():
    correlation = np.array([0, 0.5, 0.8])
    chains = autoregressive(np.random.default_rng(0), (8, 5000, 3), correlation)
    expected = 40_000 * (1 - correlation) / (1 + correlation)
    np.testing.assert_allclose(bulk_ess(chains), expected, rtol=0.15)


def test_an_unknown_that_cannot_be_judged_is_nan_and_spoils_no_other():
    chains = np.random.default_rng(0).normal(size=(4, 100, 4))
    chains[..., 0] = 0.1
    chains[1, 7, 1], chains[2, 3, 2] = np.nan, np.inf
    for diagnostic in (rhat, bulk_ess):
        assert np.isnan(diagnostic(chains)[:3]).all()
        assert diagnostic(chains)[3] == pytest.approx(diagnostic(chains[..., 3:])[0])


@pytest.mark.parametrize("draws", [0, 1, 3])
def test_too_few_draws_give_nan(draws):
    assert np.isnan(rhat_and_ess(np.random.default_rng(0).normal(size=(4, draws, 2)))).all()


def test_chains_that_never_move_have_not_converged():
    worst, ess = rhat_and_ess(np.broadcast_to(np.arange(4.0)[:, None, None], (4, 200, 1)))
    assert worst > 10
    assert ess < 10


def test_one_drifting_chain_is_caught_by_its_halves():
    assert rhat(np.linspace(0, 1, 100).reshape(1, 100, 1)) > 1.5
