"""The size of an output that spans orders of magnitude, so that a process can model the rest.

The output is `base + size * process`, and the log of the size is a quadratic. Unlike a log
transform, that allows a change of sign and an offset, and leaves the errors Gaussian.
"""

from dataclasses import dataclass

import numpy as np

from calibrant.numerics.arrays import Array, Floats, namespace

WIDE = 30.0  # the greatest distance from the base, over the median one
# Less will do for values of one sign, the largest this many times the smallest.
WIDE_IF_ONE_SIGN, DECADES = 8.0, 1000.0
MOST_LOG = 200.0  # variances would overflow much beyond
RIDGES = np.geomspace(1e-4, 10, 11)  # to choose from
REWEIGHTINGS = 4
MOST_FITTED = 400  # runs


@dataclass(frozen=True)
class Envelope:
    base: float
    floor: float  # the least size: nearer the base, values are rounding or the base's own error
    form: Floats  # [1 + axes, 1 + axes]: the log size, as a quadratic form in `_terms`

    @classmethod
    def candidates(cls, x: Floats, y: Floats) -> list[Envelope]:
        """About zero, and about where the values pile up, if they span widely from there."""
        ordered, found = np.sort(y), []
        few = slice(None, None, -(-len(y) // MOST_FITTED))
        for base in (float(ordered[1 + (ordered[2:] - ordered[:-2]).argmin()]), 0.0):
            if not spans_widely(y, base):
                continue
            distances = np.abs(y - base)
            floor = float(np.unique(distances[distances > 0])[:2].max())
            if base == 0 or abs(base) > WIDE * floor:  # or the pile is at zero
                found.append(cls(base, floor, _fit(x[few], distances[few], floor)))
        return found

    def size(self, inputs: Floats, theta: Array) -> Array:
        """From [tests, inputs] and [..., 1 or tests, parameters], in the unit box."""
        xp, first, second = namespace(theta), _terms(inputs), 2 * theta - 1
        split = first.shape[1]
        own, mixed = self.form[:split, :split], 2 * self.form[:split, split:]
        log = np.vecdot(first @ own, first) + ((first @ mixed) * second).sum(axis=-1)
        log = log + ((second @ self.form[split:, split:]) * second).sum(axis=-1)
        return xp.hypot(xp.exp(xp.clip(log, -MOST_LOG, MOST_LOG)), self.floor)

    def doubt(self, inputs: Floats, theta: Floats) -> Floats:
        """For runs at the floor, which say nothing of the process: a variance to add to theirs."""
        share = (self.floor / self.size(inputs, theta)) ** 2
        doubt: Floats = (share / (1.001 - share)) ** 2
        return doubt


def spans_widely(y: Floats, base: float | None = None) -> bool:
    """Seen from `base`, or else from the median."""
    y = np.unique(y)
    distances = np.abs(y - (np.median(y) if base is None else base))
    one_sign = np.sign(y[0]) == np.sign(y[-1]) and abs(y).max() > DECADES * abs(y).min()
    return bool(
        distances.max() > (WIDE_IF_ONE_SIGN if one_sign else WIDE) * np.median(distances) > 0
    )


def _terms(unit: Floats) -> Floats:
    return np.column_stack([np.ones(len(unit)), 2 * unit - 1])


def _fit(x: Floats, distances: Floats, floor: float) -> Floats:
    """Ridge regression in its dual form. Values near a change of sign are given little weight."""
    terms, logs = _terms(x), np.log(np.maximum(distances, floor / 10))
    centre, weights = logs.mean(), np.ones(len(logs))
    gram = (terms @ terms.T) ** 2
    for _ in range(REWEIGHTINGS):
        values, vectors = np.linalg.eigh(weights[:, None] * gram * weights)
        inverses = 1 / (np.maximum(values, 0) + RIDGES[:, None])
        duals = inverses * (weights * (logs - centre) @ vectors) @ vectors.T
        left_out = duals / (inverses @ vectors.T**2)
        dual = weights * duals[np.abs(left_out).mean(axis=1).argmin()]
        weights = 1 / np.sqrt(np.maximum(np.abs(logs - centre - gram @ dual), 1))
    form: Floats = terms.T * dual @ terms
    form[0, 0] += centre
    return form
