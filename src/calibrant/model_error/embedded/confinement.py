"""Coordinates that cover only the coefficients whose nodes all lie within the bounds.

The prior is zero elsewhere. Met as a wall, that would hide the posterior from the search and cut
trajectories short. So each parameter's coefficients are drawn in along their ray from zero, and
the prior is kept as it was by the Jacobian.
"""

import numpy as np

from calibrant.model_error.embedded.propagation import Propagator
from calibrant.numerics.arrays import Array, Floats, namespace

FREE = 0.5  # of the way to a bound: up to here nothing moves
WALL = 1 - 1e-6


def _far_from_bounds(push: Propagator, values: Floats) -> bool:
    """True only if nothing would move, by a bound that costs far less than the nodes do."""
    expansion = push.expansion
    furthest = np.einsum("bsjk,sk->bj", np.abs(expansion.coefficients(values)), push.extremes)
    low, high = expansion.parameters.bounds[:, expansion.positions]
    centre = values[:, expansion.positions]
    return bool((furthest < 0.99 * FREE * np.minimum(high - centre, centre - low)).all())


def confine(push: Propagator, values: Array) -> tuple[Array, Array]:
    """From values that fill their priors' ranges to allowed ones, and the log Jacobian."""
    xp, expansion = namespace(values), push.expansion
    if not expansion.bounded or (xp is np and _far_from_bounds(push, values)):
        return values, xp.zeros(len(values))
    reach = expansion.reach(values, push.offsets(values)).max(axis=(1, 2))
    if xp is np and reach.max() <= FREE:
        return values, np.zeros(len(values))
    first, owned = len(expansion.parameters), expansion.proportional
    own = slice(first, first + owned.shape[1])
    filled = (xp.abs(values[:, None, own]) * (owned / expansion.ranges[1])).max(axis=2)
    reach = xp.clip(reach, FREE, 1e100)
    # What lies between FREE and the end of the ray is squeezed in between FREE and the wall.
    end = xp.maximum(reach / xp.maximum(filled, 1e-100), WALL)
    squeeze = 1 + (reach - FREE) * (1 / (WALL - FREE) - 1 / (end - FREE))
    shrink = (FREE + (reach - FREE) / squeeze) / reach
    moved = values[:, own] * xp.exp(xp.log(shrink) @ owned)
    log_jacobian = xp.log(shrink) @ (owned.sum(axis=1) - 1) - 2 * xp.log(squeeze).sum(axis=1)
    return xp.concatenate([values[:, :first], moved, values[:, own.stop :]], axis=1), log_jacobian
