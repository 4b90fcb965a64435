"""Finds the stretches of a thin ridge that no walker has reached, by least squares.

A proposal fitted to the walkers ends where they do, and past its end a thin ridge is too small
a mark to hit by chance. Points scattered widely and then dropped onto the ridge need no luck.
"""

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import Misfit, combine
from calibrant.numerics.optimise import climb
from calibrant.samplers.fitting import enclosing
from calibrant.samplers.mixture import Mixture
from calibrant.target import Target

SCOUTS = 48
STEPS = 7
SCATTER = 3.0  # in sds of the visited points; the posterior itself draws a scout half-way back


def scout(target: Target, visited: Floats, rng: Generator) -> Floats:
    """Rough, overdispersed draws of the shared coordinates, beside one point's other ones.

    This is randomised maximum likelihood (Oliver, He and Reynolds), with a pull to a far point.
    """
    size, base = target.shared, visited[rng.integers(len(visited))]
    given = target.shared_given(base)
    envelope = enclosing(visited[:, :size], np.full(len(visited), 1 / len(visited)))

    def misfit(z: Floats) -> Misfit:
        return combine([Misfit(envelope.whiten(z)[0], 0.0), given.posterior_misfit(z)])

    here = misfit(base[None, :size])
    aims = rng.standard_normal((SCOUTS, here.residuals.shape[1]))
    aims[:, :size] *= SCATTER
    starts = envelope.means + aims[:, :size] / 2 @ envelope.roots[0].T
    ends = _as_high_as(base[None, :size], given, climb(misfit, starts, STEPS, aims).points)
    return np.hstack([ends, np.tile(base[size:], (len(ends), 1))])


def around(target: Target, peaks: Mixture, rng: Generator) -> Floats:
    """Rough draws of a target with no terms, each within the mode that it starts in."""
    starts = peaks.draw(2 * SCOUTS, rng)
    aims = rng.standard_normal((len(starts), target.posterior_misfit(starts[:1])[0].shape[1]))
    ends = climb(target.posterior_misfit, starts, STEPS, aims).points
    return _as_high_as(peaks.means, target, ends)


def _as_high_as(known: Floats, target: Target, points: Floats) -> Floats:
    """Those points that lie no further below the lowest known one than a draw might."""
    floor = target.posterior_misfit(known).log_density.min() - 6 - 1.5 * target.size
    kept: Floats = points[target.posterior_misfit(points).log_density > floor]
    return kept
