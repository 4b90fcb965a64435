"""UQTk's and PyTUQ's data and polynomial chaos files."""

from collections.abc import Sequence
from itertools import pairwise
from math import factorial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from calibrant.errors import InputError, suggest
from calibrant.formats.headerless import read_matrix, read_number_rows, read_vector
from calibrant.formats.table import Table, check_distinct
from calibrant.formats.text import read_text
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.polynomials import Family

MAX_DEGREE = 100
_DEGREES = range(MAX_DEGREE + 1)

type Layout = Literal["pc", "pcs", "pcx"]

# Each type's basis, and the root mean square of its polynomial of each degree.
_TYPES: dict[str, tuple[Family, list[float]]] = {
    "LU": ("legendre", [(2 * n + 1) ** -0.5 for n in _DEGREES]),
    "HG": ("hermite", [factorial(n) ** 0.5 for n in _DEGREES]),
    "LU_N": ("legendre", [1.0 for _ in _DEGREES]),
    "nLU": ("legendre", [1.0 for _ in _DEGREES]),
}


class Expansion(NamedTuple):
    """In polynomials that are orthonormal for a germ uniform on [-1, 1], or standard normal."""

    basis: Family
    indices: Indices  # [terms, dimensions]
    coefficients: Floats  # [terms, outputs]


def read_data(
    xdata: Path | str,
    ydata: Path | str,
    inputs: Sequence[str],
    output: str,
    sd: Path | str | None = None,
) -> Table:
    """Columns `test`, the inputs, the output and, given a file of sds, `<output>_sd`.

    Each line is a test, and each replicate on it a row.
    """
    xdata, ydata, sd = Path(xdata), Path(ydata), None if sd is None else Path(sd)
    check_distinct(["test", *inputs, output, f"{output}_sd"], str(ydata))
    x, y = read_matrix(xdata), read_number_rows(ydata)
    _refuse_gap(ydata, list(y))
    if x.shape[1] != len(inputs):
        problem = f"The file has {x.shape[1]} columns for {len(inputs)} inputs."
        raise InputError(problem, "Name an input for each column.", xdata)
    _check_rows(ydata, len(y), xdata, len(x))
    tests = np.repeat(np.arange(len(x)), [len(values) for values in y.values()])
    columns: dict[str, Any] = {"test": tests + 1, **dict(zip(inputs, x[tests].T, strict=True))}
    columns[output] = np.concatenate(list(y.values()))
    if sd is not None:
        spreads = read_vector(sd)
        _check_rows(sd, len(spreads), xdata, len(x))
        if (spreads <= 0).any():
            place = f"value {np.argmax(spreads <= 0) + 1}"
            raise InputError("The sd is not positive.", "Enter a positive one.", sd, place)
        columns[f"{output}_sd"] = spreads[tests]
    return Table.from_columns(columns, str(ydata))


def _refuse_gap(path: Path, numbers: Sequence[int]) -> None:
    lines = read_text(path).split("\n")
    for before, after in pairwise(numbers):
        if not all(map(str.strip, lines[before : after - 1])):
            raise InputError(
                "These values follow an empty line, where UQTk stops reading.",
                "Remove the empty line to use them, or remove them.",
                path,
                f"line {after}",
            )


def _check_rows(path: Path, rows: int, other: Path, other_rows: int) -> None:
    if rows != other_rows:
        problem = f"The file has {rows} rows, but {other.name} has {other_rows}."
        raise InputError(problem, "Give them the same rows in the same order.", path)


def read_expansion(
    index_file: Path | str, coefficient_file: Path | str, pc_type: str = "LU"
) -> Expansion:
    """A multi-index file, and coefficients with a row per term and a column per output."""
    index_file, coefficient_file = Path(index_file), Path(coefficient_file)
    if pc_type == "nHG":
        raise InputError(
            "PyTUQ's nHG polynomials are not normalised as it states, so their scale is unclear.",
            "Fit the expansion again with HG.",
            coefficient_file,
        )
    if pc_type not in _TYPES:
        problem = f"The polynomial type {pc_type!r} is not supported."
        raise InputError(problem, suggest(pc_type, _TYPES), coefficient_file)
    basis, norms = _TYPES[pc_type]
    indices, coefficients = _read_indices(index_file), read_matrix(coefficient_file)
    _check_rows(coefficient_file, len(coefficients), index_file, len(indices))
    return Expansion(basis, indices, coefficients * np.take(norms, indices).prod(axis=1)[:, None])


def _read_indices(path: Path) -> Indices:
    degrees = read_matrix(path)
    if not (valid := np.isin(degrees, _DEGREES).all(axis=1)).all():
        problem = f"A degree is not a whole number from 0 to {MAX_DEGREE}."
        remedy = "Check that this is the multi-index file."
        raise InputError(problem, remedy, path, f"row {valid.argmin() + 1}")
    if len(np.unique(degrees, axis=0)) < len(degrees):
        raise InputError("A multi-index appears twice.", "Add up its coefficients.", path)
    return degrees.astype(np.intp)


def read_surrogate(folder: Path | str, layout: str, *, prediction: bool = False) -> Expansion:
    """The files behind `model_inf -f LAYOUT`; with `prediction`, those of its prediction points.

    `pc` and `pcs` have an output per row of xdata. `pcx` has one, in the parameters and then x.
    """
    folder, suffix = Path(folder), "_pred.dat" if prediction else ".dat"
    match layout:
        case "pc":
            # The prediction points share the data's multi-indices.
            return read_expansion(folder / "mindexp.dat", folder / f"pccf_all{suffix}")
        case "pcx":
            return _read_single(folder / "mindexpx.dat", folder / "pccfpx.dat")
        case "pcs":
            names = (path.name.split(".", 1)[1] for path in folder.glob(f"pccfp.*{suffix}"))
            count = sum(name.removesuffix(suffix).isdecimal() for name in names)
            parts = [
                _read_single(folder / f"mindexp.{i}{suffix}", folder / f"pccfp.{i}{suffix}")
                for i in range(max(count, 1))
            ]
            return _side_by_side(parts, folder)
    problem = f"There is no layout {layout!r}."
    raise InputError(problem, suggest(layout, ["pc", "pcs", "pcx"]), folder)


def _read_single(index_file: Path, coefficient_file: Path) -> Expansion:
    expansion = read_expansion(index_file, coefficient_file)
    if expansion.coefficients.shape[1] != 1:
        raise InputError("The file has several columns.", "Keep one.", coefficient_file)
    return expansion


def _side_by_side(parts: Sequence[Expansion], folder: Path) -> Expansion:
    """One expansion over all their terms, with zeros where a part lacks one."""
    if len({part.indices.shape[1] for part in parts}) > 1:
        problem = "The multi-index files differ in their number of columns."
        raise InputError(problem, "Give each a column per parameter.", folder)
    indices, rows = np.unique(np.vstack([p.indices for p in parts]), axis=0, return_inverse=True)
    outputs = np.repeat(np.arange(len(parts)), [len(part.indices) for part in parts])
    coefficients = np.zeros((len(indices), len(parts)))
    coefficients[rows, outputs] = np.concatenate([part.coefficients[:, 0] for part in parts])
    return Expansion(parts[0].basis, indices, coefficients)
