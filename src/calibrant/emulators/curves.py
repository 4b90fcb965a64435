"""Outputs along a coordinate: onto one grid, into principal components, and back to rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from calibrant.emulators.layout import Placed
from calibrant.emulators.surrogate import WORKSPACE, LeftOut, in_chunks, with_covariance
from calibrant.numerics.arrays import Array, Floats, Indices, namespace
from calibrant.numerics.components import principal_components
from calibrant.predictor import Prediction, Spread

COMPONENTS = 40  # those that are not emulated still give the truncation error its correlation
FINE_GRID = 513  # coarser grids are refined to about this many points
CHECKED_POINTS = 33

# A `Section` of several components at once.
type Sections = Callable[[Array, Spread], Sequence[Prediction]]


@dataclass(frozen=True)
class Curves:
    """One output of every run, on a grid from 0 to 1 across each test's window."""

    grid: Floats
    mean: Floats
    scores: Floats  # [runs, components]
    modes: Floats  # [components, grid]
    remainder: Floats  # [grid]: the variance that no component holds
    interpolation: Floats  # [tests, grid]: the variance from lying between a run's own points
    checked: Indices  # a few points of the grid, for leave-one-out checks
    actual: Floats  # [runs, checked]

    @classmethod
    def of(
        cls, positions: Sequence[Floats], values: Sequence[Floats], test_of_run: Indices
    ) -> Curves:
        grid = _common_grid(positions)
        table = np.empty((len(values), len(grid)))
        interpolation = np.zeros((test_of_run.max() + 1, len(grid)))
        alike: dict[bytes, list[int]] = {}
        for run, position in enumerate(positions):
            alike.setdefault(position.tobytes(), []).append(run)
        for runs in alike.values():
            own = np.array([values[run] for run in runs])
            table[runs], doubt = _resample(positions[runs[0]], own, grid)
            np.add.at(interpolation, test_of_run[runs], doubt**2)
        interpolation /= np.bincount(test_of_run)[:, None]
        mean, scores, modes = principal_components(table, COMPONENTS)
        checked = np.unique(np.linspace(0, len(grid) - 1, CHECKED_POINTS).astype(np.intp))
        actual = table[:, checked]
        table -= mean
        table -= scores @ modes
        # Components fit the runs that they came from better than they fit fresh ones.
        remainder = (table**2).sum(axis=0) * len(table) / max(len(table) - len(modes) - 1, 1) ** 2
        if not len(modes):  # a constant, which has one component so that it needs no other case
            scores, modes = np.zeros((len(table), 1)), np.zeros((1, len(grid)))
        return cls(grid, mean, scores, modes, remainder, interpolation, checked, actual)

    def truncation(self, kept: int) -> float:
        """The squared error, summed over the grid, of keeping this many components."""
        return float(self.scores[:, kept:].var(axis=0).sum() + self.remainder.sum())

    def left_out(self, components: Sequence[LeftOut]) -> LeftOut:
        """From each component's [runs] to the output's [runs, checked]."""
        _, predicted, sd = np.array(components).transpose(1, 2, 0)
        kept, modes = len(components), self.modes[:, self.checked]
        variance = sd**2 @ modes[:kept] ** 2 + self.scores[:, kept:].var(axis=0) @ modes[kept:] ** 2
        mean = self.mean[self.checked] + predicted @ modes[:kept]
        return LeftOut(self.actual, mean, np.sqrt(variance + self.remainder[self.checked]))


