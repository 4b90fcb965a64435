"""The simulator seam: a run goes in, outputs or a failure come out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from calibrant.data.conditions import Test
from calibrant.numerics.arrays import Floats


@dataclass(frozen=True)
class Run:
    test: Test
    parameters: Mapping[str, float]  # the fixed ones too


@dataclass(frozen=True)
class Success:
    """Finite outputs in the user's units: one value each, or one per point of `along`."""

    values: Mapping[str, Floats]
    # The simulator's own rising grid. It spans the test's, but need not match it.
    along: Floats | None = None

    def at(self, test: Test, output: str) -> Floats:
        """One output at the test's own points."""
        if self.along is None or test.along is None:
            return self.values[output]
        return np.interp(test.along, self.along, self.values[output])


@dataclass(frozen=True)
class Failure:
    reason: str  # one sentence
    message: str = ""  # the end of what the simulator itself said
    log: str | None = None  # where the rest is kept
    killed: bool = False  # by a signal from outside, so it proves nothing until it recurs


type Outcome = Success | Failure
type Completed = tuple[Run, Success]


class Simulator(Protocol):
    """Sent to worker processes, so it must pickle and must not import JAX of its own accord."""

    def run(self, run: Run) -> Outcome:
        """Never raises for a fault of the user's code."""

    def fingerprint(self, test: Test) -> str | None:
        """Changes whenever the code could give another answer. None: runs cannot be stored."""


class RunLost(Exception):
    """A run cut off by Ctrl-C, a dead worker or a lost connection: it says nothing of its point."""


def timeout_of(simulator: object) -> float | None:
    """The seconds that one run may take: a simulator's optional `timeout` attribute."""
    return getattr(simulator, "timeout", None)
