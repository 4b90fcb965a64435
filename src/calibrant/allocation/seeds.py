"""Wu's algorithm 2: the tests in unfilled regions, from which the calibration set grows."""

import numpy as np

from calibrant.allocation.ties import TOLERANCE
from calibrant.allocation.uniformity import BLOCK, GreedySets, Measure
from calibrant.numerics.arrays import Floats, Indices

# In full, the algorithm takes time of the cube of the number of tests, and memory of its square.
_MOST_CANDIDATES = 2000
_MOST_SCORES = 2 * 10**8


def choose_seeds(measure: Measure, candidates: Floats, count: int) -> Indices:
    """Up to `count` candidates: those that greedy sets hold most often, no two too close.

    A candidate is too close to a seed if it lies in the nearer half of that seed's share of all
    the candidates, or repeats it. Unlike a fixed radius, this suits any dimension and density.
    """
    kept = _thin(len(candidates), _MOST_CANDIDATES)
    points = np.asfortranarray(candidates[kept])
    votes = count_appearances(measure, points, min(max(count, 2), len(points)))
    neighbours = len(points) // (2 * count)
    seeds: list[int] = []
    while len(seeds) < count and votes.any():
        seeds.append(int(votes.argmax()))
        distances = np.linalg.norm(points - points[seeds[-1]], axis=1)
        radius = np.partition(distances, neighbours)[neighbours]
        votes[distances < max(radius - TOLERANCE, TOLERANCE)] = 0
    return kept[seeds]


def count_appearances(measure: Measure, points: Floats, size: int) -> Indices:
    """How many of the greedy sets of `size`, one started from each point, hold each point."""
    kernel = measure.kernel(points, points)
    starts = _thin(len(points), _MOST_SCORES // (size * len(points)))
    votes = np.zeros(len(points), dtype=np.intp)
    for newest in np.array_split(starts, 1 + len(starts) * len(points) // BLOCK):
        sets = GreedySets(measure, points, len(newest))
        sets.withdraw(newest)
        np.add.at(votes, newest, 1)
        for _ in range(size - 1):
            sets.count_in(kernel[newest])
            newest = sets.take_best()
            np.add.at(votes, newest, 1)
    return votes


def _thin(count: int, most: int) -> Indices:
    """Evenly spread places, rising. Golden-ratio steps cannot fall in step with a sorted grid."""
    return np.sort(np.argsort(np.arange(count) * (5**0.5 - 1) / 2 % 1)[:most])
