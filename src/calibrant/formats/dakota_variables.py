"""Writes the `variables` block of a Dakota input file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats

# Dakota numbers its variables in this order, whatever the file's, and so reads the correlations.
ORDER = (
    "normal",
    "lognormal",
    "uniform",
    "beta",
    "gamma",
    "weibull",
    "histogram_bin",
    "histogram_point",
)
PER_LINE = 4


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str  # one of ORDER
    # The same keywords for all of a kind. A histogram's hold a list, and the others one number.
    keywords: Mapping[str, float | Floats]


def variables_block(variables: Sequence[Variable], correlation: Floats) -> str:
    """`correlation` is in the order of `variables`."""
    lines = ["variables"]
    for kind in ORDER:
        if own := [each for each in variables if each.kind == kind]:
            lines += _group(kind, own)
    if len(variables) > 1:
        order = np.argsort([ORDER.index(each.kind) for each in variables], kind="stable")
        symmetric = (correlation + correlation.T) / 2
        lines.append("  uncertain_correlation_matrix =")
        lines += [f"    {_numbers(row)}" for row in symmetric[np.ix_(order, order)].tolist()]
    return "\n".join(lines) + "\n"


def _group(kind: str, variables: Sequence[Variable]) -> Iterator[str]:
    real = " real" if kind == "histogram_point" else ""
    yield f"  {kind}_uncertain{real} = {len(variables)}"
    if kind.startswith("histogram"):
        sizes = (str(np.size(each.keywords["abscissas"])) for each in variables)
        yield f"    pairs_per_variable = {' '.join(sizes)}"
    for keyword in variables[0].keywords:
        values = np.hstack([each.keywords[keyword] for each in variables]).tolist()
        rows = map(_numbers, batched(values, PER_LINE, strict=False))
        yield f"    {keyword} = " + "\n      ".join(rows)
    yield f"    descriptors = {' '.join(_quoted(each.name) for each in variables)}"


def _numbers(values: Sequence[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def _quoted(name: str) -> str:
    """Dakota has no escapes, and takes no descriptor with a space or that reads as a number."""
    numeric = re.fullmatch(r"(?i)[+-]?((\d+\.?\d*|\.\d+)([ed][+-]?\d+)?|nan|inf(inity)?)", name)
    if numeric or not name.isprintable() or not re.fullmatch(r"""[^\s'"\\]+""", name):
        raise InputError(
            f"Dakota cannot name a variable {name!r}.",
            "Rename the parameter, without spaces, quotes or backslashes, or export JSON or CSV.",
        )
    return f"'{name}'"
