from math import comb

import numpy as np
import pytest
from numpy.polynomial import hermite_e, legendre

from calibrant.numerics.polynomials import basis, orthonormal, total_order


@pytest.mark.parametrize(
    ("family", "rule"), [("legendre", legendre.leggauss), ("hermite", hermite_e.hermegauss)]
)
def test_the_polynomials_are_orthonormal(family, rule):
    nodes, weights = rule(12)
    values = orthonormal(family, nodes, 9)
    np.testing.assert_allclose(values.T * weights @ values / weights.sum(), np.eye(10), atol=1e-12)


@pytest.mark.parametrize(("dimensions", "order"), [(0, 2), (1, 4), (3, 0), (4, 3)])
def test_total_order_lists_each_index_once_by_rising_degree(dimensions, order):
    indices = total_order(dimensions, order)
    assert len(indices) == len(set(map(tuple, indices))) == comb(dimensions + order, order)
    assert (np.diff(indices.sum(axis=1)) >= 0).all()
    assert indices.sum(axis=1).max() <= order


def test_the_basis_is_the_product_over_the_axes():
    x, indices = np.random.default_rng(0).normal(size=(2, 5, 4)), total_order(4, 3)
    expected = orthonormal("hermite", x, 3)[..., np.arange(4), indices].prod(axis=-1)
    np.testing.assert_allclose(basis("hermite", x, indices), expected)
