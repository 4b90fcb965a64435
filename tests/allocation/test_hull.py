from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from calibrant.allocation import allocate


def volume(points):
    flat = np.linalg.matrix_rank(points - points[0]) < points.shape[1]
    return 0 if flat else ConvexHull(points).volume


def is_a_mix(point, others):
    lifted = np.vstack([others.T, np.ones(len(others))])
    return linprog(np.zeros(len(others)), A_eq=lifted, b_eq=[*point, 1]).success


@pytest.mark.parametrize("axes", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_order_and_coverage_agree_with_brute_force(axes, seed):
    points = np.random.default_rng(seed).normal(size=(30, axes))
    split = allocate(points)
    extremes = {*points.argmin(axis=0), *points.argmax(axis=0)}
    order = list(split.hull[: len(extremes)])
    assert set(order) == extremes
    while volume(points[order]) < volume(points) * (1 - 1e-12):
        order.append(np.argmax([volume(points[[*order, i]]) for i in range(30)]))
    assert list(split.hull) == order
    expected = [volume(points[order[: n + 1]]) / volume(points) for n in range(len(order))]
    np.testing.assert_allclose(split.coverage, expected, atol=1e-9)


@pytest.mark.parametrize(("axes", "levels"), [(3, 4), (5, 3), (8, 3), (7, 1000)])
def test_vertices_agree_with_linear_programming(axes, levels):
    points = np.unique(np.random.default_rng(0).integers(levels, size=(60, axes)), axis=0)
    mixes = [is_a_mix(point, np.delete(points, i, axis=0)) for i, point in enumerate(points)]
    assert sorted(allocate(points).hull) == list(np.flatnonzero(np.logical_not(mixes)))


def test_a_grid_has_only_its_corners_as_vertices_though_its_extremes_are_flat():
    grid = np.array(list(product(range(3), repeat=4)), dtype=float)
    split = allocate(grid)
    assert sorted(split.hull) == list(np.flatnonzero((grid != 1).all(axis=1)))
    expected = [volume(grid[split.hull[: n + 1]]) / 16 for n in range(16)]
    np.testing.assert_allclose(split.coverage, expected, atol=1e-9)


def test_constant_collinear_and_repeated_inputs_leave_the_hull_as_it_is():
    points = np.random.default_rng(0).random((40, 2))
    padded = np.column_stack([points, 1.8 * points[:, 0] + 32, np.full(40, 7)])
    plain, split = allocate(points), allocate(np.vstack([padded, padded * (1 + 1e-15)]))
    np.testing.assert_array_equal(split.hull, plain.hull)
    np.testing.assert_allclose(split.coverage, plain.coverage)


def test_one_input_has_its_two_ends_as_vertices():
    split = allocate([[3], [9], [1], [4], [5]])
    assert sorted(split.hull) == [1, 2]
    assert list(split.coverage) == [0, 1]


def test_coverage_is_unknown_where_the_facets_are_too_many():
    split = allocate(np.random.default_rng(0).random((100, 30)))
    assert sorted(split.hull) == list(range(100))
    np.testing.assert_array_equal(split.coverage, [0] * 30 + [np.nan] * 69 + [1])
