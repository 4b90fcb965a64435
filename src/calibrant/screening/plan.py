"""How a budget of runs is divided between measuring effects and checking what is left out."""

from dataclasses import dataclass
from typing import Literal

from calibrant.errors import InputError
from calibrant.screening.variance import sequence_length

type Method = Literal["local", "morris", "sobol"]

FEWEST_BLOCKS = 3
FEWEST_ROUNDS = 8  # with fewer over all tests, each block goes to one test instead
MOST_CHECKS = 32
SOBOL_ROUNDS = 64  # below this, Sobol indices are too rough to be the default
QUICK_VECTORS = 10_000  # less than sampling the posterior takes


@dataclass(frozen=True)
class Plan:
    """A block is a set of runs that moves every parameter once."""

    method: Method
    blocks: int
    everywhere: bool  # whether each block is run at every test, or at one
    checks: int  # pairs of runs at each test
    runs: int  # the most in all
    measuring_runs: int

    @classmethod
    def of(
        cls,
        parameters: int,
        tests: int,
        quick: bool = False,
        method: Method | None = None,
        runs: int | None = None,
    ) -> Plan:
        if method is None:
            ample = quick if runs is None else runs >= 2 * SOBOL_ROUNDS * tests * (parameters + 2)
            method = "sobol" if ample else "morris"
        size = parameters + (2 if method == "sobol" else 1)
        # Enough to trace three overlooked parameters, and to check some tests again.
        tracing = 3 * (parameters.bit_length() + 1) + tests // 4
        if runs is None:
            checks = MOST_CHECKS if quick else min(-(-24 // tests), 8)
            blocks = _default_blocks(method, size, tests, quick)
            tracing += quick * parameters * checks * tests
            runs = blocks * size + 2 * checks * tests + tracing
        else:
            fewest = min(FEWEST_BLOCKS, tests) if method == "local" else FEWEST_BLOCKS
            if runs < (least := fewest * size + 2 * tests + tracing):
                raise InputError(
                    f"{runs} runs are too few to screen {parameters} parameters in {tests} tests.",
                    f"Allow at least {least}.",
                    place="screening.runs",
                )
            checks = min(max((runs - least) // (8 * tests), 1), MOST_CHECKS)
            blocks = (runs - (3 * checks - 1) * tests - tracing) // size
        everywhere = blocks >= tests * (1 if method == "local" else FEWEST_ROUNDS)
        if everywhere:
            blocks = 1 if method == "local" else blocks // tests
        if method == "sobol":
            blocks -= blocks % sequence_length(blocks)
        measuring = blocks * size * (tests if everywhere else 1)
        return cls(method, blocks, everywhere, checks, runs, measuring)


def _default_blocks(method: Method, size: int, tests: int, quick: bool) -> int:
    if method == "local":
        return tests
    if quick:
        return tests * min(max(QUICK_VECTORS // size, SOBOL_ROUNDS), 1024)
    return SOBOL_ROUNDS if method == "sobol" else min(max(150 // size, 5), 10)
