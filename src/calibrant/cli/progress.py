"""Progress on standard error: a bar in a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from rich import progress as bars
from rich.console import Console

from calibrant.progress import Progress

LOG_SECONDS = 30


class Lines(Progress):
    def __init__(self) -> None:
        self._stage, self._total, self._shown = "", 0, 0.0

    def say(self, message: str) -> None:
        sys.stderr.write(f"{message}\n")

    def start(self, stage: str, total: int | None = None) -> None:
        self._stage, self._total, self._shown = stage, total or 0, time.monotonic()
        self.say(f"{stage}...")

    def update(self, done: int, detail: str = "") -> None:
        if time.monotonic() - self._shown > LOG_SECONDS:
            self._shown = time.monotonic()
            self.say(f"{self._stage}: {done} of {self._total} {detail}".rstrip())


class Bar(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display, self._total = display, 0

    def say(self, message: str) -> None:
        self._display.console.print(message, markup=False, highlight=False, emoji=False)

    def start(self, stage: str, total: int | None = None) -> None:
        for task in self._display.task_ids:
            self._display.remove_task(task)
        self._total = total or 0
        self._display.add_task(stage, total=total, detail="")

    def update(self, done: int, detail: str = "") -> None:
        task = self._display.task_ids[0]
        self._display.update(task, completed=done, detail=f"{done}/{self._total} {detail}")


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """Meanwhile, whatever a simulator prints stays out of the table on standard output."""
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield Lines()
            return
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.fields[detail]}", markup=False),
        )
        with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
            yield Bar(display)
