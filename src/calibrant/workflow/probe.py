"""First runs of a function: does it work, is it quick, and does it batch as it claims to?"""

from time import perf_counter

import numpy as np
from numpy.random import Generator

from calibrant.data.conditions import Conditions
from calibrant.errors import InputError, SimulatorError
from calibrant.execution.wave import STREAK, describe
from calibrant.numerics.arrays import Floats
from calibrant.runs import Failure, Run, Success
from calibrant.simulators.direct import DirectPredictor

QUICK_SECONDS = 0.01  # for every test at one parameter vector; sampling takes some 15,000 of these
WARM_UP_SECONDS = 10.0  # a first call may compile or import for this long
VECTORISED_SECONDS = 0.5  # a single call this slow will not be quick in a batch either


def is_quick(direct: DirectPredictor, conditions: Conditions, rng: Generator) -> bool:
    vectors = _trial_vectors(direct, rng)
    run, seconds = _first_success(direct, conditions, vectors)
    if seconds * len(conditions.labels) > QUICK_SECONDS and seconds < WARM_UP_SECONDS:
        seconds = _timed(direct, run)[1]
    if direct.simulator.calling == "scalar" or seconds > VECTORISED_SECONDS:
        return seconds * len(conditions.labels) <= QUICK_SECONDS
    _batch(direct, conditions, vectors[:1])
    started = perf_counter()
    _batch(direct, conditions, vectors)
    return (perf_counter() - started) / len(vectors) <= QUICK_SECONDS


def check_direct(direct: DirectPredictor, conditions: Conditions, rng: Generator) -> None:
    """That every test can be run, and that a batch gives what single runs give."""
    vectors = _trial_vectors(direct, rng)
    _first_success(direct, conditions, vectors)
    if direct.simulator.calling == "scalar":
        return
    batch = _batch(direct, conditions, vectors)
    for vector, position in (
        (0, 0),
        (1, len(conditions.labels) - 1),
        (-1, len(conditions.labels) // 2),
    ):
        test, rows = conditions.tests[position], np.flatnonzero(conditions.test == position)
        outcome = _timed(direct, Run(test, direct.parameters.named(vectors[vector])))[0]
        if not isinstance(outcome, Success):
            continue
        points = conditions.points[1][rows] - conditions.points[1][rows].min()
        for output, together in zip(direct.outputs, batch[:, vector][:, rows], strict=True):
            alone = output.modelled(outcome.at(test, output.name))[points]
            tolerance = 1e-3 * np.abs(alone).max()
            if np.isfinite(tolerance) and not np.abs(alone - together).max() <= tolerance:
                raise InputError(
                    f"In test {test.label}, {output.name!r} is {alone[0]:g} in a run of its own "
                    f"but {together[0]:g} among other runs: the function does not treat each "
                    "element alone, or cannot take arrays.",
                    'Use calling = "scalar".',
                    place="simulator.calling",
                )


def _trial_vectors(direct: DirectPredictor, rng: Generator) -> Floats:
    parameters = direct.parameters
    draws = parameters.from_normal(rng.standard_normal((STREAK - 1, len(parameters))))
    return np.vstack([parameters.nominal, draws])


def _timed(direct: DirectPredictor, run: Run) -> tuple[Success | Failure, float]:
    started = perf_counter()
    outcome = direct.simulator.run(run)
    direct.calls.made += 1
    return outcome, perf_counter() - started


def _first_success(
    direct: DirectPredictor, conditions: Conditions, vectors: Floats
) -> tuple[Run, float]:
    tests, failures = conditions.tests, []
    for position, vector in enumerate(vectors):
        run = Run(tests[position % len(tests)], direct.parameters.named(vector))
        outcome, seconds = _timed(direct, run)
        if isinstance(outcome, Success):
            return run, seconds
        failures.append(describe(run, outcome))
    raise SimulatorError(f"The first {len(vectors)} runs all failed.\n{failures[0]}")


def _batch(direct: DirectPredictor, conditions: Conditions, vectors: Floats) -> Floats:
    """[outputs, vectors, rows]"""
    try:
        outputs = direct.at(conditions)(vectors[:, None])
    except Exception as error:  # only tracing raises; any other fault is a failed run
        raise InputError(
            f"JAX cannot trace the function: {str(error).splitlines()[0]}",
            'Write it with jax.numpy, or use calling = "scalar".',
            place="simulator.calling",
        ) from error
    return np.array([outputs[output.name].mean for output in direct.outputs])
