"""The simulator itself at given parameters: no emulator, model error or noise."""

from collections.abc import Mapping
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.errors import InputError, SimulatorError, located, suggest
from calibrant.execution.wave import describe
from calibrant.progress import SILENT, Progress
from calibrant.results.queries import NewTests, beside
from calibrant.runs import Failure, Outcome, Run
from calibrant.simulators.function import FunctionSimulator
from calibrant.study import Source, Study
from calibrant.study.source import key
from calibrant.workflow.running import StoreFolder, check_simulator, runner_for, store_of

if TYPE_CHECKING:
    from pandas import DataFrame


def simulate(
    study: Study,
    parameters: Mapping[str, float] | None = None,
    inputs: Any = None,
    *,
    dataset: str | None = None,
    store: StoreFolder = None,
    progress: Progress = SILENT,
) -> DataFrame:
    """A row for each row of `inputs` (default: the study's tests), and a column for each output.

    Parameters that are not given take their nominal values.
    """
    from pandas import DataFrame

    values = {} if parameters is None else dict(parameters)
    return DataFrame(simulated(study, study.source(dataset), values, inputs, store, progress))


def simulated(
    study: Study,
    source: Source,
    parameters: Mapping[str, Any],
    inputs: Any,
    store: StoreFolder,
    progress: Progress,
) -> dict[str, Any]:
    if source.simulator is None:
        problem, remedy = "A table of runs cannot be run.", "Name a function, command or server."
        raise InputError(problem, remedy, study.file, key(source.name, "simulator"))
    point = _point(study, source, parameters)
    own = inputs is None
    conditions = source.dataset.conditions if own else NewTests.of(source, inputs).conditions
    with located(study.file, key(source.name, "simulator")):
        check_simulator(study, source, conditions)
    runs = [Run(test, point) for test in conditions.tests]
    parts: dict[str, list[Any]] = {output.name: [] for output in source.dataset.outputs}
    for run, outcome in zip(runs, _made(study, source, runs, store, progress), strict=True):
        if isinstance(outcome, Failure):
            raise SimulatorError(f"A run failed.\n{describe(run, outcome)}")
        for name, each in parts.items():
            each.append(outcome.at(run.test, name))
    outputs = {name: np.concatenate(each)[conditions.points[1]] for name, each in parts.items()}
    return beside(_labels(source, conditions) if own else {}, conditions.columns | outputs)


def _labels(source: Source, conditions: Conditions) -> dict[str, Any]:
    heading = source.section.data.test or "test"
    labels = np.array(conditions.labels)[conditions.test]
    return {} if heading in conditions.columns else {heading: labels}


def _point(study: Study, source: Source, given: Mapping[str, Any]) -> dict[str, float]:
    parameters = study.parameters
    point = parameters.named(parameters.nominal)
    bounds = dict(zip(parameters.names, parameters.bounds.T, strict=True))
    for name, value in given.items():
        if name not in point:
            raise InputError(f"There is no parameter {name!r}.", suggest(str(name), point))
        if not isinstance(value, Real) or not isfinite(value):
            raise InputError(f"{name} = {value!r:.60} is not a finite number.", "Give one.")
        point[name] = float(value)
        low, high = bounds.get(name, (-np.inf, np.inf))
        if not low <= point[name] <= high:
            problem = f"{name} = {point[name]:g} is outside its bounds, {low:g} to {high:g}."
            raise InputError(problem, "Stay within them, or widen its prior.")
    return {name: value for name, value in point.items() if name in source.parameter_names}


def _made(
    study: Study, source: Source, runs: list[Run], store: StoreFolder, progress: Progress
) -> list[Outcome]:
    simulator = source.simulator
    if isinstance(simulator, FunctionSimulator) and source.emulator.kind == "none":
        return list(map(simulator.run, runs))  # such a study needs no store
    runner = runner_for(study, source, store_of(study, store), progress)
    assert runner is not None
    with runner:
        return runner.run(runs)
