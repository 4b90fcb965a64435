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
    ends = climb(misfit, starts, STEPS, aims).points
    floor = given.posterior_misfit(base[None, :size]).log_density - 6 - 1.5 * size
    ends = ends[given.posterior_misfit(ends).log_density > floor]
    return np.hstack([ends, np.tile(base[size:], (len(ends), 1))])
