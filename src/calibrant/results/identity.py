"""Predictions must come from the simulator that was calibrated, and from no other."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Parameters
from calibrant.results.fit import Identity
from calibrant.runs import Run, Simulator, Success
from calibrant.simulators.function import FunctionSimulator
from calibrant.simulators.reference import Reference
from calibrant.simulators.uqtk import UqtkSimulator
from calibrant.study import Source

REMEDY = "Put the earlier version back, or calibrate again."
TRIAL_TESTS = 8


def identify(source: Source, parameters: Parameters, theta: Floats) -> Identity:
    """`theta` is a vector of all the study's `parameters` at which the simulator works."""
    simulator, test = source.simulator, source.dataset.conditions.tests[0]
    assert isinstance(simulator, FunctionSimulator)  # any other is emulated
    given, trial = simulator.source, _trial(simulator, source, parameters, theta)
    if reference := given if isinstance(given, Reference) else Reference.to(given):
        # A script that defines its own simulator changes for many reasons; the trial judges it.
        fingerprint = simulator.fingerprint(test)
        return Identity(str(reference), str(reference.folder), fingerprint, trial)
    return Identity(None, str(source.folder), simulator.fingerprint(test), trial)


def recover(
    source: Source, identity: Identity, parameters: Parameters, theta: Floats
) -> FunctionSimulator:
    """The calibrated simulator. Changed code is refused before any of it runs."""
    simulator, test = source.simulator, source.dataset.conditions.tests[0]
    assert isinstance(simulator, FunctionSimulator)
    if isinstance(simulator, UqtkSimulator) and simulator.fingerprint(test) != identity.fingerprint:
        problem = "The surrogate's files have changed since the calibration."
        raise InputError(problem, REMEDY, source.folder / simulator.source.settings.folder)
    if isinstance(simulator.source, Reference):
        if identity.function is None:
            raise InputError(
                "The simulator was a function in a notebook or script, which results do not hold.",
                "Pass it again, as in calibrant.load(folder, simulator=function).",
            )
        reference = Reference.parse(identity.function, Path(identity.folder))
        simulator = replace(simulator, source=reference)
        if reference.file is None:
            raise InputError(
                f"The simulator {reference} is no longer in {reference.folder}.",
                "Put it back, or pass it as in calibrant.load(folder, simulator=function).",
            )
        if identity.fingerprint not in (None, simulator.fingerprint(test)):
            problem = "It, or a module that it imports, has changed since the calibration."
            raise InputError(problem, REMEDY, reference.file)
    now, then = _trial(simulator, source, parameters, theta), identity.trial
    now = now[: len(then)]  # 0.1.0 tried the first test alone
    if len(now) != len(then) or not np.allclose(
        now, then, 1e-6, 1e-6 * np.max(np.abs(then), initial=0)
    ):
        raise InputError("The simulator gives other outputs than it did when calibrated.", REMEDY)
    return simulator


def _trial(
    simulator: Simulator, source: Source, parameters: Parameters, theta: Floats
) -> list[float]:
    own = parameters.only(source.parameter_names).named(theta[source.positions(parameters)])
    tests = source.dataset.conditions.tests
    chosen = np.linspace(0, len(tests) - 1, min(len(tests), TRIAL_TESTS), dtype=int)
    return [
        float(each[len(each) // 2])
        for position in chosen
        if isinstance(outcome := simulator.run(Run(tests[position], own)), Success)
        for each in outcome.values.values()
    ]
