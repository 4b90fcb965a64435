"""The sampler against posteriors that are known exactly, or by quadrature on a grid."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from studies import conjugate

from calibrant.errors import SimulatorError
from calibrant.numerics.gaussian import Misfit, independent
from calibrant.samplers.diagnostics import rhat_and_ess
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.samplers.search import Region
from calibrant.samplers.transport import fit_transport
from calibrant.target import Target, Term, log_prior

SEEDS = range(3)
HARD = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/hard_posteriors.py"))["CASES"]


def fitted(size, model, measured, sd):
    variance = np.broadcast_to(np.square(sd), (1, len(measured)))
    return Target.whole(size, lambda z: independent(measured - model(z), variance))


def run(target, seed, ess=1000, **goal):
    return sample(target, Goal(ess, target.size, **goal), np.random.default_rng(seed))


def on_grid(target, *axes):
    """Points, their posterior weights, and the log evidence."""
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    heights = target.log_likelihood(points) + log_prior(points)
    cell = sum(np.log(axis[1] - axis[0]) for axis in axes)
    return points, np.exp(heights - logsumexp(heights)), logsumexp(heights) + cell


def assert_moments(posterior, mean, sd):
    assert posterior.converged
    assert np.all(np.abs(posterior.draws.mean(axis=0) - mean) < 4 * sd / np.sqrt(posterior.ess))
    np.testing.assert_allclose(posterior.draws.std(axis=0), sd, rtol=0.12)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("size", "noise"), [(1, 1.0), (4, 1e-5), (30, 0.1)])
def test_conjugate_linear_posterior_and_evidence(size, noise, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size + 5, size)) + 2 * rng.normal(size=(size + 5, 1))
    y = rng.normal(matrix @ rng.normal(size=size), noise)
    target = fitted(size, lambda z: z @ matrix.T, y, noise)
    posterior = run(target, seed)
    mean, covariance = conjugate(matrix, y, noise**2 * np.eye(len(y)))
    assert_moments(posterior, mean, np.sqrt(np.diag(covariance)))
    # Bayes' rule at the mean, which needs no ill-conditioned matrix.
    height = target.log_likelihood(mean[None]) + log_prior(mean[None])
    exact = height[0] - stats.multivariate_normal(mean, covariance).logpdf(mean)
    evidence = posterior.evidence(target, rng)
    assert evidence.error < 0.05
    assert evidence.log_value == pytest.approx(exact, abs=4 * evidence.error)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_modes_of_unequal_width_get_their_weights(seed):
    def model(z):
        gap = z[:, :1] - 0.3
        return np.hstack([np.where(gap > 0, gap, -3 * gap), z[:, 1:] - z[:, :1]])

    target = fitted(3, model, np.array([1.0, 0.0, 0.0]), 0.001)
    # Each mode's weight is the prior's density there over the model's slope.
    right, left = stats.norm.pdf(1.3) ** 3, stats.norm.pdf(0.3 - 1 / 3) ** 3 / 3
    posterior, share = run(target, seed, ess=2000), right / (right + left)
    assert posterior.converged
    error = np.sqrt(share * (1 - share) / 2000)
    assert np.mean(posterior.draws[:, 0] > 0.3) == pytest.approx(share, abs=4 * error)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_narrow_mode_is_not_lost_to_a_broad_false_one(seed):
    """As with an emulator that is vague in one corner: there, anything fits a little."""

    def misfit(z):
        vague = np.exp(-np.sum((z + 1) ** 2, axis=1, keepdims=True) * 2)
        return independent(np.tile(z - 1.2, 4), 1e-6 + 4 * vague + 0 * np.tile(z, 4))

    assert_moments(run(Target.whole(4, misfit), seed), 1.2, np.full(4, 5e-4))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_curved_ridge(seed):
    target = fitted(2, lambda z: z[:, 1:] - z[:, :1] ** 2, np.array([-0.5]), 0.05)
    points, weights, evidence = on_grid(target, np.linspace(-3, 3, 700), np.linspace(-1, 5, 700))
    posterior, mean = run(target, seed), weights @ points
    assert_moments(posterior, mean, np.sqrt(weights @ (points - mean) ** 2))
    found = posterior.evidence(target, np.random.default_rng(seed))
    assert found.log_value == pytest.approx(evidence, abs=4 * found.error)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("quick", [False, True])
def test_blocks_give_the_joint_posterior(seed, quick):
    y = np.array([[0.3, 0.9, 0.5, 1.4], [-0.2, 2.5, 1.1, -1.0]])
    terms = tuple(
        Term(1, np.exp, lambda mean, v, y=own: independent(y - mean, v + 0 * y)) for own in y
    )
    target = Target(1, lambda z: (z, z), terms, quick_misfits=quick)
    points, weights, evidence = on_grid(target, *[np.linspace(-5, 5, 90)] * 3)
    posterior, mean = run(target, seed), weights @ points
    assert_moments(posterior, mean, np.sqrt(weights @ (points - mean) ** 2))
    found = posterior.evidence(target, np.random.default_rng(seed))
    assert found.log_value == pytest.approx(evidence, abs=4 * found.error)


@pytest.mark.parametrize(
    "name",
    ["thin_banana2", "bananas10", "product2", "products8", "funnel10", "ring2", "curved_modes4"],
)
def test_ridges_funnels_rings_and_modes_are_followed_to_their_ends(name):
    case = HARD[name]()
    assert_moments(run(case.target(), 0), case.mean, case.sd)


@pytest.mark.parametrize("seed", range(4))
def test_the_slightest_bend_of_a_thin_ridge_is_followed(seed):
    case = HARD["slanted6"]()
    assert_moments(run(case.target(), seed), case.mean, case.sd)


@pytest.mark.parametrize("seed", range(8))
def test_the_lesser_of_two_curved_modes_keeps_its_weight(seed):
    posterior = run(HARD["curved_modes4"]().target(), seed)
    share = stats.norm.pdf(1.6) / stats.norm.pdf([1.6, -0.4]).sum()
    error = np.sqrt(share * (1 - share) / posterior.ess[0])
    assert posterior.converged
    assert np.mean(posterior.draws[:, 0] > 0.6) == pytest.approx(share, abs=4 * error)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("quick", [False, True])
def test_a_funnel_across_blocks(seed, quick):
    """The data fix the shared coordinates to within an amplitude that is the term's own."""
    term = Term(1, lambda v: 1e-3 * np.exp(2 * v), lambda z, v: independent(z, v + 0 * z))
    target = Target(3, lambda z: (z,), (term,), quick_misfits=quick)
    v = np.linspace(-7, 7, 2000)
    density = stats.norm.pdf(v) * stats.norm.pdf(0, scale=np.sqrt(1 + 1e-3 * np.exp(2 * v))) ** 3
    weights = density / density.sum()
    posterior, mean = run(target, seed), weights @ v
    assert posterior.converged
    amplitude, sd = posterior.draws[:, 3], np.sqrt(weights @ (v - mean) ** 2)
    assert amplitude.mean() == pytest.approx(mean, abs=4 * sd / np.sqrt(posterior.ess[3]))
    standard = posterior.draws[:, :3].T * np.sqrt(1 + 1e3 * np.exp(-2 * amplitude))
    np.testing.assert_allclose([amplitude.std() / sd, *standard.std(axis=1)], 1, rtol=0.1)
    found = posterior.evidence(target, np.random.default_rng(seed))
    assert found.log_value == pytest.approx(np.log(np.trapezoid(density, v)), abs=4 * found.error)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("model", [np.square, np.sqrt], ids=["two modes", "failing"])
