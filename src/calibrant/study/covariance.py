"""Correlated noise: from the matrices that a study names to links among the measured cells."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from calibrant.data.conditions import Conditions
from calibrant.data.dataset import NoiseLink
from calibrant.errors import InputError
from calibrant.formats.cells import fold
from calibrant.formats.matrix import read_square
from calibrant.numerics.arrays import Floats, Indices

ASYMMETRY = 1e-4  # of a correlation: what printing a few digits may cause


class Stated(NamedTuple):
    """A covariance of some outputs in some rows of the table: output by output, then row by row."""

    outputs: Sequence[str]
    rows: Indices  # [repeats, rows]: it holds for each of these sets alone
    matrix: Floats


class Matrix(NamedTuple):
    """A covariance as given, for the outputs that name it."""

    outputs: Sequence[str]
    values: Floats
    file: Path | None
    key: str
    labels: Sequence[Sequence[str]]  # each set that stands above or beside it

    def error(self, problem: str, remedy: str, entry: str | None = None) -> InputError:
        place = entry if self.file else ", ".join(filter(None, [self.key, entry]))
        return InputError(problem, remedy, self.file, place)

    def placed(self, conditions: Conditions) -> Stated:
        """Its size tells whether it holds for each row, for each test, or for the whole table."""
        count, sizes = len(self.outputs), np.bincount(conditions.test)
        rows = np.arange(len(conditions))
        scopes = {"each row": rows[:, None], "all the rows": rows[None]}
        if np.ptp(sizes) == 0 and 1 < sizes[0] < len(rows):
            scopes["each test"] = np.argsort(conditions.test, kind="stable").reshape(len(sizes), -1)
        for each in scopes.values():
            if count * each.shape[1] == len(self.values):
                self._check_order([str(conditions.labels[t]) for t in conditions.test[each[0]]])
                return Stated(self.outputs, each, self.values)
        choices = ", ".join(f"{count * x.shape[1]:,} for {scope}" for scope, x in scopes.items())
        uneven = " The tests differ in length, so none holds for each test." * bool(np.ptp(sizes))
        raise self.error(
            f"The covariance of {', '.join(self.outputs)} has {len(self.values):,} rows.",
            f"Give it {choices}, counting empty cells too.{uneven}",
        )

    def _check_order(self, tests: list[str]) -> None:
        """`tests` are those of the rows that it covers."""
        for found in map(list, self.labels):
            if found != tests and sorted(found) == sorted(tests):
                raise self.error(
                    "Its labels name the tests in another order than the measurements have.",
                    "Put both in the same order or, if the labels are not tests, remove them.",
                )


def read_matrices(given: Mapping[str, Any], folder: Path, prefix: str) -> Iterator[Matrix]:
    """`given` has a path or an array by output. Outputs that name the same one share it."""
    sharing: dict[object, list[str]] = {}
    for output, each in given.items():
        identity = (folder / each).resolve() if isinstance(each, str | PathLike) else id(each)
        sharing.setdefault(identity, []).append(output)
    for outputs in sharing.values():
        each, key = given[outputs[0]], f"{prefix}.{outputs[0]}.noise.covariance"
        if isinstance(each, str | PathLike):
            values, labels = read_square(folder / each)
            matrix = Matrix(outputs, values, folder / each, key, labels)
        else:
            labels = [list(map(str, getattr(each, "columns", ())))]
            matrix = Matrix(outputs, _as_square(each, key), None, key, labels)
        _check(matrix)
        values = (matrix.values + matrix.values.T) / 2
        if order := _order(labels, outputs):
            values = values[np.ix_(order, order)]
        yield matrix._replace(values=values)


def _order(labels: list[list[str]], outputs: list[str]) -> list[int]:
    """Where each output stands, if a set of labels names just these."""
    for spell in (str, fold):
        wanted = list(map(spell, outputs))
        for found in (list(map(spell, each)) for each in labels):
            if sorted(found) == sorted(set(wanted)) == sorted(wanted):
                return list(map(found.index, wanted))
    return []


def stated_sds(stated: Sequence[Stated], output: str, rows: int) -> Floats:
    """One output's noise in each row of the table."""
    sds = np.full(rows, np.nan)
    for each in (each for each in stated if output in each.outputs):
        own = each.matrix.diagonal().reshape(len(each.outputs), -1)[each.outputs.index(output)]
        sds[each.rows] = np.sqrt(own)
    return sds


def noise_links(
    stated: Sequence[Stated], names: Mapping[str, str], measured: Mapping[str, Indices]
) -> Iterator[NoiseLink]:
    """`names` and `measured` give each output's series, and the rows in which it has a value."""
    for outputs, repeats, matrix in stated:
        sd = np.sqrt(matrix.diagonal())
        correlation = matrix / np.outer(sd, sd)
        series = np.repeat([names[each] for each in outputs], repeats.shape[1])
        present = np.hstack([np.isin(repeats, measured[each]) for each in outputs])
        for rows, kept in zip(repeats, present, strict=True):
            link = NoiseLink(series, np.tile(rows, len(outputs)), correlation).take(kept)
            if np.count_nonzero(link.correlation) > len(link.rows):
                yield link


def _as_square(given: Any, key: str) -> Floats:
    try:
        values = np.array(given, dtype=float)
    except TypeError, ValueError, OverflowError:
        values = np.zeros(0)
    if values.ndim != 2 or not 0 < len(values) == len(values.T) or not np.isfinite(values).all():
        remedy = 'Name a file, as in covariance = "noise.csv", or give a square array of numbers.'
        raise InputError("This is not a covariance matrix.", remedy, place=key)
    return values


def _check(matrix: Matrix) -> None:
    values = matrix.values
    if (bad := np.flatnonzero(values.diagonal() <= 0)).size:
        problem, entry = f"The variance is {values[bad[0], bad[0]]:g}.", bad[0] + 1
        raise matrix.error(problem, "Enter a positive one.", f"row {entry}, column {entry}")
    sd = np.sqrt(values.diagonal())
    correlation = values / np.outer(sd, sd)
    if (uneven := np.argwhere(abs(correlation - correlation.T) > ASYMMETRY)).size:
        row, column = uneven[0]
        raise matrix.error(
            f"The covariance is not symmetric: this is {values[row, column]:g}, and row "
            f"{column + 1}, column {row + 1} is {values[column, row]:g}.",
            "Make them agree.",
            f"row {row + 1}, column {column + 1}",
        )
    # Less a little, so that a matrix that is singular but for round-off fails too.
    margin = (correlation + correlation.T) / 2 - 1e-9 * np.eye(len(sd))
    if failed := lapack.dpotrf(margin, lower=1)[1]:
        raise matrix.error(
            "The covariance is not positive definite from this row on.",
            "Check that the diagonal holds variances, not sds, and that it is printed in full "
            "precision. If all of the noise is common, add an independent part to the diagonal.",
            f"row {failed}",
        )
