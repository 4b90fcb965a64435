"""Which runs an emulator is trained on."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from calibrant.data.conditions import Test
from calibrant.designs import latin_hypercube
from calibrant.parameters import Parameters
from calibrant.runs import Run

RUNS_PER_AXIS = 40
MOST_DEFAULT_RUNS = 2000


def default_runs(parameters: Parameters, inputs: int) -> int:
    return min(RUNS_PER_AXIS * (len(parameters) + inputs), MOST_DEFAULT_RUNS)


def spread_runs(
    tests: Sequence[Test], parameters: Parameters, count: int, rng: Generator
) -> list[Run]:
    """A maximin Latin hypercube in the parameters, dealt out to the tests in equal shares."""
    if not tests:
        return []
    chosen = [tests[position] for position in np.sort(rng.permutation(len(tests))[:count]).tolist()]
    design = parameters.from_unit(latin_hypercube(count, len(parameters), rng, groups=len(chosen)))
    return [Run(chosen[i % len(chosen)], parameters.named(row)) for i, row in enumerate(design)]
