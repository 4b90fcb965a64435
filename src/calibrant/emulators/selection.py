"""Which terms a polynomial chaos keeps: orthogonal matching pursuit, judged by leave-one-out."""

from functools import lru_cache
from itertools import count
from math import comb, inf, lgamma
from typing import NamedTuple

import numpy as np

from calibrant.emulators.surrogate import distinct_rows
from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.polynomials import Family, basis, total_order

HIGHEST_ORDER = 16
MOST_CANDIDATES, MOST_ENTRIES = 12_000, 30_000_000  # of the design matrix
MOST_TERMS = 500
# A term that the runs can hardly tell from those already kept would swing wildly between them.
LEAST_NOVELTY = 0.02
DEGREE_DISCOUNT = 0.85  # of two terms that fit alike, the lower degree wins
EXACT = 1e-24  # a mean squared error that is round-off


class Selection(NamedTuple):
    indices: Indices  # [terms, axes], the constant first
    error: float
    order: int


def select(family: Family, x: Floats, y: Floats, inputs: int, order: int | None) -> Selection:
    """The best terms of this total order or, given None, of the best order."""
    axes, tests = x.shape[1], len(distinct_rows(x[:, :inputs])[0])
    distinct = [len(np.unique(column)) for column in x.T]

    def affordable(order: int) -> bool:
        return comb(axes + order, order) <= min(MOST_CANDIDATES, MOST_ENTRIES // len(y))

    def best_of(order: int) -> Selection:
        levels = tuple(min(each, order + 1) for each in distinct)
        indices = _candidates(levels, inputs, tests, order)
        discount = DEGREE_DISCOUNT ** indices.sum(axis=1)
        kept, error = _pursue(np.ascontiguousarray(basis(family, x, indices).T), y, discount)
        return Selection(indices[kept], error, order)

    if order is not None:
        if order < 1 or not affordable(order):
            highest = next(each for each in count(1) if not affordable(each + 1))
            raise InputError(
                f"A polynomial of order {order} in {axes} variables cannot be fitted.",
                f"Choose an order from 1 to {highest}, or leave it out to have it chosen.",
            )
        return best_of(order)
    best = best_of(1)
    for order in range(2, HIGHEST_ORDER + 1):
        # A symmetric simulator gains nothing from every other order; few variables are cheap.
        patience = 4 if axes <= 4 else 2
        if best.error < EXACT or order > best.order + patience or not affordable(order):
            break
        if (found := best_of(order)).error < 0.95 * best.error:
            best = found
    return best


@lru_cache(HIGHEST_ORDER)  # each component and each fold asks for the same
def _candidates(levels: tuple[int, ...], inputs: int, tests: int, order: int) -> Indices:
    """No term of a higher degree in the inputs than it takes to tell the tests apart."""
    indices = total_order(len(levels), order)
    indices = indices[(indices < levels).all(axis=1)]
    degrees = np.unique(indices[:, :inputs], axis=0).sum(axis=1) if inputs else np.zeros(1)
    highest = np.sort(degrees)[min(tests, len(degrees)) - 1]
    return indices[indices[:, :inputs].sum(axis=1) <= highest]


def _pursue(terms: Floats, y: Floats, discount: Floats) -> tuple[list[int], float]:
    """The positions of the best of `terms` [candidates, points], and their error.

    The error is leave-one-out, raised for the variance of the coefficients (Chapelle's correction)
    and for the number of subsets that could have fitted by luck.
    """
    candidates, points = terms.shape
    most = min(candidates, MOST_TERMS, max(2 * points // 3, 2))
    ortho, inverse = np.empty((most, points)), np.zeros((most, most))
    preference = discount / np.maximum(np.linalg.norm(terms, axis=1), 1e-300)
    residual, leverage, inflation = y.copy(), np.zeros(points), 1.0
    kept: list[int] = []
    best_size, best_error = 1, inf
    score = np.eye(1, candidates)[0]
    while (size := len(kept)) < min(most, 1.2 * best_size + 20) and best_error > EXACT:
        if score[choice := int(score.argmax())] <= 0:
            break
        preference[choice] = score[choice] = 0
        overlap = ortho[:size] @ terms[choice]
        novel = terms[choice] - overlap @ ortho[:size]
        if (norm := np.linalg.norm(novel)) < LEAST_NOVELTY * np.sqrt(points):
            continue
        kept.append(choice)
        ortho[size] = novel / norm
        inverse[: size + 1, size] = np.append(-inverse[:size, :size] @ overlap, 1) / norm
        inflation += inverse[:, size] @ inverse[:, size]
        residual -= (ortho[size] @ residual) * ortho[size]
        leverage += ortho[size] ** 2
        left_out = np.mean((residual / np.maximum(1 - leverage, 1e-9)) ** 2)
        subsets = lgamma(candidates) - lgamma(size + 1) - lgamma(candidates - size)
        error = (
            left_out * inflation * points / max(points - size - 1, 1e-9) * np.exp(subsets / points)
        )
        if error < best_error:
            best_size, best_error = size + 1, float(error)
        score = np.abs(terms @ residual) * preference
    return kept[:best_size], best_error
