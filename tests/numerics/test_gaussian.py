import numpy as np
import pytest
from scipy import stats

from calibrant.numerics.gaussian import Misfit, cholesky, gaussian, inverse_roots, leave_groups_out
from calibrant.numerics.optimise import climb


def covariances(rng, batch, count):
    factors = rng.normal(size=(batch, count, count + 2))
    return factors @ factors.mT


@pytest.mark.parametrize("batch", [1, 3])
def test_densities_are_scipys(batch):
    rng = np.random.default_rng(0)
    covariance, residuals = covariances(rng, batch, 6), rng.normal(size=(3, 6))
    expected = [
        stats.multivariate_normal(cov=covariance[i % batch]).logpdf(residuals[i]) for i in range(3)
    ]
    np.testing.assert_allclose(gaussian(residuals, covariance).log_density, expected)


def test_a_matrix_with_no_root_rejects_only_its_own_point():
    covariance = np.stack([np.eye(2), -np.eye(2)])
    density = gaussian(np.zeros((2, 2)), covariance).log_density
    np.testing.assert_allclose(density, [-np.log(2 * np.pi), -np.inf])


@pytest.mark.parametrize("factorise", [cholesky, inverse_roots])
@pytest.mark.parametrize("side", [3, 200])
@pytest.mark.parametrize("fault", [-1.0, np.nan])
def test_a_bad_matrix_spoils_no_other_in_its_batch(factorise, side, fault):
    covariance = covariances(np.random.default_rng(side), 3, side)
    expected = factorise(covariance)
    covariance[1, -1, -1] = fault
    covariance.flags.writeable = False
    roots = factorise(covariance)
    np.testing.assert_array_equal(roots[::2], expected[::2])
    assert np.isnan(roots[1, -1, -1])


@pytest.mark.parametrize("side", [1, 95, 96, 97, 191, 385, 511, 512, 600])
def test_inverse_roots_whiten_on_both_sides_of_each_switch(side):
    covariance = covariances(np.random.default_rng(side), 2, side) / side + np.eye(side)
    before, roots = covariance.copy(), inverse_roots(covariance)
    np.testing.assert_array_equal(covariance, before)
    assert not np.triu(roots, 1).any()
    assert np.abs(roots @ covariance @ roots.mT - np.eye(side)).max() < 1e-12


@pytest.mark.parametrize("group", [[0, 1, 2, 3, 4, 5], [2, 0, 0, 2, 1, 2]])
def test_leaving_out_equals_conditioning(group):
    rng, group = np.random.default_rng(1), np.array(group)
    covariance, residuals = covariances(rng, 1, 6)[0], rng.normal(size=6)
    left = leave_groups_out(residuals[None], covariance[None], group, group.max() + 1)
    for label in set(group):
        own, rest = group == label, group != label
        gain = covariance[own][:, rest] @ np.linalg.inv(covariance[rest][:, rest])
        error = residuals[own] - gain @ residuals[rest]
        spread = covariance[own][:, own] - gain @ covariance[rest][:, own]
        np.testing.assert_allclose(left.errors[0, own], error)
        np.testing.assert_allclose(left.variance[0, own], np.diag(spread))
        expected = stats.multivariate_normal(cov=spread).logpdf(error)
        assert left.log_density[0, label] == pytest.approx(expected)


def test_climbing_follows_rosenbrocks_valley_from_every_start():
    def misfit(z):
        residuals = 100 * np.column_stack([10 * (z[:, 1] - z[:, 0] ** 2), 1 - z[:, 0]])
        return Misfit(residuals, np.zeros(len(z)))

    peaks = climb(misfit, np.random.default_rng(2).normal(size=(10, 2)))
    np.testing.assert_allclose(peaks.points, 1, atol=2e-3)
