"""Where the runs of an adaptive design crowd together."""

from dataclasses import dataclass

import numpy as np

from calibrant.emulators.surrogate import Sample, distinct_rows
from calibrant.numerics.arrays import Floats, Mask

CROWDED = 0.4  # a run's distance to its neighbours, as a share of that among the sparse runs
MOST_FOCI = 4
MOST_COMPARED = 2000  # runs, each with every other


@dataclass(frozen=True)
class Crowd:
    members: Mask  # [distinct points]; they may lie in several places
    foci: Floats  # [places, parameters] in the unit box: the middle of each, the densest first

    @classmethod
    def of(cls, sample: Sample) -> Crowd:
        first, position = distinct_rows(theta := sample.x[:, sample.inputs :])
        theta, neighbours = theta[first], theta.shape[1] + 3
        if not 2 * neighbours < len(theta) <= MOST_COMPARED:
            return cls(np.zeros(len(position), dtype=bool), theta[:0])
        squares = np.vecdot(theta, theta)
        squared = squares[:, None] + squares - 2 * theta @ theta.T
        room = np.partition(squared, neighbours, axis=1)[:, neighbours]
        members = room < CROWDED**2 * np.quantile(room, 0.9)
        if members.sum() < neighbours:
            return cls(members[position], theta[:0])
        linked = (squared <= np.maximum(room, room[:, None])) & members
        left, foci = members.copy(), list[Floats]()
        while left.sum() >= neighbours and len(foci) < MOST_FOCI:
            densest = np.where(left, room, np.inf).argmin()
            place = _reached(linked, np.arange(len(theta)) == densest)
            if not foci or place.sum() >= neighbours:
                foci.append(theta[np.argsort(squared[densest])[: 2 * neighbours]].mean(axis=0))
            left &= ~place
        return cls(members[position], np.array(foci))


def _reached(linked: Mask, start: Mask) -> Mask:
    place, new = start.copy(), start
    while new.any():
        new = linked[new].any(axis=0) & ~place
        place |= new
    return place
