"""Where the runs of an adaptive design crowd together."""

from dataclasses import dataclass

import numpy as np

from calibrant.emulators.surrogate import Sample, distinct_rows
from calibrant.numerics.arrays import Floats, Mask

CROWDED = 0.4  # a run's distance to its neighbours, as a share of that among the sparse runs
MOST_COMPARED = 2000  # runs, each with every other


@dataclass(frozen=True)
class Crowd:
    members: Mask  # [distinct points]; they may lie in several places
    focus: Floats | None  # the parameters, in the unit box, around which they are densest

    @classmethod
    def of(cls, sample: Sample) -> Crowd:
        first, position = distinct_rows(theta := sample.x[:, sample.inputs :])
        theta, neighbours = theta[first], theta.shape[1] + 3
        if not 2 * neighbours < len(theta) <= MOST_COMPARED:
            return cls(np.zeros(len(position), dtype=bool), None)
        squares = np.vecdot(theta, theta)
        squared = squares[:, None] + squares - 2 * theta @ theta.T
        room = np.partition(squared, neighbours, axis=1)[:, neighbours]
        members = room < CROWDED**2 * np.quantile(room, 0.9)
        focus = theta[np.argsort(squared[room.argmin()])[: 2 * neighbours]].mean(axis=0)
        return cls(members[position], focus if members.sum() >= neighbours else None)
