import os
import threading
import time
from functools import partial

import numpy as np
import pytest

from calibrant.numerics.gaussian import Misfit, leave_groups_out
from calibrant.numerics.machine import THREAD_NUMBERS, in_background, in_threads


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)


def parts_of(rows, numbers):
    seen = []
    in_threads(lambda x: seen.append((x.tolist(), threading.get_ident())), rows, numbers=numbers)
    return sorted(seen)


@pytest.mark.parametrize("count", range(8))
def test_rows_come_back_whole_and_in_order(count):
    def function(x, y):
        return Misfit(x * y[:, None], y), None

    x, y = np.random.default_rng(count).normal(size=(count, 2)), np.arange(count)
    misfit, nothing = in_threads(function, x, y, numbers=THREAD_NUMBERS)
    np.testing.assert_array_equal(misfit.residuals, x * y[:, None])
    np.testing.assert_array_equal(misfit.offset, y)
    assert nothing is None


def test_only_large_work_leaves_the_calling_thread():
    here = threading.get_ident()
    assert parts_of(np.arange(5), 10) == [([0, 1, 2, 3, 4], here)]
    parts, threads = zip(*parts_of(np.arange(5), THREAD_NUMBERS), strict=True)
    assert parts == ([0, 1], [2, 3], [4])
    assert here not in threads[1:]


@pytest.mark.parametrize("bad", range(3))
def test_an_error_in_any_part_reaches_the_caller_and_leaves_no_thread(bad):
    def function(rows):
        if bad in rows:
            raise ValueError(f"row {bad}")
        return rows

    before = set(threading.enumerate())
    with pytest.raises(ValueError, match=f"row {bad}"):
        in_threads(function, np.arange(3), numbers=THREAD_NUMBERS)
    assert set(threading.enumerate()) <= before


def test_threads_handle_floating_point_errors_as_the_caller_does():
    last_is_zero = np.array([1.0, 1.0, 0.0])
    with np.errstate(divide="ignore"):
        assert in_threads(np.log, last_is_zero, numbers=THREAD_NUMBERS)[-1] == -np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        in_threads(np.log, last_is_zero, numbers=THREAD_NUMBERS)


def test_background_jobs_are_done_once_and_at_most_a_batch_behind():
    done = []

    def batches():
        for batch in range(5):
            assert len(done) >= 20 * (batch - 1)
            yield [partial(done.append, 20 * batch + job) for job in range(20)]

    in_background(batches())
    assert sorted(done) == list(range(100))


@pytest.mark.parametrize("bad", range(4))
def test_an_error_in_any_background_job_reaches_the_caller(bad):
    jobs = [partial(divmod, 1, job - bad) for job in range(4)]
    with pytest.raises(ZeroDivisionError):
        in_background([jobs[:2], jobs[2:]])


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_no_background_job_outlives_an_error_in_making_the_next_batch(error):
    begun, ended = [], []

    def job():
        begun.append(True)
        time.sleep(0.02)
        ended.append(True)

    def batches():
        yield [job] * 500
        raise error

    with pytest.raises(error):
        in_background(batches())
    count = len(ended)
    time.sleep(0.05)
    assert len(begun) == count < 500


@pytest.mark.parametrize("matrices", [1, 7])
@pytest.mark.parametrize("groups", [4, 220])
def test_conditioning_gives_the_numbers_of_one_core(matrices, groups, monkeypatch):
    rng = np.random.default_rng(0)
    factors, residuals = rng.normal(size=(matrices, 220, 5)), rng.normal(size=(7, 220))
    arguments = residuals, factors @ factors.mT + np.eye(220), np.arange(220) % groups, groups
    shared = leave_groups_out(*arguments)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)
    np.testing.assert_equal(shared, leave_groups_out(*arguments))
