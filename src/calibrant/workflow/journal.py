"""Decisions that a rerun must make in the same way, kept beside the stored runs."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.execution.store import unusable
from calibrant.runs import Run
from calibrant.simulators.fingerprint import digest

FORMAT = 1  # raise it if an entry's meaning changes: older entries are then ignored


@dataclass(frozen=True)
class Journal:
    """Entries are plain JSON, written whole or not at all."""

    folder: Path | None  # None keeps nothing

    @classmethod
    def about(cls, store: Path | None, *subject: object) -> Self:
        return cls(store and store / "decisions" / digest(FORMAT, subject)[:24])

    def read(self, name: str) -> Any:
        if self.folder is None or not (file := self.folder / f"{name}.json").exists():
            return None
        try:
            return json.loads(file.read_bytes())
        except (OSError, ValueError) as error:
            remedy = "Delete its folder: the stored runs stay, and will be used."
            raise InputError(f"It cannot be read: {error}.", remedy, file) from None

    def write(self, name: str, entry: Any) -> None:
        if self.folder is None:
            return
        draft = self.folder / f".{name}.{os.urandom(6).hex()}"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with draft.open("w", encoding="utf-8") as stream:
                json.dump(entry, stream)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(self.folder / f"{name}.json")
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise unusable(error.strerror, self.folder.parents[1]) from None

    def once(self, name: str, decide: Callable[[], Any]) -> Any:
        """The entry of that name, which is decided and written if there is none."""
        if (entry := self.read(name)) is None:
            self.write(name, entry := decide())
        return entry


def as_entry(runs: Sequence[Run]) -> list[Any]:
    return [[run.test.label, dict(run.parameters)] for run in runs]


def from_entry(entry: Sequence[Any], tests: Sequence[Test]) -> list[Run]:
    by_label = {test.label: test for test in tests}
    return [Run(by_label[label], parameters) for label, parameters in entry]
