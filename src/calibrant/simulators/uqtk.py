"""A polynomial chaos surrogate from UQTk's `model_inf` files, as a function of arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from calibrant.data.conditions import Test
from calibrant.errors import InputError, suggest
from calibrant.formats.headerless import read_matrix
from calibrant.formats.uqtk import Expansion, Layout, read_surrogate
from calibrant.numerics.arrays import Floats
from calibrant.numerics.polynomials import basis
from calibrant.runs import Failure, Outcome, Run
from calibrant.settings import Number, Section, refuse
from calibrant.simulators.fingerprint import digest
from calibrant.simulators.function import FunctionSimulator

_ROUNDING = 1e-9
_MOST_PRODUCTS = 2_000_000  # held at a time


class Uqtk(Section):
    """The study's `uqtk` table."""

    layout: Layout
    # What UQTk's -1 and 1 stand for, in the order of the multi-index's columns.
    ranges: dict[str, tuple[Number, Number]]
    folder: Path = Path()
    xdata: Path = Path("xdata.dat")  # in `folder`: the inputs of each expansion
    xpred: Path | None = None  # the same for the `_pred` files

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, (low, high) in self.ranges.items():
            if low >= high:
                raise refuse("The range is empty. Give the lower end first.", f"ranges.{name}")
        for key in ("xdata", "xpred"):
            if key in self.model_fields_set and self.layout == "pcx":
                raise refuse('With layout = "pcx", inputs belong in `ranges`. Remove it.', key)
        return self


class _Part(NamedTuple):
    expansion: Expansion
    points: Floats  # [expansion's outputs, inputs]; no columns where it spans the inputs itself


@dataclass(frozen=True)
class Surrogate:
    """Reads its files when first called. NaN wherever it would have to extrapolate."""

    settings: Uqtk
    folder: Path
    parameters: tuple[str, ...]

    @cached_property
    def parts(self) -> list[_Part]:
        settings = self.settings
        parts = [self._read(settings.xdata, prediction=False)]
        return parts + ([self._read(settings.xpred, prediction=True)] if settings.xpred else [])

    def __call__(self, /, **arguments: Any) -> Floats:
        ranges = self.settings.ranges
        names = [*ranges, *self.listed(arguments)]
        columns = np.broadcast_arrays(*(np.asarray(arguments[name], float) for name in names))
        rows = np.stack(columns, axis=-1).reshape(-1, len(names))
        low, high = np.array(list(ranges.values())).T
        germ = (2 * rows[:, : len(ranges)] - low - high) / (high - low)
        inside = (abs(germ) <= 1 + _ROUNDING).all(axis=1)
        points, point = np.unique(rows[:, len(ranges) :], axis=0, return_inverse=True)
        values = np.full(len(rows), np.nan)
        for (family, indices, coefficients), known in reversed(self.parts):
            same = np.isclose(points[:, None], known, _ROUNDING, 0).all(axis=-1)
            found = np.flatnonzero(inside & same.any(axis=1)[point])
            own = same.argmax(axis=1)[point]
            for some in np.array_split(found, 1 + len(found) * len(indices) // _MOST_PRODUCTS):
                terms = basis(family, germ[some], indices)
                values[some] = np.einsum("rt,tr->r", terms, coefficients[:, own[some]])
        return values.reshape(columns[0].shape)

    def listed(self, names: Collection[str]) -> list[str]:
        """Those of the names that are columns of `xdata`."""
        return [name for name in names if name not in (*self.settings.ranges, *self.parameters)]

    def _read(self, xdata: Path, prediction: bool) -> _Part:
        settings = self.settings
        folder = self.folder / settings.folder
        expansion = read_surrogate(folder, settings.layout, prediction=prediction)
        if (dimensions := expansion.indices.shape[1]) != len(settings.ranges):
            problem = (
                f"The multi-index has {dimensions} columns, for {len(settings.ranges)} ranges."
            )
            raise InputError(problem, "Give a range for each column, in order.", folder)
        if settings.layout == "pcx":
            return _Part(expansion, np.empty((1, 0)))
        points, count = read_matrix(folder / xdata), expansion.coefficients.shape[1]
        if len(points) != count:
            problem = f"It has {len(points)} rows, for {count} expansions."
            raise InputError(problem, "Give it a row for each, in order.", folder / xdata)
        return _Part(expansion, points)


@dataclass(frozen=True)
class UqtkSimulator(FunctionSimulator):
    source: Surrogate

    @cached_property
    def _fingerprint(self) -> str:
        numbers = [
            array.tolist()
            for expansion, points in self.source.parts
            for array in (expansion.indices, expansion.coefficients, points)
        ]
        return digest(numbers, list(self.source.settings.ranges.items()), self.outputs)

    def check(self, names: Collection[str]) -> None:
        ranges, listed = self.source.settings.ranges, self.source.listed(names)
        for name in ranges:
            if name not in names:
                raise InputError(f"ranges names the unknown {name!r}.", suggest(name, names))
        if unused := [name for name in self.source.parameters if name not in ranges]:
            raise InputError(f"ranges leaves out {unused[0]!r}.", "Add it, or remove it.")
        for _, points in self.source.parts:
            if points.shape[1] != len(listed):
                raise InputError(
                    f"The surrogate lists {points.shape[1]} inputs outside `ranges`, "
                    f"but the study has {len(listed)}: {', '.join(listed)}.",
                    'Name an input for each column of xdata or, for "pcx", give each a range.',
                )

    def run(self, run: Run) -> Outcome:
        values: Mapping[str, Any] = {**run.test.inputs, **run.test.profile, **run.parameters}
        for name, (low, high) in self.source.settings.ranges.items():
            if np.any(abs(2 * values[name] - low - high) > (1 + _ROUNDING) * (high - low)):
                return Failure(f"{name} lies outside the surrogate's range, {low:g} to {high:g}.")
        return super().run(run)

    def outcome(self, returned: Any, test: Test) -> Outcome:
        if np.isnan(returned).any():
            return Failure("The surrogate has no expansion at these inputs: see xdata and xpred.")
        return super().outcome(returned, test)
