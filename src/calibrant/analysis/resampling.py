"""A few draws out of many: at random, or as a Latin hypercube that keeps their dependence."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from calibrant.analysis.fitted import thinning
from calibrant.numerics.arrays import Floats, Indices

SWEEPS, RIVALS = 10, 200  # how often each row may be exchanged, and for the best of how many
MOST_WORK = 30_000_000  # numbers touched in exchanges; a large sample needs few


def random_rows(draws: Floats, count: int, rng: Generator) -> Indices:
    """Independent rows first, and none twice until all are used. More rows extend fewer."""
    step = thinning(draws)

    def shuffled() -> Iterator[Indices]:
        order = rng.permutation(len(draws))
        yield order[np.argsort(order % step, kind="stable")]
        for _ in range((count - 1) // len(draws)):
            yield rng.permutation(len(draws))

    return np.concatenate(list(shuffled()))[:count]


def latin_draws(draws: Floats, count: int, rng: Generator) -> Floats:
    """One value in each of `count` equally likely strata of every column.

    They are real draws, chosen to be nearly so and moved the rest of the way. So modes and thin
    or curved ridges survive, which pairing the columns by a correlation would lose.
    """
    total, order = len(draws), np.argsort(draws, axis=0, kind="stable")
    places = np.argsort(order, axis=0)
    rows = _balanced(places * count // total, random_rows(draws, count, rng), rng)
    strata = np.argsort(np.argsort(places[rows], axis=0, kind="stable"), axis=0)
    first = np.minimum(-(-strata * total // count), total - 1)
    last = np.maximum(-(-(strata + 1) * total // count) - 1, first)
    rising = np.take_along_axis(draws, order, axis=0)
    return np.take_along_axis(rising, np.clip(places[rows], first, last), axis=0)


def _balanced(strata: Indices, rows: Indices, rng: Generator) -> Indices:
    """Exchanges rows for others until about k of them lie in the first k strata of each column."""
    rows, count, columns = rows.copy(), len(rows), np.arange(strata.shape[1])
    levels = np.arange(count)[:, None]
    counts = np.column_stack([np.bincount(each, minlength=count) for each in strata[rows].T])
    excess = np.cumsum(counts - 1, axis=0)
    for step in range(min(SWEEPS * count, MOST_WORK // excess.size)):
        excess -= levels >= strata[rows[step % count]]
        # What a row in each stratum would add to the sum of squared excesses.
        costs = np.cumsum(2 * excess[::-1] + 1, axis=0)[::-1]
        rivals = np.append(rows[step % count], rng.integers(len(strata), size=RIVALS))
        rows[step % count] = best = rivals[costs[strata[rivals], columns].sum(axis=1).argmin()]
        excess += levels >= strata[best]
    return rows
