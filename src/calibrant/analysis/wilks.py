"""Wilks' tolerance limits: order statistics that bound a share of any distribution."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy.special import betainc

from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Floats

Side = Literal["upper", "lower", "both"]

MOST_DRAWS = 1_000_000


@dataclass(frozen=True)
class Wilks:
    """With this `confidence`, the `order`-th most extreme run bounds `coverage` of all runs."""

    coverage: float = 0.95
    confidence: float = 0.95
    order: int = 1
    side: Side = "upper"

    def __post_init__(self) -> None:
        for name, share in (("coverage", self.coverage), ("confidence", self.confidence)):
            if not 0 < share < 1:
                raise InputError(f"The {name} is {share}.", "Give a share, such as 0.95.")
        if not 1 <= self.order <= MOST_DRAWS:
            raise InputError(f"The order is {self.order}.", "Give 1 for the most extreme run.")
        if self.side not in get_args(Side):
            raise InputError(f"{self.side!r} is not a side.", suggest(self.side, get_args(Side)))
        if self.confidence_with(MOST_DRAWS) < self.confidence:
            problem = f"These limits need more than {MOST_DRAWS:,} runs."
            raise InputError(problem, "Lower the coverage or the order.")

    def confidence_with(self, count: int) -> float:
        outside = self.order * (2 if self.side == "both" else 1)
        if count < outside:
            return 0.0
        return float(betainc(outside, count - outside + 1, 1 - self.coverage))

    @cached_property
    def size(self) -> int:
        """The fewest runs that give the confidence."""
        return bisect_left(range(MOST_DRAWS + 1), self.confidence, key=self.confidence_with)

    def limits(self, values: Floats) -> dict[str, Floats]:
        """By side, from [runs, ...]. A failed run, NaN, may have been the most extreme of all."""
        failed = ~np.isfinite(values)
        both = {
            "lower": np.sort(np.where(failed, -np.inf, values), axis=0)[self.order - 1],
            "upper": np.sort(np.where(failed, np.inf, values), axis=0)[-self.order],
        }
        return both if self.side == "both" else {self.side: both[self.side]}
