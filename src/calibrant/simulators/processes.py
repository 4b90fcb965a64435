"""Starts simulators' processes so that none outlives its run, its timeout or the study."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol, runtime_checkable

from calibrant.runs import Failure, Outcome, Run, RunLost
from calibrant.simulators import reaper

LOG = "simulator.log"  # in a run's folder: the standard output
_FROM_OUTSIDE = {1, 2, 9, 15}  # HUP, INT, KILL and TERM, which not every platform names

type Process = subprocess.Popen[bytes]
type Stream = IO[bytes] | int


@runtime_checkable
class ExternalSimulator(Protocol):
    """Does its work in another process, so threads are enough to run several at once."""

    def run_in(self, run: Run, folder: Path, supervisor: Supervisor) -> Outcome:
        """`folder` does not exist yet. Raises `RunLost` if the run was cut off."""


@dataclass
class Supervisor:
    """Owns processes until it is closed. Safe to share between threads."""

    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    closed: threading.Event = field(default_factory=threading.Event, init=False)

    def __post_init__(self) -> None:
        self._prefix = os.urandom(12).hex()
        self._tags: dict[Process, str] = {}
        self._reaper: Process | None = None
        self._lock = threading.Lock()

    def start(
        self,
        arguments: Sequence[str],
        folder: Path | None,
        streams: tuple[Stream, Stream, Stream],
        variables: Mapping[str, str],
    ) -> Process:
        tag = self._prefix + os.urandom(8).hex()
        with self._lock:
            self._require_open()
            if self._reaper is None:
                self._reaper = subprocess.Popen(
                    [sys.executable, "-I", "-S", reaper.__file__, self._prefix],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
            # In its own session, Ctrl-C reaches us alone, and cannot pass for a failed run.
            process = subprocess.Popen(
                arguments,
                cwd=folder,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                env={**self.environment, **variables, reaper.TAG: tag},
                start_new_session=True,
            )
            self._tags[process] = tag
            self._tell_reaper(process.pid)
        return process

    @contextmanager
    def deadline(self, process: Process, seconds: float | None) -> Iterator[threading.Event]:
        """Kills the process tree if the block lasts too long, and then sets the event."""
        expired = threading.Event()
        if seconds is None:
            yield expired
            return

        def expire() -> None:
            expired.set()
            self._kill(process)

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            yield expired
        finally:
            timer.cancel()
            if expired.is_set():
                timer.join()

    def finish(self, process: Process) -> int:
        """Waits for the process, ends what it left behind, and gives its exit status."""
        status = process.wait()
        if status:
            self._kill(process)
        else:
            reaper.kill_groups([process.pid])
        with self._lock:
            if self._tags.pop(process, None):
                self._tell_reaper(-process.pid)
        if status:
            self._require_open()
        return status

    def close(self) -> None:
        with self._lock:
            self.closed.set()
            processes, self._tags = list(self._tags), {}
            watcher, self._reaper = self._reaper, None
        reaper.kill_groups(process.pid for process in processes)
        if watcher is not None:
            watcher.communicate()
        for process in processes:
            process.wait()

    def _kill(self, process: Process) -> None:
        if tag := self._tags.get(process):
            reaper.kill_groups([process.pid])
            reaper.kill_tagged(tag)

    def _require_open(self) -> None:
        if self.closed.is_set():
            raise RunLost("The study was stopped.")

    def _tell_reaper(self, group: int) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(BrokenPipeError):
                self._reaper.stdin.write(b"%d\n" % group)


def exit_failure(status: int, timeout: float | None = None) -> Failure:
    """Why a process ended; `timeout` is given if that is what ended it."""
    if timeout is not None:
        return Failure(f"The run passed its timeout of {timeout:g} s.")
    if status >= 0:
        # A shell reports its child's death by signal n as 128 + n.
        killed = status - 128 in _FROM_OUTSIDE
        return Failure(f"The simulator exited with status {status}.", killed=killed)
    hint = ", perhaps for want of memory" if -status == reaper.KILL else ""
    return Failure(
        f"The simulator was ended by signal {-status} ({signal.strsignal(-status)}){hint}.",
        killed=-status in _FROM_OUTSIDE,
    )


def tail(file: Path, lines: int = 20, size: int = 4000) -> str:
    """The end of a log, however long it is and whatever bytes it holds."""
    try:
        with file.open("rb") as stream:
            stream.seek(max(0, file.stat().st_size - size))
            text = stream.read(size).decode(errors="replace")
    except OSError:
        return ""
    shown = "".join(c if c.isprintable() or c in "\n\t" else " " for c in text)
    return "\n".join(shown.strip().split("\n")[-lines:])
