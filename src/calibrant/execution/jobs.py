"""One run's attempts, wherever they are made, and what a place that makes them must offer."""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from calibrant.execution.settings import Execution
from calibrant.execution.store import unusable
from calibrant.formats.disk import write_fault
from calibrant.runs import Outcome, Run, RunLost, Success

# A process killed once met an administrator or a walltime. One killed every time is at fault.
_KILLS_FORGIVEN = 2


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    seconds: float


# A job's number, and how it ended: `RunLost` if it was cut off, another error to stop the study.
type Report = tuple[int, Finished | BaseException]


class Backend(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs it wants at a time."""

    def submit(self, number: int, run: Run, waiting: int) -> None:
        """`waiting` runs are still to come after this one."""

    def next(self) -> Report | None:
        """Waits for a job to end. None: ask again, since `slots` may have changed."""

    def close(self) -> list[Report]:
        """Ends every job, and gives the reports that were not yet collected."""


@dataclass(frozen=True)
class Attempts:
    folder: Path  # each attempt gets a new folder in it
    execution: Execution

    def check_folder(self) -> None:
        if fault := write_fault(self.folder):
            raise unusable(fault, self.folder)

    def make(self, attempt: Callable[[Path], Outcome]) -> Finished:
        retries, kills = self.execution.retries, _KILLS_FORGIVEN
        while True:
            folder = self.folder / os.urandom(6).hex()
            started = time.perf_counter()
            try:
                outcome = attempt(folder)
            except RunLost:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            except OSError:
                self.check_folder()
                raise
            finished = Finished(outcome, time.perf_counter() - started)
            if isinstance(outcome, Success):
                if not self.execution.keep_folders:
                    shutil.rmtree(folder, ignore_errors=True)
                return finished
            self.check_folder()  # a run that met a full disk says nothing of its parameters
            if outcome.killed and kills:
                kills -= 1
            elif retries:
                retries -= 1
            else:
                return finished
