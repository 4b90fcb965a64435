"""What the walkers draw from."""

import numpy as np
import pytest
from studies import conjugate

from calibrant.numerics.gaussian import independent
from calibrant.samplers.fitting import enclosing
from calibrant.samplers.funnel import Funnel
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.subdividing import subdivided
from calibrant.target import Target, Term


@pytest.mark.parametrize("seed", range(3))
def test_pieces_fit_fresh_skewed_points_better_and_draw_what_their_density_says(seed):
    rng = np.random.default_rng(seed)
    known, fresh = np.log(rng.exponential(size=(2, 500, 2))) @ [[1, 0.5], [0, 0.01]]
    weights = np.full(500, 1 / 500)
    whole = enclosing(known, weights)
    fine = subdivided(whole, known, weights, 500, rng)
    assert fine.log_density(fresh).mean() > whole.log_density(fresh).mean() + 0.05
    draws = fine.draw(50_000, rng)
    ratios = np.exp(whole.log_density(draws) - fine.log_density(draws))
    assert ratios.mean() == pytest.approx(1, abs=4 * ratios.std() / np.sqrt(len(ratios)))


@pytest.mark.parametrize("seed", range(3))
def test_a_funnel_carries_a_linear_model_from_one_conditional_to_the_next(seed):
    rng = np.random.default_rng(seed)
    matrices, y = rng.normal(size=(2, 5, 3)), rng.normal(size=(2, 5))
    terms = tuple(
        Term(1, np.exp, lambda mean, v, y=own: independent(y - mean, v + 0 * y)) for own in y
    )
    target, z = Target(3, lambda z: z @ matrices.mT, terms), rng.normal(size=(4, 5))
    funnel, moved = Funnel(target, Mixture.standard(3), target.prepare(z)), z.copy()

    def conditionals(points):
        noises = (np.diag(np.repeat(np.exp(each[3:]), 5)) for each in points)
        pairs = [conjugate(np.vstack(matrices), y.ravel(), noise) for noise in noises]
        means, covariances = map(np.array, zip(*pairs, strict=True))
        return means, np.linalg.slogdet(covariances)[1] / 2

    accepted = np.array([True, False, True, False])
    for index in range(2):
        moved[:, 3 + index] = rng.normal(size=4)
        funnel.offer(index, target.prepare(moved)[index])
        (before, volume), (after, new_volume) = conditionals(z), conditionals(moved)
        carried, stretch = funnel.carry(before)
        np.testing.assert_allclose(carried, after, atol=1e-9)
        np.testing.assert_allclose(stretch, new_volume - volume, atol=1e-9)
        funnel.keep(accepted)
        z = np.where(accepted[:, None], moved, z)
        moved = z.copy()


def test_a_funnel_refuses_to_fling_a_walker_from_another_mode():
    """The response is z², so the section about the mode at 1 says nothing of that at -1."""
    term = Term(1, np.exp, lambda response, variance: independent(1 - response, variance))
    target = Target(1, lambda z: (z**2,), (term,))
    around_one = Mixture.matching(np.ones(1), np.ones((1, 1)), np.full((1, 1, 1), 1e-8))
    funnel = Funnel(target, around_one, [np.full((2, 1), 1e-8)])
    funnel.offer(0, np.ones((2, 1)))
    carried, stretch = funnel.carry(np.array([[1.0], [-1.0]]))
    assert carried[:, 0] == pytest.approx([0.8, -1], abs=1e-3)
    assert np.isfinite(stretch).tolist() == [True, False]
