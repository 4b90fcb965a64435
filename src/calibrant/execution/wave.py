"""Feeds a list of runs to a backend, and tells bad points from a broken simulator."""

import itertools
import time
from collections import Counter, deque

from calibrant.errors import SimulatorError
from calibrant.execution.jobs import Backend, Finished, Report
from calibrant.execution.keys import Key
from calibrant.execution.ledger import Ledger
from calibrant.numerics.arrays import scattered
from calibrant.progress import Progress
from calibrant.runs import Failure, Run, RunLost, Success

# This many failures in a row suggest that the simulator is broken, rather than the points bad.
STREAK = 10
_numbers = itertools.count()


class Wave:
    def __init__(self, runs: dict[Key, Run], ledger: Ledger, progress: Progress) -> None:
        self._runs, self._ledger, self._progress = runs, ledger, progress
        # Scattered, so that the first runs speak for all, in their failures and their durations.
        self._waiting = deque(map(list(runs).__getitem__, scattered(len(runs))))
        self._running: dict[int, Key] = {}
        self._lost: list[RunLost] = []
        self._counts: Counter[type] = Counter()
        self._limit = STREAK
        self._started = time.monotonic()

    def make(self, backend: Backend) -> None:
        self._progress.start("Running the simulator", len(self._runs))
        lost_in_a_row = 0
        while True:
            # Failures often end sooner than successes, so the runs under way are heard first.
            suspect = len(self._ledger.streak) >= self._limit
            paused = suspect or lost_in_a_row >= backend.slots
            while self._waiting and not paused and len(self._running) < backend.slots:
                number, key = next(_numbers), self._waiting.popleft()
                self._running[number] = key
                backend.submit(number, self._runs[key], len(self._waiting))
            if self._running:
                if (report := backend.next()) is None:
                    continue
                self.receive(report)
                result = report[1]
                lost_in_a_row = lost_in_a_row + 1 if isinstance(result, RunLost) else 0
                if not isinstance(result, Finished | RunLost):
                    raise result
                self._show()
            elif suspect:
                self._require_health(backend)
            else:
                break
        if self._lost:
            raise SimulatorError(
                f"{len(self._lost) + len(self._waiting)} of {len(self._runs)} runs could not "
                f"be made, through no fault of their parameters. {self._lost[0]}",
                "Stored runs are kept: run the study again to make the rest.",
            )
        if self._ledger.witness is None:
            self._require_health(backend)

    def receive(self, report: Report) -> None:
        number, result = report
        if (key := self._running.get(number)) is None:
            return
        if isinstance(result, Finished):
            self._ledger.record(key, self._runs[key], result)
            self._counts[type(result.outcome)] += 1
        elif isinstance(result, RunLost):
            self._lost.append(result)
        del self._running[number]

    def _require_health(self, backend: Backend) -> None:
        """After a streak of failures, a run that succeeded before shows whether anything can."""
        ledger = self._ledger
        streak = ledger.withdraw_streak()
        run, failure = ledger.failures[streak[0]]
        problem = f"The first {len(streak)} runs all failed." if streak[1:] else "The run failed."
        if ledger.witness is not None:
            backend.submit(next(_numbers), ledger.witness, 0)
            while (report := backend.next()) is None:
                pass
            result = report[1]
            if isinstance(result, RunLost):
                raise SimulatorError(str(result), "Run the study again.")
            if not isinstance(result, Finished):
                raise result
            if isinstance(result.outcome, Success):
                ledger.confirm(streak)
                self._limit *= 2
                return
            run, failure = ledger.witness, result.outcome
            problem = (
                f"The simulator has stopped working: {len(streak)} runs in a row failed, "
                "and so did one that had succeeded before."
            )
        ledger.forget(streak)
        raise SimulatorError(f"{problem}\n{describe(run, failure)}")

    def _show(self) -> None:
        done, failed = self._counts.total(), self._counts[Failure]
        parts = [f"{failed} failed"] if failed else []
        if done and (left := len(self._runs) - done):
            seconds = (time.monotonic() - self._started) / done * left
            parts.append(f"about {duration(seconds)} left")
        self._progress.update(done, ", ".join(parts))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def describe(run: Run, failure: Failure) -> str:
    """Where a run failed, why, and what the simulator said."""
    point = ", ".join(f"{name} = {value:.6g}" for name, value in run.parameters.items())
    lines = [f"Test {run.test.label}, {point}: {failure.reason}"]
    lines += [f"    {line}" for line in failure.message.splitlines()]
    return "\n".join([*lines, f"Log: {failure.log}"] if failure.log else lines)
