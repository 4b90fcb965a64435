"""Runs on a Dask cluster. Its workers must see the study's files at the same paths."""

# mypy: disable-error-code="no-untyped-call"

import os
import sys
import time
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from calibrant.errors import CalibrantError, InputError, SimulatorError
from calibrant.execution import remote
from calibrant.execution.jobs import Attempts, Finished, Report
from calibrant.execution.worker import pack
from calibrant.progress import Progress
from calibrant.runs import Run, RunLost, Simulator, timeout_of
from calibrant.simulators.processes import ExternalSimulator

# Dask does not count the restarts that a retiring worker causes, and would go on for ever.
_MOST_STARTS = 4
_TEND_EVERY = 1.0
_PATIENCE = 10.0  # seconds without any worker before the user is told


class Cluster:
    def __init__(self, simulator: Simulator, attempts: Attempts, progress: Progress) -> None:
        self._execution, self._progress = attempts.execution, progress
        external = isinstance(simulator, ExternalSimulator)
        token = f"calibrant-{os.urandom(8).hex()}"
        path = tuple(str(Path(entry).absolute()) for entry in sys.path)
        self._order = remote.Order(
            token, pack(simulator), external, timeout_of(simulator), attempts, path
        )
        self._futures: dict[int, Any] = {}
        self._ended: SimpleQueue[int] = SimpleQueue()
        self._starts: Counter[int] = Counter()
        self._threads = 0
        self._tended, self._complain_at = 0.0, time.monotonic() + _PATIENCE
        self._jobs = None
        with ExitStack() as stack:
            try:
                from distributed import Client

                target = self._execution.scheduler
                if self._execution.slurm:
                    from calibrant.execution.slurm import SlurmJobs

                    self._jobs = SlurmJobs(self._execution.slurm, attempts.folder, stack)
                    target = self._jobs.cluster
                self._client: Any = stack.enter_context(Client(target, set_as_default=False))
            except ImportError:
                problem = "Running on a cluster needs Dask."
                raise InputError(problem, "Install calibrant[cluster].") from None
            except (OSError, ValueError) as error:
                raise InputError(
                    f"The Dask scheduler cannot be reached: {error}.",
                    "Start it, or correct the settings in [execution].",
                ) from None
            self._client.subscribe_topic(token, self._started)
            self._tend()
            self._stack = stack.pop_all()

    @property
    def slots(self) -> int:
        return self._execution.workers or max(self._threads, 1)

    def submit(self, number: int, run: Run, waiting: int) -> None:
        self._require_scheduler()
        key = f"{self._order.token}-{number}"
        future = self._client.submit(remote.make, self._order, number, run, key=key, pure=False)
        self._futures[number] = future
        future.add_done_callback(lambda _: self._ended.put(number))

    def next(self) -> Report | None:
        if time.monotonic() > self._tended + _TEND_EVERY:
            self._tend()
        try:
            number = self._ended.get(timeout=_TEND_EVERY)
        except Empty:
            return None
        return self._report(number) if number in self._futures else None

    def close(self) -> list[Report]:
        with self._stack:
            if self._client.status != "running":
                return []
            reports = [self._report(n) for n, f in list(self._futures.items()) if f.done()]
            with suppress(Exception):  # a cluster that is going down releases everything itself
                self._client.cancel(list(self._futures.values()))
            return reports

    def _started(self, event: tuple[float, int]) -> None:
        number = event[1]
        self._starts[number] += 1
        if self._starts[number] > _MOST_STARTS:
            self._ended.put(number)

    def _report(self, number: int) -> Report:
        from distributed import KilledWorker

        future = self._futures.pop(number)
        cut_off = RunLost(
            "The cluster kept ending the worker before the run finished: "
            "its walltime or its memory is probably too small."
        )
        result: Finished | BaseException = cut_off
        try:
            if future.done() or self._starts[number] <= _MOST_STARTS:
                result = future.result()
        except KilledWorker:
            pass
        except CancelledError, OSError:
            result = RunLost("The connection to the Dask cluster was lost.")
        except (CalibrantError, RunLost) as error:
            result = error
        except Exception as error:
            result = SimulatorError(
                f"A Dask worker could not make the run: {error!r}.",
                "Workers need the same calibrant, and the study's files at the same paths.",
            )
        future.release()
        return number, result

    def _tend(self) -> None:
        self._require_scheduler()
        with suppress(OSError):
            self._threads = sum(self._client.nthreads().values())
        if self._jobs:
            self._jobs.tend(working=self._threads > 0)
        self._tended = now = time.monotonic()
        if self._threads:
            self._complain_at = now + _PATIENCE
        elif now > self._complain_at:
            self._progress.say("The cluster has no worker yet; waiting for one. Ctrl-C stops.")
            self._complain_at = now + 60 * _PATIENCE

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise SimulatorError(
                "The connection to the Dask scheduler was lost.",
                "Stored runs are kept: run the study again to make the rest.",
            )
