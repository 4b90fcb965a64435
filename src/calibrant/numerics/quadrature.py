"""Rules for the mean and covariance of a function of a Gaussian or uniform germ.

A rule of level k gives both exactly for a polynomial of total degree k.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from itertools import count, islice, product
from math import comb, isqrt

import numpy as np
from scipy.special import ndtri

from calibrant.numerics.arrays import Array, Floats
from calibrant.numerics.polynomials import Family, orthonormal, recurrence

MOST_TENSOR_DIMENSIONS = 3

# A point or a multi-index, as (axis, value) for the few axes on which it is not zero.
type Sparse = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class Rule:
    nodes: Floats  # [nodes, dimensions]
    weights: Floats
    # From values to the coefficients of orthonormal polynomials, the constant left out. A rule
    # with negative weights needs it, since their weighted squares could add up to less than zero.
    projection: Floats | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    def moments(self, values: Array) -> tuple[Array, Array]:
        """From [..., nodes, cells] to the mean, and F whose `F.mT @ F` is the covariance."""
        mean = self.weights @ values
        deviations = values - mean[..., None, :]
        if self.projection is None:
            return mean, np.sqrt(self.weights)[:, None] * deviations
        return mean, self.projection @ deviations


def gauss_rule(family: Family, dimensions: int, level: int) -> Rule:
    make = tensor_rule if dimensions <= MOST_TENSOR_DIMENSIONS else sparse_rule
    return make(family, dimensions, level)


def gauss_size(dimensions: int, level: int) -> int:
    """The number of nodes of `gauss_rule`, without making it."""
    if dimensions <= MOST_TENSOR_DIMENSIONS:
        return int((level + 1) ** dimensions)
    # An axis's rule of 2s + 1 points brings 2s new ones, and takes 2s - 1 of the level.
    axis = np.array([(spent + 1) * (spent % 2) for spent in range(level + 1)], dtype=object)
    total, ways = 0, np.ones(1, dtype=object)
    for active in range(min(level, dimensions) + 1):
        total += comb(dimensions, active) * ways.sum()
        ways = np.convolve(ways, axis)[: level + 1]
    return int(total)


@cache
def tensor_rule(family: Family, dimensions: int, level: int) -> Rule:
    nodes, weights = _gauss(family, level + 1)
    grid = np.array(list(product(range(level + 1), repeat=dimensions)))
    return Rule(nodes[grid], weights[grid].prod(axis=1))


@cache
def sparse_rule(family: Family, dimensions: int, level: int) -> Rule:
    """Smolyak's combination of tensor projections (Conrad and Marzouk, 2013)."""
    points: dict[Sparse, int] = defaultdict(count().__next__)
    terms: dict[Sparse, int] = defaultdict(count().__next__)
    size = gauss_size(dimensions, level)
    matrix = np.zeros((size, size))
    for stages in _stages(0, dimensions, level):
        axes = [axis for axis, _ in stages]
        parts = [_increment(family, int(stage)) for _, stage in stages]
        columns = [points[_sparse(axes, each)] for each in product(*(x for x, _ in parts))]
        degrees = product(*(range(len(block)) for _, block in parts))
        rows = [terms[_sparse(axes, each)] for each in degrees]
        matrix[np.ix_(rows, columns)] += reduce(np.kron, (b for _, b in parts), np.ones((1, 1)))
    nodes = np.zeros((size, dimensions))
    for node, point in zip(nodes, points, strict=True):
        node[[axis for axis, _ in point]] = [value for _, value in point]
    return Rule(nodes, matrix[0], matrix[1 : len(terms)])


@cache
def even_rule(family: Family, dimensions: int, size: int) -> Rule:
    """An even number of equally weighted points, for a function that no polynomial follows."""
    primes = (n for n in count(2) if all(n % each for each in range(2, isqrt(n) + 1)))
    steps = np.sqrt([1.25, *islice(primes, dimensions - 1)]) + 0.5
    half = np.arange(1, size // 2 + 1)[:, None] * steps % 1
    ranks = np.vstack([half, 1 - half]).argsort(axis=0).argsort(axis=0)
    nodes = from_shares(family, (ranks + 0.5) / size)
    nodes *= recurrence(family, 1) / nodes.std(axis=0)
    return Rule(nodes, np.full(size, 1 / size))


def from_shares(family: Family, shares: Floats) -> Floats:
    """The germ's quantiles."""
    germs: Floats = ndtri(shares) if family == "hermite" else 2 * shares - 1
    return germs


def _gauss(family: Family, size: int) -> tuple[Floats, Floats]:
    """Golub and Welsch's method, made exactly symmetric so that rules share their centre."""
    nodes, vectors = np.linalg.eigh(np.diag([recurrence(family, n) for n in range(1, size)], -1))
    return (nodes - nodes[::-1]) / 2, (vectors[0] ** 2 + vectors[0, ::-1] ** 2) / 2


@cache
def _increment(family: Family, stage: int) -> tuple[list[float], Floats]:
    """The projection on 2 stage + 1 points less that on two fewer: its nodes, [degrees, nodes]."""
    rules = _gauss(family, 2 * stage + 1), _gauss(family, 2 * stage - 1)
    distinct = np.unique(np.concatenate([nodes for nodes, _ in rules]))
    block = np.zeros((2 * stage + 1, len(distinct)))
    for sign, (nodes, weights) in zip((1, -1), rules, strict=True):
        projection = orthonormal(family, nodes, len(nodes) - 1).T * weights
        block[: len(nodes), np.searchsorted(distinct, nodes)] += sign * projection
    return distinct.tolist(), block


def _stages(first: int, dimensions: int, level: int) -> Iterator[Sparse]:
    yield ()
    for axis, stage in product(range(first, dimensions), range(1, (level + 1) // 2 + 1)):
        for rest in _stages(axis + 1, dimensions, level - (2 * stage - 1)):
            yield ((axis, stage), *rest)


def _sparse(axes: list[int], values: tuple[float, ...]) -> Sparse:
    return tuple((axis, value) for axis, value in zip(axes, values, strict=True) if value)
