"""A test as a point for the emulator: its inputs, its window of `along`, and its forcing.

Each run's curve is stretched over its test's window. Where all tests can share one window that is
all; otherwise the ends of the window are two more inputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.data.conditions import Column, Conditions, Test
from calibrant.data.features import Features, is_category
from calibrant.emulators.forcing import Forcing
from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Floats, Indices
from calibrant.runs import Completed

ROUNDING = 1e-5  # the share by which two printed copies of a number may differ
SHORTFALL = 1e-3  # the share of its test that a run may miss, if its grid was printed coarsely


class Placed(NamedTuple):
    """Conditions as the emulator sees them."""

    inputs: Floats  # [tests, axes]
    nearest: Indices  # [tests]: the most similar of the tests that were run
    position: Floats  # [rows]: within the test's window, from 0 to 1


@dataclass(frozen=True)
class Layout:
    tests: tuple[Test, ...]  # the distinct ones among the runs
    test_of_run: Indices
    windows: Floats  # [tests, 2]; zeros without `along`
    forcings: Mapping[str, Forcing]
    columns: Mapping[str, Column]  # the inputs, one value per test
    features: Features
    curve_features: Features

    @classmethod
    def of(cls, runs: Sequence[Completed]) -> Layout:
        distinct: dict[object, tuple[int, Test]] = {}
        test_of_run = np.array(
            [distinct.setdefault(_key(run.test), (len(distinct), run.test))[0] for run, _ in runs]
        )
        tests = tuple(test for _, test in distinct.values())
        windows = _windows(runs, tests, test_of_run)
        forcings = {name: Forcing.of(name, tests, windows) for name in list(tests[0].profile)[1:]}
        columns = {
            name: np.array([test.inputs[name] for test in tests]) for name in tests[0].inputs
        }
        scores = np.hstack([windows, *(forcing.scores for forcing in forcings.values())])
        features = Features.spanning(columns), Features.spanning(_named(scores))
        return cls(tests, test_of_run, windows, forcings, columns, *features)

    @property
    def along(self) -> str | None:
        return next(iter(self.tests[0].profile), None)

    @property
    def inputs_of_runs(self) -> Floats:
        scores = np.hstack([self.windows, *(forcing.scores for forcing in self.forcings.values())])
        return self._encode(self.columns, scores)[self.test_of_run]

    def place(self, conditions: Conditions) -> Placed:
        self._check(conditions)
        count = len(conditions.labels)
        if conditions.along is None or self.along is None:
            inputs = self.features.encode(conditions.inputs, count)
            return Placed(inputs, np.zeros(count, dtype=np.intp), np.zeros(len(conditions)))
        known = self.features.encode(self.columns, len(self.tests))
        wanted = self.features.encode(conditions.inputs, count)
        nearest, scores = [], []
        for test, point in zip(conditions.tests, wanted, strict=True):
            like, window = self._match(test, ((known - point) ** 2).sum(axis=1))
            of_forcings = (each.describe(test, like, window) for each in self.forcings.values())
            nearest.append(like)
            scores.append(np.concatenate([window, *of_forcings]))
        table = np.array(scores)
        position = position_in(table[conditions.test, :2].T, conditions.along)
        return Placed(self._encode(conditions.inputs, table), np.array(nearest), position)

    def _encode(self, columns: Mapping[str, Column], scores: Floats) -> Floats:
        of_curves = self.curve_features.encode(_named(scores), len(scores))
        return np.hstack([self.features.encode(columns, len(scores)), of_curves])

    def _match(self, test: Test, distance: Floats) -> tuple[int, Floats]:
        """The most similar test that was run, and its window stretched to hold this one."""
        assert test.along is not None
        near = np.flatnonzero(distance <= distance.min() + ROUNDING**2)
        low, high = self.windows[near].T
        stretch = np.maximum(low - test.along[0], 0) + np.maximum(test.along[-1] - high, 0)
        unlike = sum((each.gaps(test, near) for each in self.forcings.values()), 0 * stretch)
        best = np.lexsort((stretch, unlike))[0]
        window = np.array([low[best], high[best]])
        if stretch[best] > _slack(self.windows):
            window = np.array([min(window[0], test.along[0]), max(window[1], test.along[-1])])
        return int(near[best]), window

    def _check(self, conditions: Conditions) -> None:
        """Refuse what the runs say nothing about, where no error bar could show it."""
        for name in (*self.columns, *self.tests[0].profile):
            if name not in conditions.inputs and name not in conditions.profile:
                raise InputError(f"The emulator needs {name!r}.", "Add a column for it.")
        for name, known in self.columns.items():
            wanted = conditions.inputs[name]
            if is_category(known):
                if unknown := sorted(set(wanted.tolist()) - set(known.tolist())):
                    remedy = suggest(str(unknown[0]), known.tolist())
                    raise InputError(f"No run has {name} = {unknown[0]!r}.", remedy)
            elif name not in self.features.ranges and not np.allclose(
                wanted, known[0], ROUNDING, 0
            ):
                raise InputError(
                    f"Every run has {name} = {known[0]:g}, so the emulator cannot tell what "
                    f"happens at {wanted[abs(wanted - known[0]).argmax()]:g}.",
                    "Add runs that vary it.",
                )
        if self.along is not None:
            along, slack = conditions.profile[self.along], _slack(self.windows)
            low, high = self.windows.min(), self.windows.max()
            if (beyond := along[(along < low - slack) | (along > high + slack)]).size:
                raise InputError(
                    f"The runs cover {self.along} from {low:g} to {high:g}, and not {beyond[0]:g}.",
                    "Stay within that range, or add runs that reach further.",
                )


def grid_of(completed: Completed) -> Floats:
    """Where a run's outputs are; a single point without `along`."""
    run, success = completed
    if run.test.along is None:
        return np.zeros(1)
    return run.test.along if success.along is None else success.along


def position_in(window: Floats, along: Floats) -> Floats:
    low, high = window
    position: Floats = (along - low) / np.where(high > low, high - low, 1.0)
    return position


def _key(test: Test) -> object:
    return tuple(test.inputs.items()), tuple(each.tobytes() for each in test.profile.values())


def _named(scores: Floats) -> dict[str, Column]:
    return {str(position): column for position, column in enumerate(scores.T)}


def _slack(windows: Floats) -> float:
    return ROUNDING * float(np.ptp(windows))


def _windows(runs: Sequence[Completed], tests: Sequence[Test], test_of_run: Indices) -> Floats:
    """The range that all runs cover, if it holds every test; else that of each test's runs."""
    reached = np.array([grid_of(run)[[0, -1]] for run in runs], dtype=float)
    needed = np.array([(0, 0) if test.along is None else test.along[[0, -1]] for test in tests])
    low, high, slack = reached[:, 0].max(), reached[:, 1].min(), _slack(reached)
    if low <= high and low - slack <= needed.min() and needed.max() <= high + slack:
        return np.tile([min(low, needed.min()), max(high, needed.max())], (len(tests), 1))
    windows = np.tile([-np.inf, np.inf], (len(tests), 1))
    np.maximum.at(windows[:, 0], test_of_run, reached[:, 0])
    np.minimum.at(windows[:, 1], test_of_run, reached[:, 1])
    for test, (low, high), (first, last) in zip(tests, windows, needed, strict=True):
        if max(low - first, last - high) > max(slack, SHORTFALL * (last - first)):
            raise InputError(
                f"Test {test.label} goes from {first:g} to {last:g}, and some of its runs do not.",
                "Leave out the runs that stop short.",
            )
    return np.column_stack([np.minimum(windows, needed)[:, 0], np.maximum(windows, needed)[:, 1]])
