"""Whether the walkers were still on their way to the posterior."""

import numpy as np
from scipy.special import stdtrit

from calibrant.numerics.arrays import Floats

EARLY = 0.25  # of the sweeps
FALSE_ALARMS = 0.01
FEWEST_SWEEPS = 8


def drifts(paths: Floats) -> bool:
    """Whether the early part of [sweeps, walkers, values] differs from the rest, by a paired t.

    R-hat cannot see a drift that all walkers share, since each chain joins several end to end.
    """
    if len(paths) < FEWEST_SWEEPS:
        return False
    # Along a ridge they spread out, and their mean may never move.
    paths = np.dstack([paths, np.abs(paths - paths.mean(axis=(0, 1)))])
    sweeps, walkers, count = paths.shape
    early, late = np.split(paths, [int(EARLY * sweeps)])
    gaps = early.mean(axis=0) - late.mean(axis=0)
    limit = stdtrit(walkers - 1, 1 - FALSE_ALARMS / 2 / count) / np.sqrt(walkers)
    return bool(np.any(np.abs(gaps.mean(axis=0)) > limit * gaps.std(axis=0, ddof=1)))
