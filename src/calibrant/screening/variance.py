"""Sobol indices, from pairs of points that trade one parameter at a time."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from calibrant.numerics.arrays import Floats
from calibrant.screening.calling import Function, box_of, call, require_two
from calibrant.screening.estimates import Estimate, pooled, ratio

# Points of one Sobol sequence are not independent, so intervals come from this many sequences.
SEQUENCES = 32


class SobolIndices(NamedTuple):
    """Shares of the variance, as arrays of [parameters, ...]."""

    first: Estimate  # due to the parameter alone
    total: Estimate  # with all its interactions

    @classmethod
    def of(cls, terms: Floats) -> SobolIndices:
        """From independent samples of `variance_terms`."""
        total, first, variance = terms.swapaxes(0, 1)
        shares = ratio(first, variance), ratio(total, variance)
        return cls(*(Estimate._make(np.clip(np.array(share), 0, 1)) for share in shares))


def sobol(
    function: Function, bounds: ArrayLike, samples: int = 1024, rng: Generator | int = 0
) -> SobolIndices:
    """For independent uniform parameters, from at most `samples * (parameters + 2)` calls."""
    low, width = box_of(bounds)
    require_two(samples, "samples")
    design = trades(samples, len(low), np.random.default_rng(rng))
    terms = variance_terms(call(function, low + width * design))
    return SobolIndices.of(pooled(terms, sequence_length(samples)))


def sequence_length(samples: int) -> int:
    return 1 << (max(int(samples) // SEQUENCES, 1).bit_length() - 1)


def trades(samples: int, parameters: int, rng: Generator) -> Floats:
    """[blocks, parameters + 2, parameters]: A, B, then A with each parameter in turn from B."""
    length = sequence_length(samples)
    if length == 1:
        pairs = rng.random((samples, 2 * parameters))
    else:
        from scipy.stats.qmc import Sobol

        sequences = (Sobol(2 * parameters, rng=rng) for _ in range(samples // length))
        pairs = np.vstack([sequence.random(length) for sequence in sequences])
    a, b = pairs[:, None, :parameters], pairs[:, None, parameters:]
    return np.concatenate([a, b, np.where(np.eye(parameters, dtype=bool), b, a)], axis=1)


def variance_terms(values: Floats) -> Floats:
    """[blocks, 3, parameters, ...], whose means are the total, first-order and whole variance.

    Only differences enter, so a large mean costs no accuracy and an inert parameter gets zero.
    All three fail together, so that each index compares like with like.
    """
    whole, part = values[:, 1:2] - values[:, :1], values[:, 2:] - values[:, :1]
    first = part * (whole - part / 2)
    terms = np.stack(np.broadcast_arrays(part**2 / 2, first, whole**2 / 2), axis=1)
    return np.where(np.isnan(first)[:, None], np.nan, terms)
