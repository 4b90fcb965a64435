"""L2 discrepancies, which measure how unevenly points fill the unit box, and greedy descent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from calibrant.allocation.ties import first_least
from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Floats, Indices, chunks

type Uniformity = Literal["wrap-around", "centred"]

# Numbers held at once: they should stay in the processor's cache.
BLOCK = 2**16


@dataclass(frozen=True)
class Measure:
    """A discrepancy: the distance from uniform under a kernel that is a product over the axes."""

    pair: Callable[[Floats, Floats], Floats]
    # The factor of one axis, averaged over its second argument, and over both.
    single: Callable[[Floats], Floats]
    constant: float

    def kernel(self, points: Floats, others: Floats) -> Floats:
        """[points, others], in units of its mean over the box."""
        product = np.full((len(points), len(others)), self.constant ** -points.shape[1])
        for block in chunks(len(points), BLOCK // len(others)):
            for first, second in zip(points[block].T, others.T, strict=True):
                product[block] *= self.pair(first[:, None], second)
        return product

    def mean_kernel(self, points: Floats) -> Floats:
        return np.asarray(np.prod(self.single(points) / self.constant, axis=1))

    def own_cost(self, points: Floats) -> Floats:
        """Half the kernel of each point with itself, less the part that all of them share."""
        diagonal: Floats = np.prod(self.pair(points, points) / self.constant, axis=1)
        return (diagonal - diagonal.min()) / 2


def _wrap_around(first: Floats, second: Floats) -> Floats:
    return np.asarray(1.25 + (np.abs(first - second) - 0.5) ** 2)


def _centred(first: Floats, second: Floats) -> Floats:
    return np.asarray(1 + (np.abs(first - 0.5) + np.abs(second - 0.5) - np.abs(first - second)) / 2)


_MEASURES = {
    "wrap-around": Measure(_wrap_around, lambda u: np.full_like(u, 4 / 3), 4 / 3),
    "centred": Measure(_centred, lambda u: 1 + (np.abs(u - 0.5) - (u - 0.5) ** 2) / 2, 13 / 12),
}


def measure_of(uniformity: Uniformity) -> Measure:
    if uniformity not in _MEASURES:
        raise InputError(f"{uniformity!r} is no uniformity.", suggest(str(uniformity), _MEASURES))
    return _MEASURES[uniformity]


def discrepancy(points: Floats, uniformity: Uniformity = "wrap-around") -> float:
    """The squared L2 discrepancy of [points, axes] in the unit box. Smaller is more even."""
    measure, points = measure_of(uniformity), np.asarray(points, dtype=float)
    if points.ndim != 2 or not points.size or not np.all((points >= 0) & (points <= 1)):
        raise InputError(
            "A discrepancy needs a table of points in the unit box.",
            "Give a row per point, with each column scaled to [0, 1].",
        )
    count, axes = points.shape
    blocks = np.array_split(points, min(count, 1 + count**2 // BLOCK))
    pairs = sum(measure.kernel(block, points).sum() for block in blocks) / count**2
    return float(measure.constant**axes * (1 - 2 * measure.mean_kernel(points).mean() + pairs))


class GreedySets:
    """Sets that grow side by side, each by the candidate that leaves its discrepancy least.

    Adding c to a set of n changes the discrepancy by a positive multiple of
    `sum_i k(i, c) + k(c, c) / 2 - (n + 1) mean_k(c)`, plus terms free of c. That score is kept for
    every candidate, so a step costs one row of the kernel.
    """

    def __init__(self, measure: Measure, candidates: Floats, sets: int = 1) -> None:
        self._mean_kernel = measure.mean_kernel(candidates)
        self._scores = np.tile(measure.own_cost(candidates) - self._mean_kernel, (sets, 1))

    def count_in(self, kernel_rows: Floats) -> None:
        """Add a point to each set, given its kernel [sets, candidates] with the candidates."""
        self._scores += kernel_rows
        self._scores -= self._mean_kernel

    def withdraw(self, candidates: Indices) -> None:
        """Bar one candidate from each set."""
        self._scores[np.arange(len(self._scores)), candidates] = np.inf

    def take_best(self) -> Indices:
        best = first_least(self._scores)
        self.withdraw(best)
        return best


def extend(measure: Measure, chosen: Floats, candidates: Floats, count: int) -> Indices:
    """The `count` candidates that greedy steps add to the chosen points, in order."""
    taken = np.empty(count, dtype=np.intp)
    if count:
        candidates = np.asfortranarray(candidates)
        growing = GreedySets(measure, candidates)
        for point in chosen:
            growing.count_in(measure.kernel(point[None], candidates))
        for step in range(count):
            best = growing.take_best()
            taken[step] = best[0]
            growing.count_in(measure.kernel(candidates[best], candidates))
    return taken