def test_a_simulator_far_from_linear_does_not_mislead_the_funnel(model, seed):
    y = np.array([0.3, 0.9, 0.5, 0.6])
    term = Term(1, lambda v: 0.05 * np.exp(v), lambda mean, v: independent(y - mean, v + 0 * y))
    target = Target(1, lambda z: (model(z + 0.2),), (term,), quick_misfits=True)
    with np.errstate(invalid="ignore"):
        points, weights, _ = on_grid(target, np.linspace(-4, 4, 1600), np.linspace(-5, 5, 100))
    mean = weights @ points
    assert_moments(run(target, seed), mean, np.sqrt(weights @ (points - mean) ** 2))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_start_from_a_far_narrower_posterior(seed):
    narrow = run(fitted(2, lambda z: z, np.zeros(2), np.array([0.1, 0.001])), seed)
    wide, start = fitted(2, lambda z: z, np.zeros(2), 0.1), Region(narrow.draws, narrow.proposals)
    posterior = sample(wide, Goal(1000, 2), np.random.default_rng(seed), start=start)
    assert_moments(posterior, 0, np.full(2, 0.1 / np.hypot(1, 0.1)))


def test_a_transport_inverts_and_knows_its_volume():
    rng = np.random.default_rng(0)
    a, b, c, given = rng.normal(size=(4, 1000))
    points = np.column_stack([a, a**2 + 0.05 * b, c * np.exp(given), given])
    transport = fit_transport(points, np.full(1000, 1e-3), 1000, 3)
    straight, log_volume = transport.straighten(points)
    back, same_volume = transport.bend(straight)
    np.testing.assert_allclose(back, points, atol=1e-9)
    np.testing.assert_allclose(same_volume, log_volume, atol=1e-9)
    nudged = [transport.straighten(points + 1e-7 * axis)[0] for axis in np.eye(4)[:3]]
    slopes = ((np.array(nudged) - straight) / 1e-7)[..., :3].transpose(1, 0, 2)
    np.testing.assert_allclose(-np.linalg.slogdet(slopes)[1], log_volume, atol=1e-4)
    assert np.abs(stats.kurtosis(straight)).max() < 1


