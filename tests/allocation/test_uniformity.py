import numpy as np
import pytest
from scipy.stats import qmc

from calibrant.allocation import discrepancy
from calibrant.allocation.seeds import choose_seeds, count_appearances
from calibrant.allocation.uniformity import extend, measure_of
from calibrant.errors import InputError

METHODS = {"wrap-around": "WD", "centred": "CD"}
each_uniformity = pytest.mark.parametrize("uniformity", METHODS)


def brute_force(points, chosen, size, uniformity):
    chosen = list(chosen)
    while len(chosen) < size:
        rest = [index for index in range(len(points)) if index not in chosen]
        values = [qmc.discrepancy(points[[*chosen, i]], method=METHODS[uniformity]) for i in rest]
        chosen.append(rest[np.argmin(values)])
    return chosen


@each_uniformity
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (400, 2), (30, 25)])
def test_discrepancy_agrees_with_scipy(shape, uniformity):
    points = np.random.default_rng(0).random(shape)
    expected = qmc.discrepancy(points, method=METHODS[uniformity])
    assert discrepancy(points, uniformity) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("points", [[[0.5, 1.5]], [[np.nan]], [0.5], np.empty((0, 2))])
def test_discrepancy_needs_points_in_the_unit_box(points):
    with pytest.raises(InputError, match="unit box"):
        discrepancy(points)


@each_uniformity
@pytest.mark.parametrize("axes", [1, 4, 30])
def test_incremental_steps_agree_with_brute_force(axes, uniformity):
    points = np.random.default_rng(axes).random((40, axes))
    added = 3 + extend(measure_of(uniformity), points[:3], points[3:], 12)
    assert [0, 1, 2, *added] == brute_force(points, [0, 1, 2], 15, uniformity)


@each_uniformity
def test_appearances_agree_with_brute_force(uniformity):
    points = np.random.default_rng(0).random((20, 3))
    sets = [brute_force(points, [start], 4, uniformity) for start in range(20)]
    votes = count_appearances(measure_of(uniformity), points, 4)
    np.testing.assert_array_equal(votes, np.bincount(np.ravel(sets)))


def test_only_one_of_two_close_favourites_is_a_seed():
    crowd = 0.1 + 0.2 * np.random.default_rng(0).random((40, 2))
    points = np.vstack([crowd, [[0.69, 0.71], [0.71, 0.69]]])
    measure = measure_of("wrap-around")
    assert set(np.argsort(count_appearances(measure, points, 2))[-2:]) == {40, 41}
    assert sorted(choose_seeds(measure, points, 2) >= 40) == [False, True]
