"""What the array-level models share: their training data, and what an emulator asks of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibrant.errors import InputError
from calibrant.numerics.arrays import Array, Floats, Indices, namespace
from calibrant.predictor import Prediction, Spread

type State = Mapping[str, NDArray[Any]]
# From parameters [batch, 1 or tests, parameters] to a prediction with one row per test.
type Section = Callable[[Array, Spread], Prediction]

FEWEST_POINTS = 3
SAME_TEST = 0.03  # a distance in the unit box of the inputs
# Numbers in the largest temporary array of one step: few enough to stay in the processor's cache.
WORKSPACE = 2**17


class LeftOut(NamedTuple):
    """Each training value beside its prediction from all the others."""

    actual: Floats
    predicted: Floats
    sd: Floats

    @property
    def surprise(self) -> float:
        """Minus the mean log density of the errors, but for a constant."""
        if not self.sd.any():  # a constant
            return -np.inf
        z = (self.actual - self.predicted) / self.sd
        return float(np.mean(np.log(self.sd) + z**2 / 2))


@dataclass(frozen=True)
class Sample:
    """Training data without exact copies, with x in the unit box and y standardised.

    Points that share their inputs are neighbours.
    """

    x: Floats
    y: Floats
    inputs: int  # the leading columns of x, which `Surrogate.at` fixes; the rest are parameters
    origin: Floats
    width: Floats
    centre: float
    scale: float  # zero for a constant
    given: Floats  # y as it came
    position: Indices  # of each given point among the distinct ones

    @classmethod
    def of(
        cls, x: ArrayLike, y: ArrayLike, inputs: int = 0, box: ArrayLike | None = None
    ) -> Sample:
        """`box` [2, axes] is mapped to the unit box; by default it is the range of x."""
        y = np.asarray(y, dtype=float)
        x = _as_points(x)
        if y.ndim != 1 or x.ndim != 2 or len(x) != len(y):
            raise InputError(
                f"x has shape {x.shape} and y has shape {y.shape}.",
                "Give x as [points, axes] and y as [points].",
            )
        if not 0 <= inputs < x.shape[1]:
            raise InputError(
                f"x has {x.shape[1]} columns, of which {inputs} are said to be inputs.",
                "At least one column must be a parameter.",
            )
        table = np.column_stack([x, y])
        if (bad := np.flatnonzero(~np.isfinite(table).all(axis=1))).size:
            raise InputError(f"Training point {bad[0]} is not finite.", "Leave it out.")
        first, position = distinct_rows(table)
        if len(first) < FEWEST_POINTS:
            raise InputError(
                f"An emulator needs at least {FEWEST_POINTS} distinct runs, and has {len(first)}.",
                "Make more runs.",
            )
        order = np.argsort(distinct_rows(x[first, :inputs])[1], kind="stable")
        first, position = first[order], np.argsort(order)[position]
        box = (x.min(axis=0), x.max(axis=0)) if box is None else box
        low, high = np.broadcast_to(np.asarray(box, dtype=float), (2, x.shape[1]))
        width = np.where(high > low, high - low, 1.0)
        constant = is_constant(y)
        centre, scale = (y[0], 0.0) if constant else (y[first].mean(), y[first].std())
        standard = np.zeros(len(first)) if constant else (y[first] - centre) / scale
        unit = (x[first] - low) / width
        return cls(unit, standard, inputs, low, width, float(centre), float(scale), y, position)

    @property
    def values(self) -> Floats:
        """y as it came, for the distinct points."""
        return self.given[np.unique(self.position, return_index=True)[1]]

    def with_values(self, given: Floats) -> Sample:
        """The same points with other values, which must be alike wherever the present ones are."""
        y = np.empty(len(self.y))
        y[self.position] = given
        centre, scale = float(y.mean()), float(y.std())
        return replace(self, y=(y - centre) / scale, centre=centre, scale=scale, given=given)

    def unit_inputs(self, inputs: Floats) -> Floats:
        return (inputs - self.origin[: self.inputs]) / self.width[: self.inputs]

    def unit_parameters(self, theta: Array) -> Array:
        return (theta - self.origin[self.inputs :]) / self.width[self.inputs :]

    @cached_property
    def tests(self) -> Floats:
        """The distinct inputs."""
        inputs = self.x[:, : self.inputs]
        return inputs[distinct_rows(inputs)[0]]

    def novelty(self, unit: Floats) -> Floats:
        """Zero at inputs that were run, rising smoothly to one a short way off."""
        squared = np.vecdot(unit, unit)[:, None] + np.vecdot(self.tests, self.tests)
        nearest = (squared - 2 * unit @ self.tests.T).min(axis=1)
        novelty: Floats = -np.expm1(-np.maximum(nearest - 1e-12, 0) / SAME_TEST**2)
        return novelty

    def left_out(self, residual: Floats, variance: Floats) -> LeftOut:
        """From standardised figures for the distinct points to the points as they came."""
        predicted = self.given - self.scale * residual[self.position]
        return LeftOut(self.given, predicted, self.scale * np.sqrt(variance[self.position]))


class Surrogate(ABC):
    """A model of one number as a function of inputs and parameters."""

    sample: Sample
    left_out: LeftOut  # in closed form, with the hyperparameters or terms held fixed

    @abstractmethod
    def at(self, inputs: Floats) -> Section:
        """The model with its inputs fixed at [tests, inputs]."""

    @abstractmethod
    def state(self) -> State:
        """All that fitting found."""

    def predict(self, x: ArrayLike) -> tuple[Floats, Floats]:
        """The mean and standard deviation at each point of x [points, axes]."""
        x, axes, inputs = _as_points(x), self.sample.x.shape[1], self.sample.inputs
        if x.ndim != 2 or x.shape[1] != axes:
            raise InputError(f"x has shape {x.shape}.", f"Give it as [points, {axes}].")
        mean, variance = np.empty((2, len(x)))
        for start in range(0, len(x), step := 256):
            rows = slice(start, start + step)
            section = self.at(x[rows, :inputs])
            mean[rows], variance[rows], _ = section(x[None, rows, inputs:], "variance")
        return mean, np.sqrt(variance)


def _as_points(x: ArrayLike) -> Floats:
    points = np.asarray(x, dtype=float)
    return points[:, None] if points.ndim == 1 else points


def is_constant(values: Floats) -> bool:
    """True if the values differ along their first axis by round-off at most."""
    return bool(np.ptp(values, axis=0).max() <= 1e-14 * np.abs(values).max())


def distinct_rows(table: Floats) -> tuple[Indices, Indices]:
    """Where each distinct row first appears, in that order, and which of them each row is."""
    seen: dict[bytes, int] = {}
    # Adding zero turns -0.0 into 0.0.
    labels = (seen.setdefault(row.tobytes(), len(seen)) for row in table + 0.0)
    position = np.fromiter(labels, dtype=np.intp, count=len(table))
    return np.unique(position, return_index=True)[1], position


def in_chunks(evaluate: Callable[[Array], Array], batch: Array, step: int) -> Array:
    """Evaluate `step` members at a time, to arrays or Predictions. JAX plans its own memory."""
    step = max(step, 1)
    if len(batch) <= step or namespace(batch) is not np:
        return evaluate(batch)
    whole: list[Array] = []
    for start in range(0, len(batch), step):
        part = evaluate(batch[start : start + step])
        fields = (
            [each for each in part if each is not None] if isinstance(part, Prediction) else [part]
        )
        whole = whole or [np.empty((len(batch), *field.shape[1:])) for field in fields]
        for target, field in zip(whole, fields, strict=True):
            target[start : start + step] = field
    return Prediction(*whole) if isinstance(part, Prediction) else whole[0]


def with_covariance(mean: Array, covariance: Array) -> Prediction:
    return Prediction(mean, covariance.diagonal(axis1=-2, axis2=-1), covariance)
