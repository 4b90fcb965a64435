import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from calibrant.designs import latin_hypercube
from calibrant.errors import InputError


def random_hypercube(count, dimensions, rng):
    return (rng.random((count, dimensions)).argsort(axis=0) + 0.5) / count


def distance_from_strata(points):
    """How far any point lies outside the stratum that its rank gives it."""
    centres = (np.arange(len(points))[:, None] + 0.5) / len(points)
    return np.abs(np.sort(points, axis=0) - centres).max() - 0.5 / len(points)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(1, 60), st.integers(1, 6), st.integers(1, 12), st.integers(0, 99))
def test_the_whole_and_each_group_are_latin_hypercubes(count, dimensions, groups, seed):
    points = latin_hypercube(count, dimensions, np.random.default_rng(seed), groups=groups)
    assert points.shape == (count, dimensions)
    assert distance_from_strata(points) <= 0
    slack = 1 / count if count % groups else 0
    for group in range(min(groups, count)):
        assert distance_from_strata(points[group::groups]) <= slack


@pytest.mark.parametrize(("count", "dimensions"), [(20, 2), (50, 10), (380, 5)])
def test_beats_the_best_of_many_random_hypercubes(count, dimensions):
    rng = np.random.default_rng(0)
    rivals = [pdist(random_hypercube(count, dimensions, rng)).min() for _ in range(50)]
    assert pdist(latin_hypercube(count, dimensions, rng)).min() > max(rivals)


def test_a_sliced_design_is_well_spread_as_a_whole_and_in_every_group():
    rng = np.random.default_rng(0)
    points = latin_hypercube(380, 5, rng, groups=19)
    whole = [pdist(random_hypercube(380, 5, rng)).min() for _ in range(50)]
    alone = [pdist(random_hypercube(20, 5, rng)).min() for _ in range(50)]
    assert pdist(points).min() > max(whole)
    assert min(pdist(points[group::19]).min() for group in range(19)) > np.quantile(alone, 0.9)


def test_the_generator_alone_decides_the_design():
    first, again, other = (latin_hypercube(30, 3, np.random.default_rng(s)) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("shape", [(0, 3), (4, 0)])
def test_an_empty_design_has_the_asked_shape(shape):
    assert latin_hypercube(*shape, np.random.default_rng(0), groups=2).shape == shape


@pytest.mark.parametrize(("count", "groups"), [(-1, 1), (5, 0)])
def test_impossible_designs_are_refused(count, groups):
    with pytest.raises(InputError, match="no design"):
        latin_hypercube(count, 2, np.random.default_rng(0), groups=groups)
