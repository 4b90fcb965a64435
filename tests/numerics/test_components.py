import numpy as np
import pytest
from sklearn.decomposition import PCA

from calibrant.numerics.components import principal_components


@pytest.mark.parametrize("count", [20, 200])
def test_components_match_scikit_learn(count):
    rows = np.exp(-np.random.default_rng(0).uniform(0, 9, (count, 1)) * np.linspace(0, 1, 300))
    mean, scores, modes = principal_components(rows, 4)
    peer = PCA(4, svd_solver="full").fit(rows)
    np.testing.assert_allclose(mean + scores @ modes, peer.inverse_transform(peer.transform(rows)))


def test_equal_rows_have_no_components():
    assert principal_components(np.full((7, 30), 0.1), 4)[2].shape == (0, 30)
