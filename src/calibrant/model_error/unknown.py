"""What a treatment infers beside the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

from calibrant.numerics.arrays import Array, namespace
from calibrant.parameters import Continuous, Exponential


@dataclass(frozen=True)
class Unknown:
    """Something inferred beside the parameters."""

    name: str
    prior: Continuous | Exponential


def from_normal(unknowns: Sequence[Unknown], z: Array) -> Array:
    columns = [each.prior.from_normal(z[:, j]) for j, each in enumerate(unknowns)]
    return namespace(z).stack(columns, axis=1) if columns else z
