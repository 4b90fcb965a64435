"""Tables of runs: a column for each input, parameter and output, and a row for each point."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.data.conditions import Column, Conditions, Test, first_seen
from calibrant.data.dataset import Dataset
from calibrant.data.features import is_category
from calibrant.formats.cells import fold_level
from calibrant.formats.limits import MOST_RUNS
from calibrant.formats.table import Table
from calibrant.numerics.arrays import special
from calibrant.parameters import Parameters, quantiles
from calibrant.runs import Failure, Outcome, Run, Success
from calibrant.simulators.outputs import collect

INPUT_OVERHANG = 0.1  # of the runs' range: how far beyond it a test may lie


def columns_needed(dataset: Dataset, parameters: Parameters) -> list[str]:
    return [*dataset.conditions.columns, *parameters.names, *(o.name for o in dataset.outputs)]


def read_runs(table: Table, dataset: Dataset, parameters: Parameters) -> list[tuple[Run, Outcome]]:
    """A run whose outputs are missing, not finite or cut short is a failure."""
    measured = dataset.conditions
    inputs = {
        name: _levels(table, name, values) if is_category(values) else table.numbers(name)
        for name, values in measured.inputs.items()
    }
    theta = np.column_stack([table.numbers(name) for name in parameters.names])
    profile = {name: table.numbers(name) for name in measured.profile}
    values = {each.name: table.numbers(each.name, finite=False) for each in dataset.outputs}
    # Tests may differ only in what varies along them; then the label tells the runs apart.
    labels = table.texts("test") if len(profile) > 1 else [""] * len(table)
    keys = [np.array(labels), *inputs.values(), *theta.T] if profile else [np.arange(len(table))]
    run_of_row = first_seen(keys, len(table))
    if (count := run_of_row.max(initial=0) + 1) > MOST_RUNS:
        problem = f"There are {count:,} runs, and the limit is {MOST_RUNS:,}."
        raise table.error(None, None, problem, "Keep a random part of them.")
    order = np.argsort(run_of_row, kind="stable")
    runs = []
    for rows in np.split(order, np.flatnonzero(np.diff(run_of_row[order])) + 1):
        along = next((column[rows] for column in profile.values()), None)
        rising = rows if along is None else rows[np.unique(along, return_index=True)[1]]
        test = Test(
            labels[rows[0]] or table.place(rows[0]),
            {name: column[rows[0]].item() for name, column in inputs.items()},
            {name: column[rising] for name, column in profile.items()},
        )
        test = _measured_twin(test, measured) or test
        outcome = collect(
            {name: each[rows] for name, each in values.items()}, list(values), test, along
        )
        if isinstance(outcome, Failure):
            outcome = replace(outcome, log=f"{table.source}, {table.place(rows[0])}")
        runs.append((Run(test, parameters.named(theta[rows[0]])), outcome))
    return runs


def _levels(table: Table, name: str, measured: Column) -> Column:
    """A category's column, spelt as in the measurements."""
    spelt = {fold_level(level): level for level in set(measured.tolist())}
    return np.array([spelt.setdefault(fold_level(text), text) for text in table.texts(name)])


def _measured_twin(test: Test, measured: Conditions) -> Test | None:
    """The one measured test with these inputs, up to the digits that a table keeps."""
    same = np.ones(len(measured.labels), dtype=bool)
    for name, column in measured.inputs.items():
        value = test.inputs[name]
        same &= (
            column == value if isinstance(value, str) else abs(column - value) <= 1e-9 * abs(value)
        )
    if len(measured.profile) > 1:
        same &= [str(label) == test.label for label in measured.labels]
    twins = [measured.tests[position] for position in np.flatnonzero(same)]
    # Of several, the longest: a run must reach as far as any of them.
    return max(
        twins, key=lambda twin: 0 if twin.along is None else np.ptp(twin.along), default=None
    )


def check_coverage(table: Table, dataset: Dataset, parameters: Parameters) -> None:
    """An emulator knows nothing of where there are no runs."""
    for parameter in parameters.calibrated:
        name, tried = parameter.name, np.unique(table.numbers(parameter.name))
        if len(tried) == 1:
            remedy = f"Fix it with `{name} = {{ value = {tried[0]:g} }}`, or add runs that vary it."
            raise table.error(None, name, "No run varies this parameter.", remedy)
        # Even a design drawn from the prior leaves a gap at each end, about 1 / runs wide. Where
        # later waves crowd together, the widest gap between runs tells more than their number.
        shares = special(tried).ndtr(parameter.prior.to_normal(tried))
        gap = np.clip(max(6 / len(tried), 1.5 * np.diff(shares).max()), 0.005, 0.15)
        low, high = quantiles(parameter.prior, gap, 1 - gap)
        if tried[0] > low or tried[-1] < high or (parameter.prior.log and tried[0] <= 0):
            problem = f"The runs cover {tried[0]:g} to {tried[-1]:g}, and the prior reaches beyond."
            raise table.error(None, name, problem, "Narrow the prior to that range, or add runs.")
    for name, value in parameters.fixed.items():
        if table.has(name) and (other := ~np.isclose(table.numbers(name), value, 1e-9, 0)).any():
            problem = f"The study fixes it at {value:g}, and this run has another value."
            raise table.error(
                int(other.argmax()), name, problem, "Give it a prior, or drop the run."
            )
    for name, wanted in dataset.conditions.inputs.items():
        if is_category(wanted):
            beyond = ~np.isin(wanted, _levels(table, name, wanted))
        else:
            tried = table.numbers(name)
            slack = max(INPUT_OVERHANG * np.ptp(tried), 1e-9 * np.abs(tried).max())
            beyond = (wanted < tried.min() - slack) | (wanted > tried.max() + slack)
        if beyond.any():
            label, value = dataset.conditions.labels[beyond.argmax()], wanted[beyond][0]
            problem = f"Test {label} has {name} = {value}, and no run comes near that."
            what = "spelling" if is_category(wanted) else "unit"
            raise table.error(None, name, problem, f"Check the {what}, or add runs at that test.")


def runs_as_columns(runs: Sequence[tuple[Run, Success | None]]) -> dict[str, Any]:
    """What `read_runs` reads. A run that is still to be made takes its test's own points."""
    rows = [_run_as_rows(run, done) for run, done in runs]
    return {name: np.concatenate([each[name] for each in rows]) for name in rows[0]}


def _run_as_rows(run: Run, done: Success | None) -> dict[str, Any]:
    test, profile = run.test, dict(run.test.profile)
    if done and done.along is not None and test.along is not None:
        along, *forcing = profile
        profile = {along: done.along} | {
            name: np.interp(done.along, test.along, profile[name]) for name in forcing
        }
    count = len(next(iter(profile.values()), [0]))
    constants = {"test": str(test.label), **test.inputs, **run.parameters}
    repeated = {name: np.full(count, value) for name, value in constants.items()}
    return {**repeated, **profile, **(done.values if done else {})}
