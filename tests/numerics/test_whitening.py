import numpy as np
import pytest

from calibrant.numerics.patched import Patched
from calibrant.numerics.whitening import Whitening


def structured(rng):
    patch, basis, root = rng.permutation(24) // 8, rng.normal(size=(24, 5)), rng.random((24, 24))
    local = (root @ root.T + np.eye(24)) * (patch[:, None] == patch)
    cut, scale = [np.flatnonzero(patch == each) for each in range(3)], rng.uniform(0.5, 2, 24)
    patched = Patched.of(cut, lambda cells: local[np.ix_(cells, cells)], basis)
    inner = 100 * np.cov(rng.normal(size=(5, 9)))
    whitening = Whitening.of_patched(patched, patched.mixing @ inner @ patched.mixing.T, scale)
    return whitening, (local + basis @ inner @ basis.T) * np.outer(scale, scale)


def dense(rng):
    covariance = np.cov(rng.normal(size=(24, 40)))
    return Whitening.of_spread(covariance), covariance


def diagonal(rng):
    variance = rng.uniform(0.5, 2, 24)
    return Whitening.of_spread(variance), np.diag(variance)


@pytest.mark.parametrize("sizes", [[1] * 24, [1, 2, 5, 16], [24]], ids=len)
@pytest.mark.parametrize("make", [structured, dense, diagonal])
def test_it_equals_its_dense_matrix(make, sizes):
    rng = np.random.default_rng(0)
    (whitening, covariance), columns = make(rng), rng.normal(size=(24, 3))
    root = whitening.whiten(np.eye(24))
    np.testing.assert_allclose(root @ covariance @ root.T, np.eye(24), atol=1e-9)
    np.testing.assert_allclose(whitening.solve(columns), np.linalg.solve(covariance, columns))

    def information(kept):
        return columns[kept].T @ np.linalg.solve(covariance[np.ix_(kept, kept)], columns[kept])

    part = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = whitening.given_the_rest(columns, part)
    for label in range(len(sizes)):
        lost, own = information(part >= 0) - information(part != label), rows[part == label]
        np.testing.assert_allclose(own.T @ own, lost, atol=1e-9)
