"""Stored runs in place of planned ones."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from calibrant.data.conditions import Label
from calibrant.numerics.arrays import Floats, chunks
from calibrant.parameters import Parameters
from calibrant.runs import Run

MARGIN = 4.0  # stored runs vouch for this many of their mean spacings beyond the outermost
MOST_MATCHED = 2000  # at once, since matching takes the square of this in memory


def vectors(runs: Sequence[Run], parameters: Parameters) -> Floats:
    """[runs, parameters]"""
    rows = [[run.parameters[name] for name in parameters.names] for run in runs]
    return np.array(rows, dtype=float).reshape(len(runs), len(parameters))


def admissible(runs: Sequence[Run], parameters: Parameters) -> list[Run]:
    """Those with the same parameters, the fixed ones at their values and the rest in range."""
    low, high = parameters.box
    names = {*parameters.names, *parameters.fixed}
    alike = [
        run
        for run in runs
        if run.parameters.keys() == names and parameters.fixed.items() <= run.parameters.items()
    ]
    theta = vectors(alike, parameters)
    inside = ((low <= theta) & (theta <= high)).all(axis=1)
    return [Run(alike[i].test, parameters.named(theta[i])) for i in np.flatnonzero(inside)]


def without(runs: Sequence[Run], others: Sequence[Run]) -> list[Run]:
    known = {(run.test.label, *run.parameters.items()) for run in others}
    return [run for run in runs if (run.test.label, *run.parameters.items()) not in known]


def substitute(
    planned: Sequence[Run],
    stored: Sequence[Run],
    parameters: Parameters,
    room: int,
    rng: Generator,
) -> list[Run]:
    """`planned`, each replaced by a stored run of its test, then up to `room` more stored ones.

    A planned run stays if it lies beyond the stored ones, as after a prior has been widened. Half
    of the room is then kept free too, since the posterior may have moved there.
    """
    if not stored:
        return list(planned)
    wanted, known = (parameters.to_unit(vectors(runs, parameters)) for runs in (planned, stored))
    margin = MARGIN * np.ptp(known, axis=0) / len(np.unique(known, axis=0))
    covered = ((known.min(0) - margin <= wanted) & (wanted <= known.max(0) + margin)).all(axis=1)
    # Copies pair off first, so that an unchanged design is found whole however large it is.
    free = {(run.test.label, known[j].tobytes()): j for j, run in enumerate(stored)}
    runs, unmatched, spare = list(planned), defaultdict[Label, list[int]](list), []
    for i in np.flatnonzero(covered).tolist():
        if free.pop((planned[i].test.label, wanted[i].tobytes()), None) is None:
            unmatched[planned[i].test.label].append(i)
    offered = defaultdict[Label, list[int]](list)
    for (label, _), j in free.items():
        offered[label].append(j)
    for label, own in offered.items():
        pairs = _nearest_pairs(wanted[unmatched[label]], known[own], rng)
        for i, j in pairs:
            runs[unmatched[label][i]] = stored[own[j]]
        spare += np.delete(own, [j for _, j in pairs]).tolist()
    room = room if covered.mean() > 0.9 else room // 2
    return runs + [stored[j] for j in np.sort(rng.permutation(spare)[:room]).tolist()]


def _nearest_pairs(wanted: Floats, known: Floats, rng: Generator) -> list[tuple[int, int]]:
    from scipy.optimize import linear_sum_assignment

    pairs: list[tuple[int, int]] = []
    order = rng.permutation(len(known))
    for part in chunks(min(len(wanted), len(known)), MOST_MATCHED):
        rows = np.arange(len(wanted))[part.start : part.start + MOST_MATCHED]
        columns = order[part.start : part.start + MOST_MATCHED]
        a, b = wanted[rows], known[columns]
        i, j = linear_sum_assignment(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T)
        pairs += zip(rows[i].tolist(), columns[j].tolist(), strict=True)
    return pairs
