"""Whether the walkers agree on how wide the posterior is, and on where its intervals end."""

import numpy as np

from calibrant.numerics.arrays import Floats

TAIL = 0.025


def spread_ess(paths: Floats) -> float:
    """The least effective sample size of a variance, from [sweeps, walkers, coordinates].

    Ranks hide how far out a walker stuck, and joining the walkers into chains dilutes it.
    """
    return _least_ess((paths - paths.mean(axis=(0, 1))) ** 2)


def tail_ess(paths: Floats) -> float:
    """The same for the ends of the central 95% intervals."""
    low, high = np.quantile(paths, [TAIL, 1 - TAIL], axis=(0, 1))
    return _least_ess(1.0 * np.concatenate([paths <= low, paths >= high], axis=-1))


def _least_ess(values: Floats) -> float:
    """Of a mean, from how the walkers disagree on it."""
    between = values.mean(axis=0).var(axis=0, ddof=1) / values.shape[1]
    return float(np.nan_to_num(values.var(axis=(0, 1)) / between).min())
