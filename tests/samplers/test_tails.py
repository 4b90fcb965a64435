"""The stopping rule: drift, and the tails of wide posteriors through an emulator."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr
from studies import line_study

from calibrant.numerics.gaussian import independent
from calibrant.progress import SILENT
from calibrant.samplers.drift import drifts
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.samplers.tails import tail_ess
from calibrant.target import Target
from calibrant.workflow.setup import opened


def test_independent_draws_count_in_full_and_repeats_do_not():
    paths = np.random.default_rng(0).normal(size=(200, 400, 1))
    assert tail_ess(paths) == pytest.approx(paths.size, rel=0.25)
    assert tail_ess(np.repeat(paths, 5, axis=0)) == pytest.approx(tail_ess(paths), rel=0.05)


def test_a_drift_that_all_walkers_share_is_noticed_and_chance_seldom_is():
    trials = np.random.default_rng(0).normal(size=(400, 40, 28, 5))
    assert sum(map(drifts, trials)) <= stats.binom(400, 0.01).ppf(0.999)
    fading = np.exp(-np.arange(40) / 4)[:, None, None] * (np.arange(5) == 2)
    assert all(map(drifts, trials + 2 * fading))
    assert all(map(drifts, trials * (1 - fading**0.2)))


@pytest.mark.parametrize("side", [-1, 1])
def test_a_walker_stuck_in_a_tail_is_noticed(side):
    paths = np.random.default_rng(0).normal(size=(500, 32, 10))
    paths[:250, 3, 7] = 2.5 * side
    assert tail_ess(paths) < 200


@pytest.mark.parametrize("seed", range(3))
def test_interval_ends_match_truncated_normals(seed):
    centres, sds = np.linspace(0.02, 0.98, 12), np.resize([0.02, 0.1, 0.5], 12)
    target = Target.whole(12, lambda z: independent(centres - ndtr(z), sds[None] ** 2))
    target = replace(target, many_tails=True)
    posterior = sample(target, Goal(1000, 12), np.random.default_rng(seed))
    assert posterior.converged
    exact = stats.truncnorm(-centres / sds, (1 - centres) / sds, centres, sds)
    low, high = exact.cdf(np.quantile(ndtr(posterior.draws), [0.025, 0.975], axis=0))
    outside = np.concatenate([low, 1 - high])
    error = np.sqrt(0.025 * 0.975 / 400)  # at the tail ESS that the rule asks for
    assert np.abs(outside - 0.025).max() < 3.5 * error
    assert outside.mean() == pytest.approx(0.025, abs=3 * error / np.sqrt(12))


@pytest.mark.parametrize("kind", ["none", "koh"])
@pytest.mark.parametrize(("count", "emulated"), [(8, True), (9, True), (9, False)])
def test_it_serves_emulated_studies_of_over_eight_parameters(kind, count, emulated):
    def simulator(x, **theta):
        return x + sum(theta.values())

    names, rng = [f"p{each}" for each in range(count)], np.random.default_rng(0)
    x, theta = np.linspace(0, 1, 3), dict(zip(names, rng.random((count, 45)), strict=True))
    runs = {"x": np.tile(x, 15), **theta, "y": simulator(np.tile(x, 15), **theta)}
    study = line_study(
        {"x": x, "y": x + count / 2},
        parameters={name: {"uniform": [0, 1]} for name in names},
        simulator={"runs": runs} if emulated else {"function": simulator, "calling": "numpy"},
        emulator={"kind": "gp" if emulated else "none"},
        model_error=kind,
    )
    with opened(study, None, SILENT) as setup:
        setup.prepare()
        treatment = setup.treatment()
        for each in (treatment, treatment.without(0)):
            assert each.target().many_tails == (emulated and count > 8)
