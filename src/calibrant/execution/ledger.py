"""What is known of each run, and which failures a later study may take on trust.

A failure stands only if the simulator was seen to work in the same sitting, and only while the
timeout and the retries stay as they were. Any other is tried afresh.
"""

from collections.abc import Iterable, Mapping

from calibrant.execution.jobs import Finished
from calibrant.execution.keys import Key
from calibrant.execution.store import Store
from calibrant.runs import Failure, Outcome, Run, Success


class Ledger:
    def __init__(self, store: Store, terms: str, retry_failed: bool) -> None:
        self._store = store
        self.outcomes: dict[Key, Outcome] = {}
        self.failures: dict[Key, tuple[Run, Failure]] = {}
        self.new = self.reused = 0
        self.streak: list[Key] = []  # the failures since the simulator was last seen to work
        self.witness: Run | None = None  # a run that has succeeded
        self._terms, self._retry_failed = terms, retry_failed
        self._worked = False

    def look_up(self, keys: Iterable[Key]) -> dict[Key, Outcome]:
        """The stored outcomes of runs that this sitting has not yet met."""
        wanted = [key for key in keys if key.case.storable and key not in self.outcomes]
        return self._store.get(wanted, None if self._retry_failed else self._terms)

    def missing(self, runs: Mapping[Key, Run]) -> dict[Key, Run]:
        """Takes what it can from the store, and gives the runs that remain to be made."""
        for key, outcome in self.look_up(runs).items():
            self._note(key, runs[key], outcome)
            self.reused += 1
        return {key: run for key, run in runs.items() if key not in self.outcomes}

    def record(self, key: Key, run: Run, finished: Finished) -> None:
        failed = isinstance(finished.outcome, Failure)
        if key.case.storable:
            terms = self._terms if failed and self._worked else None
            self._store.put(key, finished.outcome, finished.seconds, terms)
        self._note(key, run, finished.outcome)
        self.new += 1
        if failed:
            self.streak.append(key)
            return
        streak, self.streak = self.streak, []
        if not self._worked:
            self.confirm(streak)

    def withdraw_streak(self) -> list[Key]:
        streak, self.streak = self.streak, []
        self._set_terms(streak, None)
        return streak

    def confirm(self, failures: list[Key]) -> None:
        """The simulator works, so these were the fault of their points."""
        self._worked = True
        self._set_terms(failures, self._terms)

    def forget(self, failures: list[Key]) -> None:
        """The simulator is broken, so these say nothing of their points."""
        self._worked = False
        for key in failures:
            del self.outcomes[key], self.failures[key]

    def _set_terms(self, keys: list[Key], terms: str | None) -> None:
        self._store.set_terms((key for key in keys if key.case.storable), terms)

    def _note(self, key: Key, run: Run, outcome: Outcome) -> None:
        self.outcomes[key] = outcome
        if isinstance(outcome, Success):
            self.witness = run
        else:
            self.failures[key] = (run, outcome)
