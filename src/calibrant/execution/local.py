"""Runs on this machine: threads that wait on processes, or no pool at all for a quick function."""

import os
import threading
import time
from functools import partial
from queue import SimpleQueue

from calibrant.execution.jobs import Attempts, Report
from calibrant.execution.store import unusable
from calibrant.execution.worker import CannotTravel, Workers, pack
from calibrant.numerics.machine import cores
from calibrant.progress import Progress
from calibrant.runs import Run, Simulator, timeout_of
from calibrant.simulators.processes import ExternalSimulator, Supervisor

# Worker processes pay off for runs at least this long that add up to at least this much.
_SLOW_RUN, _SLOW_STUDY = 1e-3, 0.5
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Threads:
    def __init__(self, simulator: ExternalSimulator, attempts: Attempts) -> None:
        self.slots = attempts.execution.planned_workers
        self._simulator, self._attempts = simulator, attempts
        # Otherwise each of the runs would start a thread on every core.
        share = str(max(1, cores() // self.slots))
        limits = {} if _THREAD_LIMITS[0] in os.environ else dict.fromkeys(_THREAD_LIMITS, share)
        self._supervisor = Supervisor(limits | dict(os.environ))
        self._reports: SimpleQueue[Report] = SimpleQueue()
        self._threads: dict[int, threading.Thread] = {}

    def submit(self, number: int, run: Run, waiting: int) -> None:
        # A daemon, so that a silent server cannot hold up the exit.
        thread = threading.Thread(target=self._work, args=(number, run), daemon=True)
        thread.start()
        self._threads[number] = thread

    def next(self) -> Report:
        report = self._reports.get()
        self._threads.pop(report[0], None)
        return report

    def close(self) -> list[Report]:
        self._supervisor.close()
        deadline = time.monotonic() + 1
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))
        return [self._reports.get() for _ in range(self._reports.qsize())]

    def _work(self, number: int, run: Run) -> None:
        attempt = partial(self._simulator.run_in, run, supervisor=self._supervisor)
        try:
            self._reports.put((number, self._attempts.make(attempt)))
        except BaseException as error:
            self._reports.put((number, error))


class Functions:
    """Calls a Python simulator right here until it proves slow, and from then on in workers."""

    def __init__(self, simulator: Simulator, attempts: Attempts, progress: Progress) -> None:
        self._simulator, self._attempts, self._progress = simulator, attempts, progress
        self._workers: Workers | None = None
        self._threads: Threads | None = None
        self._travels = True
        self._sent: dict[int, Run] = {}
        self._here: list[tuple[int, Run]] = []
        self._calls, self._seconds = 0, 0.0
        # Left behind if a call takes this process down, so that the rerun does not meet that end.
        self._marker = attempts.folder / ".called-in-process"
        self._isolate = timeout_of(simulator) is not None or self._marker.exists()

    @property
    def slots(self) -> int:
        in_workers = self._travels and (self._isolate or self._threads)
        return self._attempts.execution.planned_workers if in_workers else 1

    def submit(self, number: int, run: Run, waiting: int) -> None:
        if self._travels and self._threads is None and self._wants_workers(waiting):
            try:
                self._workers = Workers(pack(self._simulator), timeout_of(self._simulator))
                self._threads = Threads(self._workers, self._attempts)
            except CannotTravel as error:
                self._stay_here(error)
        if self._travels and self._threads:
            self._sent[number] = run
            self._threads.submit(number, run, waiting)
        else:
            self._here.append((number, run))

    def next(self) -> Report:
        if self._threads and self._sent:
            number, result = self._threads.next()
            run = self._sent.pop(number)
            if not isinstance(result, CannotTravel):
                return number, result
            self._stay_here(result)
        else:
            number, run = self._here.pop(0)
        if not self._calls and not self._isolate:
            try:
                self._marker.parent.mkdir(parents=True, exist_ok=True)
                self._marker.touch()
            except OSError as error:
                raise unusable(error.strerror, self._marker.parent) from None
        self._calls += 1
        finished = self._attempts.make(lambda _: self._simulator.run(run))
        self._seconds += finished.seconds
        return number, finished

    def close(self) -> list[Report]:
        if not (self._workers and self._workers.crashed):
            self._marker.unlink(missing_ok=True)
        if not (self._workers and self._threads):
            return []
        self._workers.close()
        reports = self._threads.close()
        self._workers.close()
        return reports

    def _wants_workers(self, waiting: int) -> bool:
        mean = self._seconds / max(self._calls, 1)
        slow = mean >= _SLOW_RUN and self._seconds + mean * (waiting + 1) >= _SLOW_STUDY
        return self._isolate or slow

    def _stay_here(self, error: CannotTravel) -> None:
        if self._travels:
            self._progress.say(f"{error} Its runs are made one at a time, with no timeout.")
        self._travels = False
