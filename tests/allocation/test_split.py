from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from studies import WORKLOADS

from calibrant.allocation import allocate, discrepancy
from calibrant.errors import InputError

BUNDLE = WORKLOADS / "bundle/measurements.csv"
uniformities = st.sampled_from(["wrap-around", "centred"])
seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)


@st.composite
def awkward_inputs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    count = draw(st.integers(2, 40))
    shared = rng.normal(size=(count, 1))
    columns = {
        "smooth": lambda: rng.random((count, 1)),
        "levels": lambda: rng.integers(3, size=(count, 1)),
        "one-hot": lambda: np.eye(3)[rng.integers(3, size=count)],
        "collinear": lambda: shared * rng.normal() + rng.normal(),
        "constant": lambda: np.full((count, 1), 0.1),
    }
    kinds = draw(st.lists(st.sampled_from(list(columns)), min_size=1, max_size=4))
    inputs = np.hstack([columns[kind]() for kind in kinds])
    if draw(st.booleans()):
        inputs = inputs[rng.integers(count, size=count)]
    assume(np.ptp(inputs, axis=0).any())
    return inputs


@seeded
@given(awkward_inputs(), st.integers(1, 99), uniformities)
def test_every_split_is_usable(inputs, percent, uniformity):
    count = len(inputs)
    split = allocate(inputs, calibration_share=percent / 100, uniformity=uniformity)
    assert sorted([*split.calibration, *split.discrepancy]) == list(range(count))
    assert len(split.calibration) == max(percent * count // 100, 1) < count
    assert list(split.discrepancy) == sorted(split.discrepancy)
    assert 0 < len(split.seeds) <= max(count // 20, 1)
    assert list(split.seeds) == list(split.calibration[: len(split.seeds)])
    borrowed = np.isin(split.calibration, split.hull).sum()
    assert borrowed == max(len(split.calibration) - (count - len(split.hull)), 0)
    assert (borrowed > 0) == any("had to calibrate" in note for note in split.notes)
    assert len(split.coverage) == len(split.hull)
    assert (np.diff(split.coverage) >= 0).all()
    assert (split.coverage[0], split.coverage[-1]) == (0, 1)


@seeded
@given(awkward_inputs(), uniformities)
def test_units_change_nothing(inputs, uniformity):
    rng, axes = np.random.default_rng(0), inputs.shape[1]
    scales = rng.choice([-1, 1], axes) * 10 ** rng.uniform(-12, 12, axes)
    converted = (inputs + rng.uniform(-300, 300, axes)) * scales
    first, second = (allocate(table, uniformity=uniformity) for table in (inputs, converted))
    np.testing.assert_array_equal(first.calibration, second.calibration)
    np.testing.assert_array_equal(first.hull, second.hull)
    np.testing.assert_allclose(first.coverage, second.coverage, atol=1e-7)


def test_the_bundle_splits_as_in_the_paper():
    inputs = np.loadtxt(BUNDLE, delimiter=",", skiprows=1, usecols=range(1, 5))
    split = allocate(inputs)
    assert (len(split.calibration), len(split.discrepancy), len(split.seeds)) == (19, 59, 3)
    assert set(split.hull) == set(ConvexHull(inputs).vertices) <= set(split.discrepancy)
    assert split.notes == ()


@pytest.mark.parametrize("uniformity", ["wrap-around", "centred"])
def test_calibration_tests_are_more_even_than_random_ones(uniformity):
    rng = np.random.default_rng(0)
    points = rng.random((200, 3))
    split = allocate(points, uniformity=uniformity)
    rivals = [discrepancy(rng.permutation(points)[:50], uniformity) for _ in range(100)]
    assert discrepancy(points[split.calibration], uniformity) < min(rivals)


@pytest.mark.parametrize("uniformity", ["wrap-around", "centred"])
def test_each_category_of_a_sorted_table_gets_its_share(uniformity):
    inputs = np.repeat(np.eye(4), 20, axis=0)
    assert list(inputs[allocate(inputs, uniformity=uniformity).calibration].sum(axis=0)) == [5] * 4


def test_both_ends_of_a_stepped_input_calibrate():
    inputs = np.array(list(product(range(3), np.linspace(0, 1, 40))))
    counts = np.bincount(inputs[allocate(inputs).calibration, 0].astype(int))
    assert counts == pytest.approx([10, 10, 10], abs=1)


@pytest.mark.parametrize("axes", [12, 30])
def test_where_vertices_must_calibrate_the_extremes_do_not(axes):
    points = np.random.default_rng(0).random((120, axes))
    split = allocate(points)
    assert (len(split.calibration), len(split.seeds)) == (30, 6)
    assert {*points.argmin(axis=0), *points.argmax(axis=0)} <= set(split.discrepancy)
    assert "had to calibrate" in split.notes[0]


def test_a_table_too_long_for_every_start_still_splits_evenly():
    points = np.random.default_rng(0).random((2500, 2))
    split = allocate(points)
    assert (len(set(split.calibration)), len(split.seeds)) == (625, 125)
    assert discrepancy(points[split.calibration]) < discrepancy(points[:625]) / 10


@pytest.mark.parametrize(("share", "size"), [(0.29, 29), (0.57, 57), (0.58, 58), (0.2999, 29)])
def test_round_off_loses_no_test(share, size):
    split = allocate(np.arange(100)[:, None], calibration_share=share, initial_share=share)
    assert len(split.calibration) == len(split.seeds) == size


def test_the_middle_of_three_tests_calibrates():
    split = allocate([[0], [5], [2]])
    assert list(split.calibration) == [2]
    assert "one side empty" in split.notes[0]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([[1, 2]], {}, "at least 2 tests"),
        ([[0.3], [0.1 + 0.2]], {}, "No input varies"),
        (np.empty((5, 0)), {}, "No input varies"),
        ([[1], [np.nan]], {}, r"inputs\[1, 0\] is nan"),
        ([[1], [np.inf]], {}, "is inf"),
        ([1, 2, 3], {}, "shape"),
        ([["steel"], ["iron"]], {}, "not a table of numbers"),
        ([[1], [2]], {"calibration_share": 25}, "calibration_share"),
        ([[1], [2]], {"calibration_share": np.nan}, "calibration_share"),
        ([[1], [2]], {"initial_share": 0}, "initial_share"),
        ([[1], [2]], {"uniformity": "centered"}, "Did you mean 'centred'"),
    ],
)
def test_impossible_requests_are_refused(inputs, options, message):
    with pytest.raises(InputError, match=message):
        allocate(inputs, **options)
