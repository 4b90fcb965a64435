import numpy as np
import pytest

from calibrant.emulators import PolynomialChaos
from calibrant.errors import InputError
from calibrant.numerics.polynomials import basis


def test_sobol_indices_of_the_ishigami_function():
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (250, 3))
    y = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
    first, total = PolynomialChaos.fit(x, y, box=[[-np.pi], [np.pi]]).sobol()
    one, two, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    variance = one + two + joint
    np.testing.assert_allclose(first * variance, [one, two, 0], atol=5e-3)
    np.testing.assert_allclose(total * variance, [one + joint, two, joint], atol=5e-3)


def test_a_sparse_polynomial_is_recovered_from_fewer_runs_than_candidates():
    def simulator(x):
        return 1 + 2 * x[:, 0] - x[:, 3] * x[:, 7] + 0.5 * x[:, 1] ** 3

    rng = np.random.default_rng(1)
    x, new = rng.uniform(-1, 1, (60, 10)), rng.uniform(-1, 1, (100, 10))
    chaos = PolynomialChaos.fit(x, simulator(x), box=[[-1], [1]])
    mean, sd = chaos.predict(new)
    assert chaos.degree == 3
    np.testing.assert_allclose(mean, simulator(new), atol=1e-9)
    assert sd.max() < 1e-9


def test_hermite_coefficients_give_the_moments():
    x = np.random.default_rng(2).standard_normal((40, 2))
    chaos = PolynomialChaos.fit(x, x[:, 0] ** 2 + 3 * x[:, 1], family="hermite")
    assert chaos.coefficients[0] == pytest.approx(1)
    assert np.sum(chaos.coefficients[1:] ** 2) == pytest.approx(2 + 9)


def test_leave_one_out_matches_brute_force():
    x = np.random.default_rng(3).uniform(-1, 1, (30, 2))
    y = np.exp(x[:, 0] * x[:, 1] + x[:, 0])
    chaos = PolynomialChaos.fit(x, y, order=2, box=[[-1], [1]])
    terms = basis("legendre", x, chaos.indices)
    assert chaos.degree == 2
    for point, others in enumerate(~np.eye(len(y), dtype=bool)):
        expected = terms[point] @ np.linalg.lstsq(terms[others], y[others])[0]
        assert chaos.left_out.predicted[point] == pytest.approx(expected)


def curved(x):
    return np.sin(3 * x[:, 0] + x[:, 1]) * (1 + x[:, 2]) + 1 / (0.4 + x[:, 3] + x[:, 0])


def linear_in_parameters(x):
    return np.exp(2 * x[:, 0] * x[:, 1]) + x[:, 2] - 2 * x[:, 3]


@pytest.mark.parametrize("simulator", [curved, linear_in_parameters])
def test_it_stays_tame_and_honest_at_and_between_a_few_tests(simulator):
    rng, at, between = np.random.default_rng(4), [], []
    for _ in range(4):
        tests = rng.random((7, 2))
        x, fresh = (np.hstack([np.tile(tests, (n, 1)), rng.random((7 * n, 2))]) for n in (15, 40))
        chaos = PolynomialChaos.fit(x, simulator(x), rng, inputs=2)
        mean, sd = chaos.predict(fresh)
        at.append(np.abs(mean - simulator(fresh)) < 1.96 * sd + 1e-9)
        assert np.std(mean - simulator(fresh)) < 0.1 * simulator(fresh).std()
        fresh[:, :2] = rng.dirichlet(np.full(7, 0.3), len(fresh)) @ tests
        mean, sd = chaos.predict(fresh)
        between.append(np.abs(mean - simulator(fresh)) < 1.96 * sd)
        assert np.std(mean - simulator(fresh)) < 0.5 * simulator(fresh).std()
    assert min(np.mean(at), np.mean(between)) > 0.92


def test_errors_shared_by_the_tests_are_predicted_as_shared():
    rng, tests = np.random.default_rng(5), np.linspace(0, 1, 5)[:, None]
    x = np.hstack([np.tile(tests, (20, 1)), rng.random((100, 1))])
    chaos = PolynomialChaos.fit(x, x[:, 0] + np.sin(6 * x[:, 1]), inputs=1, order=2)
    theta = rng.random((200, 1, 1))
    mean, _, covariance = chaos.at(tests)(theta, "covariance")
    summed = (mean - tests.T - np.sin(6 * theta[:, 0])).sum(axis=1)
    assert np.mean(summed**2) == pytest.approx(covariance.sum(axis=(1, 2)).mean(), rel=0.2)


@pytest.mark.parametrize("order", [0, 9, 10**6])
def test_an_impossible_order_is_refused(order):
    x = np.random.default_rng(6).random((50, 20))
    with pytest.raises(InputError, match="Choose an order from 1 to 4"):
        PolynomialChaos.fit(x, x.sum(axis=1), order=order)
