"""Use of the cores and the memory. Neither changes a result."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from calibrant.numerics.arrays import Array, chunks, joined, namespace

THREADED_SIDE = 1000  # smaller matrices factorise faster on one thread than on several
THREAD_NUMBERS = 100_000  # with fewer to work on, a thread costs more than it saves


def cores() -> int:
    return os.process_cpu_count() or 1


def in_threads[T](function: Callable[..., T], *batches: Array, numbers: int) -> T:
    """`function(*batches)`, with the rows shared among the cores.

    It must call neither a user's code nor this. `numbers` is the size of a row's largest array.
    """
    count = len(batches[0])
    threads = min(cores(), count, count * numbers // THREAD_NUMBERS)
    if threads < 2 or namespace(*batches) is not np:
        return function(*batches)
    first, *others = ([x[part] for x in batches] for part in chunks(count, -(-count // threads)))
    # The context carries NumPy's handling of floating-point errors.
    futures = [_pool(os.getpid()).submit(copy_context().run, function, *each) for each in others]
    whole: T = joined([function(*first), *(future.result() for future in futures)])
    return whole


type Job = Callable[[], None]


def in_background(batches: Iterable[list[Job]]) -> None:
    """Other cores do each batch's jobs while the calling thread makes the next, and then helps.

    Making a batch may call a user's code and `in_threads`; a job must call neither.
    """
    waiting: list[tuple[Job, Future[None] | None]] = []

    def finish() -> None:
        for job, future in reversed(waiting):
            if future is None or future.cancel():
                job()
            else:
                future.result()
        waiting.clear()

    try:
        for jobs in batches:
            finish()
            if cores() > 1 and len(jobs) > 1:
                pool = _pool(os.getpid())
                waiting += [(job, pool.submit(copy_context().run, job)) for job in jobs]
            else:
                waiting += [(job, None) for job in jobs]
                finish()
            del jobs  # or they would hold their arrays while the next batch is made
        finish()
    finally:
        # After an error or Ctrl-C, no job may outlive the call.
        wait([future for _, future in waiting if future and not future.cancel()])


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(max(cores() - 1, 1))


def tuned_for(side: int) -> AbstractContextManager[object]:
    """Sets up memory, and for the duration BLAS, for matrices of up to so many rows."""
    _retain_freed_memory()
    limit: AbstractContextManager[object] = threadpool_limits(
        1 if side < THREADED_SIDE else None, "blas"
    )
    return limit


def _retain_freed_memory() -> None:
    """Spares the page faults of temporary arrays, which can take two thirds of the time.

    glibc hands freed memory back to the system, until it has once freed a larger block: see
    M_MMAP_THRESHOLD in mallopt(3). This is the largest that counts, and it is never touched.
    """
    np.empty(32_000_000, np.uint8)
