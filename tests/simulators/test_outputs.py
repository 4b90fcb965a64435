import numpy as np
import pytest

from calibrant.data.conditions import Test
from calibrant.simulators.outputs import collect

POINT = Test(1, {})
SERIES = Test(1, {}, {"t": np.array([0.0, 5.0, 10.0])})


@pytest.mark.parametrize(
    ("values", "test", "along", "reason"),
    [
        ({"z": 1}, POINT, None, "'y' is missing; the simulator gave z"),
        ({"y": None}, POINT, None, "not a real number"),
        ({"y": 1j}, POINT, None, "not a real number"),
        ({"y": [[1], [2, 3]]}, POINT, None, "not a real number"),
        ({"y": [1, 2]}, POINT, None, "length 2, not 1"),
        ({"y": 1}, SERIES, None, "length 1, not 3"),
        ({"y": np.ones((3, 2))}, SERIES, None, "shape (3, 2)"),
        ({"y": [1, np.inf, 3]}, SERIES, None, "not finite"),
        ({"y": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, SERIES, None, "not finite"),
        ({"y": []}, SERIES, [], "empty"),
        ({"y": [1, 2]}, SERIES, [0, 4], "covers t = 0 to 4, but the test needs 0 to 10"),
        ({"y": [1, 2]}, SERIES, [0.01, 10], "covers"),
        ({"y": [1, 2, 3]}, SERIES, [0, 10, 10], "two values at t = 10"),
    ],
)
def test_unusable_output_is_a_failure_with_its_reason(values, test, along, reason):
    assert reason in collect(values, ["y"], test, along).reason


def test_a_grid_is_sorted_and_forgiven_its_rounding():
    outcome = collect({"y": [3, 2, 2, 1]}, ["y"], SERIES, [9.999999, 4, 4, 0])
    assert (outcome.along.tolist(), outcome.values["y"].tolist()) == ([0, 4, 10], [1, 2, 3])


def test_a_buffer_that_the_simulator_reuses_is_copied():
    buffer = np.ones(3)
    outcome = collect({"y": buffer, "other": "ignored"}, ["y"], SERIES)
    buffer[:] = 0
    assert {name: each.tolist() for name, each in outcome.values.items()} == {"y": [1, 1, 1]}
