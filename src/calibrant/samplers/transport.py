"""A change of coordinates that straightens ridges and evens out funnels, found by regression.

A mixture ends where its points end. A fitted curve goes on, and one curve serves however many
other directions there are.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Floats, Indices, Mask

KNOTS = np.array([-2.0, -1.2, -0.5, 0.0, 0.5, 1.2, 2.0])  # of smooth hinges, in sds
MOST_TERMS = 14  # chosen by one regression
WIDEST_WITH_PRODUCTS = 12
LEAST_GAIN = 0.02  # nats a point
LOG_SCALE_LIMIT = 7.0
TRUSTED_BEYOND = 0.4  # sds past the outermost point, where the width has doubled


class Shear(NamedTuple):
    """After a reflection, one coordinate is shifted and scaled by functions of the others."""

    mirror: Floats  # [columns, columns]
    axis: int
    functions: Indices  # the rows of `_basis` that it uses
    factors: Indices  # [3, terms]: each term is a product of these among the `functions`
    coefficients: Floats  # [terms, 2]: of the shift and of the log scale
    log_unit: float
    known: Floats  # [2, columns]: the range that the functions were fitted over

    def forward(self, points: Floats) -> tuple[Floats, Floats]:
        points = points @ self.mirror
        shift, log_scale = self._at(points)
        points[:, self.axis] = (points[:, self.axis] - shift) * np.exp(-log_scale)
        return points, log_scale

    def backward(self, points: Floats) -> tuple[Floats, Floats]:
        points = points.copy()
        shift, log_scale = self._at(points)
        points[:, self.axis] = points[:, self.axis] * np.exp(log_scale) + shift
        return points @ self.mirror, log_scale

    def _at(self, points: Floats) -> tuple[Floats, Floats]:
        first, second, third = _basis(points, self.functions)[self.factors]
        shift, log_scale = self.coefficients.T @ (first * second * third)
        # Past its points a curve is a guess. Widening there lets walkers find where it errs.
        beyond = np.maximum(np.maximum(self.known[0] - points, points - self.known[1]), 0)
        doubt = np.log1p(np.vecdot(beyond, beyond) / TRUSTED_BEYOND**2)
        return shift, _bounded(log_scale) + doubt + self.log_unit


@dataclass(frozen=True)
class Transport:
    """Both directions also return the log of the volume that a straight unit volume fills."""

    centre: Floats
    spread: Floats
    shears: tuple[Shear, ...]
    log_unit: float  # of the spreads of the columns that it moves

    @property
    def terms(self) -> int:
        return sum(len(shear.coefficients) for shear in self.shears)

    def straighten(self, points: Floats) -> tuple[Floats, Floats]:
        points = (points - self.centre) / self.spread
        log_volume = np.full(len(points), self.log_unit)
        for shear in self.shears:
            points, log_scale = shear.forward(points)
            log_volume += log_scale
        return points, log_volume

    def bend(self, points: Floats) -> tuple[Floats, Floats]:
        log_volume = np.full(len(points), self.log_unit)
        for shear in reversed(self.shears):
            points, log_scale = shear.backward(points)
            log_volume += log_scale
        return points * self.spread + self.centre, log_volume


def fit_transport(points: Floats, weights: Floats, worth: float, size: int) -> Transport:
    """Moves the first `size` columns, given the rest. The weights add up to one."""
    centre = weights @ points
    spread = np.sqrt(weights @ (points - centre) ** 2) + 1e-12
    points = (points - centre) / spread
    still = np.eye(points.shape[1])
    waiting = [(axis, still) for axis in range(size)] + _diagonals(points, weights, size)
    fits = [_fit_shear(points, weights, worth, size, *each) for each in waiting]
    shears: list[Shear] = []
    # Simplest first: a funnel's scale explains each width by one term, and the reverse takes many.
    for _, first in sorted(filter(None, fits), key=lambda fit: -fit[0]):
        if again := _fit_shear(points, weights, worth, size, first.axis, first.mirror):
            shears.append(again[1])
            points = again[1].forward(points)[0]
    return Transport(centre, spread, tuple(shears), np.log(spread[:size]).sum())


def _diagonals(points: Floats, weights: Floats, size: int) -> list[tuple[int, Floats]]:
    """Reflections that turn an axis across a trade-off, as between the factors of a product.

    Such a ridge runs off parallel to each axis, and so is a function along the diagonal only.
    """
    own = points[:, :size]
    precision = np.linalg.inv((own.T * weights) @ own + 1e-12 * np.eye(size))
    partial = precision / np.sqrt(np.abs(np.outer(precision.diagonal(), precision.diagonal())))
    mirrors = {}
    for axis, row in enumerate(np.where(np.abs(partial) > 0.3, np.sign(partial), 0)):
        if 1 < np.count_nonzero(row) <= 4:
            normal = np.pad(row / np.linalg.norm(row), (0, points.shape[1] - size))
            normal[axis] -= 1
            mirror = np.eye(len(normal)) - 2 * np.outer(normal, normal) / (normal @ normal)
            mirrors[tuple(np.flatnonzero(row))] = axis, mirror
    return list(mirrors.values())


def _fit_shear(
    points: Floats, weights: Floats, worth: float, size: int, axis: int, mirror: Floats
) -> tuple[float, Shear] | None:
    """With its gain in nats for each term; None if a linear relation does as well."""
    points = points @ mirror
    factors, simple = _dictionary(points.shape[1], size, axis)
    basis, response = _basis(points, np.arange(factors.max() + 1)), points[:, axis]
    terms = basis[factors[0]]
    terms[simple:] *= basis[factors[1, simple:]] * basis[factors[2, simple:]]
    log_scale, linear = np.zeros(len(points)), _select(terms[:size], response, weights, worth, size)
    # Walkers reach a funnel's mouth still narrow, and a width that fell there would wall them in.
    knots, columns = np.divmod(factors[0, :simple] - 1, points.shape[1])
    upward = (knots > 0) & (columns >= size)
    for _ in range(6):
        shift = _select(terms, response, weights * np.exp(-2 * log_scale), worth, size)
        errors = (response - shift @ terms) * np.exp(-log_scale)
        # A step of Fisher scoring, on a robust measure of each error's size.
        sizes = np.log(errors**2 + 0.05 * (weights @ np.abs(errors)) ** 2 + 1e-300) / 1.6
        scale = _select(terms[:simple], log_scale + sizes, weights, worth, 1, upward)
        scale[0] -= weights @ (scale @ terms[:simple])
        log_scale, before = _bounded(scale @ terms[:simple]), log_scale
        if weights @ (log_scale - before) ** 2 < 0.01:
            break
    errors = (response - shift @ terms) * np.exp(-log_scale)
    log_unit = log(weights @ errors**2 + 1e-24) / 2
    linear_errors = response - linear @ terms[:size]
    gain = log(weights @ linear_errors**2 + 1e-24) / 2 - log_unit
    count = np.count_nonzero(shift[size:]) + np.count_nonzero(scale[1:])
    if not count or not gain > LEAST_GAIN + count / worth:
        return None
    # A variance can fall while narrow modes are smeared, which the entropy shows.
    if _entropy(errors, weights) > _entropy(response, weights) + LEAST_GAIN:
        return None
    coefficients = np.column_stack([shift, np.pad(scale, (0, len(shift) - simple))])
    used = coefficients.any(axis=1)
    used[0] = True
    curves = factors[:, size:][:, shift[size:] != 0]
    bending = np.isin(np.arange(points.shape[1]), (curves[curves > 0] - 1) % points.shape[1])
    known = np.where(bending, np.sort(points, axis=0)[[2, -3]], [[-np.inf], [np.inf]])
    functions, among = np.unique(factors[:, used], return_inverse=True)
    shear = Shear(mirror, axis, functions, among, coefficients[used], log_unit, known)
    return gain / sqrt(count), shear


def _select(
    terms: Floats,
    response: Floats,
    weights: Floats,
    worth: float,
    forced: int,
    upward: Mask | bool = False,
) -> Floats:
    """Least squares on the first `forced` terms, then on others while they beat luck.

    An `upward` term is taken only where it adds.
    """
    root = np.sqrt(weights)
    terms, left = terms * root, response * root
    whole = np.vecdot(terms, terms)
    unexplained, pull, remaining = whole.copy(), terms @ left, left @ left
    luck = (2 * log(len(terms)) + 4) / worth
    chosen: list[int] = []
    axes = np.empty((forced + MOST_TERMS, len(root)))
    for turn in range(len(axes)):
        gains = pull**2 / np.where(unexplained > 1e-13 * whole, unexplained, np.inf)
        gains[upward & (pull < 0)] = 0
        best = turn if turn < forced else int(gains.argmax())
        if not gains[best] > (turn >= forced) * luck * remaining:
            if turn < forced:
                continue
            break
        new, known = terms[best], axes[: len(chosen)]
        for _ in range(2):  # once leaves too much round-off on a thin ridge
            new = new - (known @ new) @ known
        new = axes[len(chosen)] = new / sqrt(new @ new)
        overlap, share = terms @ new, new @ left
        left = left - share * new
        unexplained, pull, remaining = unexplained - overlap**2, pull - share * overlap, left @ left
        chosen.append(best)
    coefficients, known = np.zeros(len(terms)), axes[: len(chosen)]
    coefficients[chosen] = np.linalg.solve(known @ terms[chosen].T, known @ (response * root))
    return coefficients


def _entropy(values: Floats, weights: Floats) -> float:
    """Up to a constant, from the gaps between quantiles."""
    order = np.argsort(values)
    quantiles = np.interp(np.linspace(0.02, 0.98, 16), np.cumsum(weights[order]), values[order])
    return float(np.log(np.diff(quantiles) + 1e-300).mean())


def _bounded(log_scale: Floats) -> Floats:
    return np.minimum(np.maximum(log_scale, -LOG_SCALE_LIMIT), LOG_SCALE_LIMIT)


def _basis(points: Floats, functions: Indices) -> Floats:
    """These rising rows, the first included, of: one, each column, each column at every hinge."""
    knots, columns = np.divmod(functions - 1, points.shape[1])
    values: Floats = points.T[columns]
    first_hinge = knots.searchsorted(1)
    values[0] = 1
    hinges = values[first_hinge:] - KNOTS[knots[first_hinge:] - 1, None]
    values[first_hinge:] = np.sqrt(hinges * hinges + 0.3)
    return values


@cache
def _dictionary(columns: int, size: int, axis: int) -> tuple[Indices, int]:
    """The terms free of `axis`, the linear ones first; and how many have a single factor."""
    others = [1 + column for column in range(columns) if column != axis]
    own = others[: size - 1]
    single = [0, *(each + columns * knot for knot in range(len(KNOTS) + 1) for each in others)]
    pairs = combinations_with_replacement(own, 2)
    terms = [(each, 0, 0) for each in single]
    terms += [(a, b, 0) for a, b in pairs if a == b or size <= WIDEST_WITH_PRODUCTS]
    terms += [(a, a, b) for a in own for b in own if a == b or size <= WIDEST_WITH_PRODUCTS // 2]
    return np.array(terms).T, len(single)
