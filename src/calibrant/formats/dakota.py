"""Dakota's calibration data as tables. Dakota gives variances; these tables hold sds."""

import re
from collections.abc import Sequence
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calibrant.errors import InputError
from calibrant.formats.headerless import read_matrix, read_vector
from calibrant.formats.table import Table, check_distinct, read_table
from calibrant.numerics.arrays import Floats, Indices


class Covariance(NamedTuple):
    """Of the noise in one output, between some rows of a table."""

    output: str
    rows: Indices
    matrix: Floats


class FieldData(NamedTuple):
    table: Table
    covariances: tuple[Covariance, ...]


class _Field(NamedTuple):
    """One response in one experiment."""

    values: Floats
    coordinates: Floats | None
    variance: Floats | None  # a value per point, or a matrix


def read_scalar_data(
    path: Path | str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    variances: bool = False,
    exp_id: bool = True,
) -> Table:
    """A `calibration_data_file`: columns `test`, the inputs, the outputs and each `<output>_sd`.

    `variances` is `experiment_variance_type 'scalar'`. A `freeform` file has no `exp_id`.
    """
    spreads = [f"{name}_sd" for name in outputs] if variances else []
    check_distinct(["test", *inputs, *outputs, *spreads], str(path))
    table = read_table(path, columns=["test"] * exp_id + [*inputs, *outputs, *spreads])
    columns: dict[str, Any] = {"test": table.texts("test") if exp_id else range(1, len(table) + 1)}
    columns |= {name: table.column(name) for name in inputs}
    columns |= {name: table.numbers(name) for name in outputs}
    for name in spreads:
        variance = table.numbers(name)
        if (variance <= 0).any():
            row = int(np.argmax(variance <= 0))
            problem = f"The variance is {variance[row]:g}."
            raise table.error(row, name, problem, "Enter a positive one.")
        columns[name] = np.sqrt(variance)
    return table.derived(columns)


def read_field_data(
    folder: Path | str, inputs: Sequence[str], outputs: Sequence[str], along: str
) -> FieldData:
    """The files of `calibration_data`, as a row per experiment and coordinate.

    Outputs share rows where they share coordinates. Without coordinates, points count from 1.
    """
    folder, spreads = Path(folder), [f"{name}_sd" for name in outputs]
    headings = ["test", *inputs, along, *outputs, *spreads]
    check_distinct(headings, str(folder))
    columns: dict[str, list[Any]] = {name: [] for name in headings}
    covariances = []
    for test in range(1, _count_experiments(folder, outputs) + 1):
        settings = _configuration(folder / f"experiment.{test}.config", inputs)
        fields = {name: _read_field(folder, name, test) for name in outputs}
        for points, names in _by_coordinates(fields, folder, test).items():
            rows = np.arange(len(points)) + len(columns["test"])
            block: dict[str, Any] = {"test": test, along: points, **settings}
            for name in names:
                block[name], _, variance = fields[name]
                if variance is not None and variance.ndim == 2:
                    covariances.append(Covariance(name, rows, variance))
                    variance = np.diag(variance)
                block[f"{name}_sd"] = nan if variance is None else np.sqrt(variance)
            for name, column in columns.items():
                column.extend(np.broadcast_to(block.get(name, nan), len(rows)).tolist())
    for name in spreads:
        if np.isnan(columns[name]).all():
            del columns[name]
    return FieldData(Table.from_columns(columns, str(folder)), tuple(covariances))


def _count_experiments(folder: Path, outputs: Sequence[str]) -> int:
    """The highest number in use, so that a gap is met as a missing file."""
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, outputs))})\.([0-9]+)\.dat")
    matches = (pattern.fullmatch(path.name) for path in folder.glob("*.dat"))
    return max([1, *(int(match[1]) for match in matches if match)])


def _configuration(path: Path, inputs: Sequence[str]) -> dict[str, str]:
    if not inputs:
        if path.exists():
            raise InputError(
                "The experiments have configuration variables.", "Name them as inputs.", path
            )
        return {}
    table = read_table(path, columns=inputs)
    if len(table) > 1:
        raise table.error(1, None, "There are more values than inputs.", "Name an input for each.")
    return {name: table.texts(name)[0] for name in inputs}


def _read_field(folder: Path, name: str, test: int) -> _Field:
    values = read_vector(folder / f"{name}.{test}.dat")
    sigma = folder / f"{name}.{test}.sigma"
    variance = _read_variance(sigma, len(values)) if sigma.exists() else None
    # With none of their own, the data lie at the simulation's coordinates.
    for path in (folder / f"{name}.{test}.coords", folder / f"{name}.coords"):
        if path.exists():
            coordinates = read_matrix(path)
            if coordinates.shape != (len(values), 1):
                rows, columns = coordinates.shape
                problem = f"There are {rows} x {columns} coordinates for {len(values)} values."
                raise InputError(problem, "Give one coordinate per value, in a column.", path)
            return _Field(values, coordinates[:, 0], variance)
    return _Field(values, None, variance)


def _read_variance(path: Path, points: int) -> Floats:
    """The file's shape tells `scalar`, `diagonal` and `matrix` apart."""
    matrix = read_matrix(path)
    if min(matrix.shape) == 1 and matrix.size in (1, points):
        if (matrix <= 0).any():
            raise InputError(f"A variance is {matrix.min():g}.", "Enter a positive one.", path)
        return np.broadcast_to(matrix.ravel(), points)
    if matrix.shape != (points, points):
        problem = f"There are {matrix.shape[0]} x {matrix.shape[1]} variances for {points} values."
        raise InputError(problem, "Give one, one per value, or a square covariance.", path)
    if (np.diag(matrix) > 0).all():
        sd = np.sqrt(np.diag(matrix))
        correlation = matrix / np.outer(sd, sd)
        if np.allclose(correlation, correlation.T) and np.linalg.eigvalsh(correlation)[0] > 0:
            return matrix
    problem = "The covariance is not symmetric and positive definite."
    raise InputError(problem, "Check its entries.", path)


def _by_coordinates(
    fields: dict[str, _Field], folder: Path, test: int
) -> dict[tuple[float, ...], list[str]]:
    unplaced = [name for name, field in fields.items() if field.coordinates is None]
    if 0 < len(unplaced) < len(fields):
        raise InputError(
            f"{unplaced[0]!r} has no coordinates, though other responses do.",
            f"Add {unplaced[0]}.{test}.coords, or read it as a data set of its own.",
            folder,
        )
    groups: dict[tuple[float, ...], list[str]] = {}
    for name, (values, coordinates, _) in fields.items():
        points = np.arange(1.0, len(values) + 1) if coordinates is None else coordinates
        groups.setdefault(tuple(points.tolist()), []).append(name)
    return groups
