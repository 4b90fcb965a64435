"""Finished runs, in one SQLite file beside the folders of the failed ones."""

import json
import math
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from calibrant.errors import InputError
from calibrant.execution.keys import Case, Key
from calibrant.formats.disk import write_fault
from calibrant.runs import Failure, Outcome, Success

FILE = "runs.sqlite"
VERSION = 1
_APPLICATION = int.from_bytes(b"CLBR")
_SCHEMA = """
CREATE TABLE runs (
    setting TEXT NOT NULL,     -- a hash of the simulator and the test
    parameters TEXT NOT NULL,  -- JSON
    details TEXT NOT NULL,     -- JSON: the outputs' names, or the failure
    numbers BLOB,              -- little-endian doubles: each output, then any grid; NULL if failed
    checksum INTEGER NOT NULL, -- CRC-32 of details and numbers
    terms TEXT,                -- the timeout and retries under which a failure stands, if it does
    seconds REAL NOT NULL,
    UNIQUE (setting, parameters)
)"""
# A success is final, whichever process was first to store it.
_PUT = """
INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET (details, numbers, checksum, terms, seconds) =
    (excluded.details, excluded.numbers, excluded.checksum, excluded.terms, excluded.seconds)
WHERE runs.numbers IS NULL"""
# Any commit survives a kill. Surviving a power cut takes a wait for the disk, which a run
# quicker than this is not worth.
_WORTH_A_SYNC = 0.05


class Store:
    """Creates nothing until the first run is put. Belongs to one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / FILE
        self._connection: sqlite3.Connection | None = None

    def get(self, keys: Iterable[Key], terms: str | None) -> dict[Key, Outcome]:
        """The stored successes, and the failures that stand under these terms."""
        if not self._exists():
            return {}
        query = """SELECT details, numbers, checksum FROM runs
            WHERE setting = ? AND parameters = ? AND (numbers IS NOT NULL OR terms = ?)"""
        with self._transaction() as database:
            rows = {
                key: database.execute(query, (key.case.hash, key.parameters, terms)).fetchone()
                for key in keys
            }
            return {key: self._decode(*row) for key, row in rows.items() if row}

    def successes(self, case: Case) -> list[tuple[Key, Outcome]]:
        """In an order that does not depend on which run ended first."""
        if not self._exists():
            return []
        query = """SELECT parameters, details, numbers, checksum FROM runs
            WHERE setting = ? AND numbers IS NOT NULL ORDER BY parameters"""
        with self._transaction() as database:
            rows = database.execute(query, (case.hash,)).fetchall()
            return [(Key(case, row[0]), self._decode(*row[1:])) for row in rows]

    def put(self, key: Key, outcome: Outcome, seconds: float, terms: str | None) -> None:
        details, numbers = self._encode(outcome)
        row = (key.case.hash, key.parameters, details, numbers, _checksum(details, numbers))
        with self._transaction(write=True, sync=seconds >= _WORTH_A_SYNC) as database:
            database.execute(_PUT, (*row, terms, seconds))

    def set_terms(self, keys: Iterable[Key], terms: str | None) -> None:
        """Lets these failures stand under the terms or, with none, withdraws them."""
        if rows := [(terms, key.case.hash, key.parameters) for key in keys]:
            with self._transaction(write=True) as database:
                query = "UPDATE runs SET terms = ? WHERE setting = ? AND parameters = ?"
                database.executemany(query, rows)

    def check(self) -> None:
        """As `prepare`, for a store that may turn out not to be needed."""
        if self._exists():
            self.prepare()
        elif fault := write_fault(self.folder):
            raise unusable(fault, self.folder)

    def prepare(self) -> None:
        """Proves that the store can be written, before a run is spent on finding out."""
        with self._transaction(write=True, sync=False) as database:
            database.execute(f"PRAGMA user_version = {VERSION}")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _exists(self) -> bool:
        return self._connection is not None or self._file.exists()

    @contextmanager
    def _transaction(self, write: bool = False, sync: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connection or self._open()
            database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'OFF'}")
            with database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield database
        except InputError:
            self.close()
            raise
        except (OSError, sqlite3.DatabaseError) as error:
            self.close()
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise self._damaged(str(error)) from None
            raise unusable(error, self._file) from None

    def _open(self) -> sqlite3.Connection:
        self.folder.mkdir(parents=True, exist_ok=True)
        database = self._connection = sqlite3.connect(
            self._file, timeout=120, isolation_level=None, check_same_thread=False
        )
        # A write-ahead log needs shared memory, which network file systems do not give.
        database.execute("PRAGMA journal_mode = TRUNCATE")
        if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            with database:
                database.execute("BEGIN IMMEDIATE")
                if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
                    database.execute(_SCHEMA)
                    database.execute(f"PRAGMA application_id = {_APPLICATION}")
                    database.execute(f"PRAGMA user_version = {VERSION}")
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise self._damaged("it is another program's database")
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise InputError(
                f"The run store has format {version}; this calibrant reads format {VERSION}.",
                "Upgrade calibrant, or move the file away to start afresh.",
                self._file,
            )
        return database

    def _damaged(self, why: str) -> InputError:
        return InputError(
            f"The run store is damaged: {why}.",
            "Restore it from a backup, or move the file away to make the runs again.",
            self._file,
        )

    def _encode(self, outcome: Outcome) -> tuple[str, bytes | None]:
        if isinstance(outcome, Failure):
            log = outcome.log
            if log and Path(log).is_relative_to(self.folder):
                log = Path(log).relative_to(self.folder).as_posix()
            failure = {"reason": outcome.reason, "message": outcome.message, "log": log}
            return json.dumps(failure), None
        shapes = {name: np.shape(values) for name, values in outcome.values.items()}
        arrays = [*outcome.values.values(), *([] if outcome.along is None else [outcome.along])]
        return json.dumps(shapes), b"".join(np.asarray(a, "<f8").tobytes() for a in arrays)

    def _decode(self, details: str, numbers: bytes | None, checksum: int) -> Outcome:
        if checksum != _checksum(details, numbers):
            raise self._damaged("a run does not match its checksum")
        fields = json.loads(details)
        if numbers is None:
            log = fields["log"] and str(self.folder / fields["log"])
            return Failure(fields["reason"], fields["message"], log)
        rest = np.frombuffer(numbers, "<f8").astype(np.float64)
        values = {}
        for name, shape in fields.items():
            size = math.prod(shape)
            values[name], rest = rest[:size].reshape(shape), rest[size:]
        return Success(values, rest if rest.size else None)


def unusable(why: object, place: Path) -> InputError:
    return InputError(
        f"The run store cannot be used: {why}.",
        "It needs a folder that can be written, free space, and working file locks. "
        "Stored runs are kept: see to that, and run the study again.",
        place,
    )


def _checksum(details: str, numbers: bytes | None) -> int:
    return zlib.crc32(numbers or b"", zlib.crc32(details.encode()))
