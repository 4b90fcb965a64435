"""Runs go in and outcomes come out; each run is made once, however often it is asked for."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.execution.jobs import Attempts, Backend
from calibrant.execution.keys import Key, canonical, case_of
from calibrant.execution.ledger import Ledger
from calibrant.execution.local import Functions, Threads
from calibrant.execution.settings import Execution
from calibrant.execution.store import Store
from calibrant.execution.wave import Wave
from calibrant.progress import SILENT, Progress
from calibrant.runs import Completed, Failure, Outcome, Run, Simulator, Success, timeout_of
from calibrant.simulators.processes import ExternalSimulator
from calibrant.simulators.serving import LOADING


@dataclass(frozen=True)
class Tally:
    """Distinct runs. Each is either new or reused, whether or not it failed."""

    new: int
    reused: int
    failures: tuple[tuple[Run, Failure], ...]

    @property
    def failed(self) -> int:
        return len(self.failures)


class Runner:
    """A context manager. It starts and writes nothing until a run has to be made."""

    def __init__(
        self, simulator: Simulator, execution: Execution, store: Path, progress: Progress = SILENT
    ) -> None:
        self._simulator, self._execution, self._progress = simulator, execution, progress
        self._store = Store(store.absolute())
        terms = json.dumps([float(timeout_of(simulator) or 0), execution.retries])
        self._ledger = Ledger(self._store, terms, execution.retry_failed)
        self._backend: Backend | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives back the processes and cluster jobs. A later `run` starts them again."""
        backend, self._backend = self._backend, None
        if backend:
            backend.close()
        self._store.close()

    def check_store(self) -> None:
        """Raises now what storing a run would raise later. Creates nothing."""
        self._store.check()

    @property
    def workers(self) -> int:
        """How many runs can go at a time; for a running scheduler, a guess until the first."""
        if self._backend and self._execution.scheduler:
            return self._backend.slots
        return self._execution.planned_workers

    @property
    def tally(self) -> Tally:
        ledger = self._ledger
        # Sorted, so that it does not depend on which run ended first.
        failures = tuple(ledger.failures[key] for key in sorted(ledger.failures))
        return Tally(ledger.new, ledger.reused, failures)

    def run(self, runs: Sequence[Run]) -> list[Outcome]:
        """Raises `SimulatorError` if nothing works, or if runs were lost rather than failed."""
        if LOADING in os.environ:
            raise InputError(
                "Importing the simulator's module starts a study.",
                'Put that part under `if __name__ == "__main__":`.',
            )
        keys = self._keys(runs)
        if missing := self._ledger.missing(dict(zip(keys, runs, strict=True))):
            wave = Wave(missing, self._ledger, self._progress)
            backend = self._backend = self._backend or self._start()
            try:
                wave.make(backend)
            except BaseException:
                self._backend = None
                for report in backend.close():
                    wave.receive(report)
                raise
        return [self._ledger.outcomes[key] for key in keys]

    def stored(self, runs: Sequence[Run]) -> int:
        """How many of these runs need not be made."""
        keys = self._keys(runs)
        found = self._ledger.look_up(keys)
        return sum(key in found or key in self._ledger.outcomes for key in keys)

    def previous(self, tests: Sequence[Test]) -> list[Completed]:
        """Every stored success of the current simulator at these tests, in a fixed order."""
        return [
            (Run(test, json.loads(key.parameters)), outcome)
            for test in tests
            if (case := case_of(self._simulator, test)).storable
            for key, outcome in self._store.successes(case)
            if isinstance(outcome, Success)
        ]

    def _keys(self, runs: Sequence[Run]) -> list[Key]:
        tests = {id(run.test): run.test for run in runs}
        cases = {identity: case_of(self._simulator, test) for identity, test in tests.items()}
        return [Key(cases[id(run.test)], canonical(run.parameters)) for run in runs]

    def _start(self) -> Backend:
        self._store.prepare()
        attempts = Attempts(self._store.folder / "runs", self._execution)
        attempts.check_folder()
        if self._execution.on_cluster:
            from calibrant.execution.cluster import Cluster

            return Cluster(self._simulator, attempts, self._progress)
        if isinstance(self._simulator, ExternalSimulator):
            return Threads(self._simulator, attempts)
        return Functions(self._simulator, attempts, self._progress)
