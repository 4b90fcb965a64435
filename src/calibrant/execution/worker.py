"""Runs a Python simulator in other processes, where a crash or a hang costs one run.

These are plain subprocesses: those of `multiprocessing` would run the user's script again.
"""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant.errors import SimulatorError
from calibrant.runs import Failure, Outcome, Run
from calibrant.simulators.processes import LOG, Process, Supervisor, exit_failure, tail
from calibrant.simulators.serving import LOADING, send

_START = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from calibrant.simulators.serving import serve; serve()"
)


class CannotTravel(SimulatorError):
    """The simulator cannot be rebuilt in another process."""


def pack(simulator: object) -> bytes:
    # Unlike pickle, it can send a notebook's function.
    import cloudpickle  # type: ignore[import-untyped]

    try:
        return bytes(cloudpickle.dumps(simulator))
    except Exception as error:
        raise CannotTravel(f"The simulator cannot be sent to another process: {error}.") from error


class Workers:
    """A Python simulator as an external one. Starts a process whenever none is idle."""

    def __init__(self, simulator: bytes, timeout: float | None, path: Sequence[str] = ()) -> None:
        """`path`: where else than along this process's `sys.path` its modules may lie."""
        self._simulator, self._timeout, self._path = simulator, timeout, path
        self._idle: list[Process] = []
        self.crashed = False

    def run_in(self, run: Run, folder: Path, supervisor: Supervisor) -> Outcome:
        try:
            process = self._idle.pop()
        except IndexError:
            process = self._start(supervisor)
        log = folder / LOG
        folder.mkdir(parents=True)
        with supervisor.deadline(process, self._timeout) as expired:
            outcome: Outcome | None = _ask(process, (run, log))
        if outcome is None or expired.is_set():
            status = _finish(process, supervisor)
            self.crashed |= not expired.is_set()
            outcome = outcome or exit_failure(status, self._timeout if expired.is_set() else None)
        else:
            self._idle.append(process)
        if isinstance(outcome, Failure):
            return replace(outcome, message=outcome.message or tail(log), log=str(log))
        return outcome

    def close(self) -> None:
        """Lets the idle processes flush their files and run their exit handlers."""
        idle, self._idle = self._idle, []
        for process in idle:
            _hang_up(process)
        for process in idle:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)

    def _start(self, supervisor: Supervisor) -> Process:
        streams = (subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL)
        command = [sys.executable, "-c", _START, *map(str, sys.path), *self._path]
        process = supervisor.start(command, None, streams, {LOADING: "1"})
        if (problem := _ask(process, self._simulator)) == "":
            return process
        status = _finish(process, supervisor)
        problem = problem or exit_failure(status).reason
        raise CannotTravel(f"The simulator cannot be loaded in another process: {problem}")


def _ask(process: Process, question: object) -> Any:
    """The answer, or None if the process ended first."""
    assert process.stdin and process.stdout  # noqa: PT018
    try:
        send(process.stdin, question)
        return pickle.load(process.stdout)
    except OSError, EOFError, pickle.UnpicklingError:
        return None


def _hang_up(process: Process) -> None:
    for stream in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            stream.close()


def _finish(process: Process, supervisor: Supervisor) -> int:
    _hang_up(process)
    return supervisor.finish(process)
