"""Timing runs are not made twice. Workers import this module, so it stays light."""

from dataclasses import dataclass, field

from calibrant.data.conditions import Test
from calibrant.runs import Outcome, Run, Simulator


@dataclass(frozen=True)
class Rehearsed:
    """A simulator that gives a runner the outcomes of the timing runs, and makes the rest."""

    simulator: Simulator
    made: list[tuple[Run, Outcome]] = field(default_factory=list)

    def run(self, run: Run) -> Outcome:
        known = (outcome for each, outcome in self.made if _same(each, run))
        return next(known, None) or self.simulator.run(run)

    def fingerprint(self, test: Test) -> str | None:
        return self.simulator.fingerprint(test)


def _same(first: Run, second: Run) -> bool:
    return first.test.label == second.test.label and first.parameters == second.parameters