def test_the_figures_reported_are_those_of_the_stored_chains():
    posterior = run(HARD["banana2"]().target(), 0)
    np.testing.assert_array_equal((posterior.rhat, posterior.ess), rhat_and_ess(posterior.chains))


def test_the_effective_sample_size_is_honest():
    """Over repeats, the errors of the mean are as large as it says and no larger."""
    target = fitted(2, lambda z: z[:, 1:] - z[:, :1] ** 2, np.array([0.0]), 0.3)
    posteriors = [run(target, seed, ess=400) for seed in range(30)]
    errors = [p.draws[:, 0].mean() / p.draws[:, 0].std() * np.sqrt(p.ess[0]) for p in posteriors]
    assert stats.chi2(30).sf(np.sum(np.square(errors))) > 0.001


def test_points_where_the_model_fails_are_rejected():
    target = fitted(1, np.sqrt, np.array([0.2]), 0.5)
    with np.errstate(invalid="ignore"):
        points, weights, _ = on_grid(target, np.linspace(-1, 6, 7000))
    mean = weights @ points
    assert_moments(run(target, 0), mean, np.sqrt(weights @ (points - mean) ** 2))


def test_a_model_that_always_fails_is_an_error():
    target = Target.whole(2, lambda z: Misfit(z * np.nan, np.zeros(len(z))))
    with pytest.raises(SimulatorError, match="finite outputs"):
        run(target, 0)


def test_a_spent_budget_returns_its_draws_as_unconverged():
    posterior = run(fitted(2, lambda z: z, np.zeros(2), 1.0), 0, max_draws=100)
    assert not posterior.converged
    assert 0 < len(posterior.draws) <= 100
    assert np.isfinite(posterior.ess).all()


@pytest.mark.parametrize("max_draws", [1, 65, 300])
def test_any_budget_gives_usable_draws_of_a_curved_posterior(max_draws):
    target = fitted(2, lambda z: z[:, 1:] - z[:, :1] ** 2, np.zeros(1), 0.03)
    posterior = run(target, 0, max_draws=max_draws)
    assert not posterior.converged
    assert 0 < len(posterior.draws) <= max(max_draws, 32)
    heights = target.posterior_misfit(posterior.draws).log_density
    np.testing.assert_allclose(posterior.log_posterior.ravel(), heights)


@pytest.mark.parametrize("seed", range(8))
def test_a_mirror_mode_is_found_among_false_peaks(seed):
    def model(z):
        gap = np.abs(z[:, :1]) - 0.7
        return np.hstack([gap, np.sin(6 * gap), z[:, 1:], np.sin(6 * z[:, 1:])])

    posterior = run(fitted(2, model, np.zeros(4), 0.002), seed, ess=400)
    assert np.mean(posterior.draws[:, 0] > 0) == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(400))
