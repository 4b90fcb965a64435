import numpy as np
import pytest

from calibrant.numerics.polynomials import basis, total_order
from calibrant.numerics.quadrature import even_rule, gauss_rule, gauss_size, sparse_rule

FAMILIES = ["hermite", "legendre"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("dimensions", "level"), [(1, 4), (3, 3), (4, 1), (4, 5), (6, 3), (22, 2)])
def test_moments_of_a_polynomial_of_the_rules_level_are_exact(family, dimensions, level):
    indices, rule = total_order(dimensions, level), gauss_rule(family, dimensions, level)
    coefficients = np.random.default_rng(0).standard_normal((len(indices), 3))
    mean, factor = rule.moments(basis(family, rule.nodes, indices) @ coefficients)
    assert mean == pytest.approx(coefficients[0])
    assert factor.T @ factor == pytest.approx(coefficients[1:].T @ coefficients[1:])
    assert len(rule) == len(np.unique(rule.nodes, axis=0)) == gauss_size(dimensions, level)


def test_one_axis_has_numpys_nodes():
    hermite, legendre = np.polynomial.hermite_e.hermegauss(5), np.polynomial.legendre.leggauss(5)
    for family, (nodes, weights) in zip(FAMILIES, [hermite, legendre], strict=True):
        assert gauss_rule(family, 1, 4).nodes[:, 0] == pytest.approx(nodes)
        assert gauss_rule(family, 1, 4).weights == pytest.approx(weights / weights.sum())


def test_negative_weights_give_no_negative_variance():
    rule = sparse_rule("hermite", 8, 1)
    spike = np.exp(-np.sum(rule.nodes**2, axis=1, keepdims=True))
    mean, factor = rule.moments(spike)
    assert rule.weights @ (spike - mean) ** 2 < 0 < np.sum(factor**2)


@pytest.mark.parametrize(("family", "mean"), [("hermite", np.sqrt(2 / np.pi)), ("legendre", 0.5)])
def test_even_points_follow_a_kink(family, mean):
    rule = even_rule(family, 3, 512)
    assert rule.moments(np.abs(rule.nodes))[0] == pytest.approx(mean, rel=0.005)
    assert np.corrcoef(rule.nodes.T) == pytest.approx(np.eye(3), abs=0.04)