class CurveSection:
    """Rebuilds an output at rows from the predictions of its components at their tests."""

    def __init__(
        self, curves: Curves, kept: int, components: Sections, placed: Placed, test: Indices
    ) -> None:
        self._components, self._test = components, test
        index = np.interp(placed.position, curves.grid, np.arange(len(curves.grid)))
        below, above, share = np.floor(index).astype(int), np.ceil(index).astype(int), index % 1

        def at_rows(table: Floats, *leading: slice | Indices) -> Floats:
            values: Floats = (1 - share) * table[*leading, below] + share * table[*leading, above]
            return values

        modes = at_rows(curves.modes, slice(None))
        self._mean, self._modes = at_rows(curves.mean), modes[:kept]
        self._dropped = curves.scores[:, kept:].std(axis=0)[:, None] * modes[kept:]
        self._white = at_rows(curves.remainder) + at_rows(
            curves.interpolation, placed.nearest[test]
        )
        self._fixed_variance = self._white + (self._dropped**2).sum(axis=0)
        self._rows = np.split(np.argsort(test, kind="stable"), np.cumsum(np.bincount(test))[:-1])

    @cached_property
    def _fixed_covariance(self) -> Floats:
        same = self._test[:, None] == self._test
        covariance: Floats = same * (self._dropped.T @ self._dropped) + np.diag(self._white)
        return covariance

    def __call__(self, theta: Array, spread: Spread) -> Prediction:
        size = len(self._test) * (len(self._test) if spread == "covariance" else 4)
        step = 2 * WORKSPACE // size
        whole: Prediction = in_chunks(partial(self._predict, spread=spread), theta, step)
        return whole

    def _predict(self, theta: Array, spread: Spread) -> Prediction:
        xp, parts = namespace(theta), self._components(theta, spread)
        means = xp.stack([part.mean for part in parts], axis=1).T
        mean = self._mean + self._to_rows(means, self._modes).T
        if spread == "none":
            return Prediction(mean)
        if spread == "variance":
            variances = xp.stack([part.variance for part in parts], axis=1).T
            return Prediction(
                mean, self._fixed_variance + self._to_rows(variances, self._modes**2).T
            )
        # [batch, test, component, row]: each row's covariance with the components of each test.
        halves = xp.take(xp.stack([part.covariance for part in parts], axis=2), self._test, axis=3)
        covariance = self._to_rows(halves * self._modes, self._modes)
        covariance += self._fixed_covariance
        return with_covariance(mean, covariance)

    def _to_rows(self, of_tests: Array, modes: Floats) -> Array:
        """From [..., tests, components, n] to [..., rows, n]."""
        xp = namespace(of_tests)
        if xp is not np or len(self._test) < 3 * len(self._rows):
            return xp.einsum("...rkn,kr->...rn", of_tests[..., self._test, :, :], modes)
        result = np.empty((*of_tests.shape[:-3], len(self._test), of_tests.shape[-1]))
        for test, rows in enumerate(self._rows):
            result[..., rows, :] = modes[:, rows].T @ of_tests[..., test, :, :]
        return result


def _common_grid(positions: Sequence[Floats]) -> Floats:
    """The runs' own points if they are few or shared; else points as dense as theirs."""
    pooled = np.concatenate([[0.0, 1.0], *positions])
    # Rounded, so that points which differ by round-off count as one.
    pooled = np.sort(np.round(pooled[(pooled >= 0) & (pooled <= 1)], 12))
    grid, most = np.unique(pooled), max(2 * max(map(len, positions)), FINE_GRID)
    if len(grid) > most:
        grid = pooled[np.linspace(0, len(pooled) - 1, most).astype(int)]
    return (
        np.union1d(grid, np.linspace(0, 1, FINE_GRID))
        if len(grid) <= FINE_GRID
        else np.unique(grid)
    )


def _resample(position: Floats, values: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """Curves [runs, points] on the grid, and how much the way of interpolating matters there."""
    straight = np.array([np.interp(grid, position, curve) for curve in values])
    if len(position) < 3 or (len(position) == len(grid) and abs(position - grid).max() < 1e-12):
        return straight, np.zeros_like(straight)
    from scipy.interpolate import PchipInterpolator

    # Straight lines would put kinks at each test's own points, which takes many components.
    with np.errstate(over="ignore"):  # in its mean of the slopes, where a curve is all but flat
        smooth = PchipInterpolator(position, values, axis=1)(grid.clip(position[0], position[-1]))
    return smooth, smooth - straight
