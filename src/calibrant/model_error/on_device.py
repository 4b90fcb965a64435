"""`leave_groups_out` for large covariances, which are formed and inverted on JAX's device."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from calibrant.model_error.block import Block
from calibrant.numerics.arrays import Array, Floats, Indices
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI, Conditional
from calibrant.samplers.device import Compiled

type Moments = Callable[[Array], Sequence[tuple[Array, Array]]]


def conditional(
    moments: Moments, blocks: Sequence[Block], values: Floats, group: Indices, rows: int
) -> Conditional:
    """`moments` gives each block's mean and covariance, and `group` has each cell's."""

    def by_cell(part: Array) -> tuple[Array, ...]:
        parts = [
            _given_other_groups(block.values - mean, covariance, group[block.cells])
            for block, (mean, covariance) in zip(blocks, moments(part), strict=True)
        ]
        return tuple(map(jnp.hstack, zip(*parts, strict=True)))

    errors, variance, shares = Compiled(by_cell, rows)(values)
    log_density = np.zeros((len(values), group.max() + 1))
    np.add.at(log_density.T, group, shares.T)
    return Conditional(errors, variance, log_density)


def _given_other_groups(residuals: Array, covariance: Array, group: Indices) -> tuple[Array, ...]:
    """Each cell's error, variance, and share of its group's log density."""
    whitener = _inverse_roots(covariance)
    pull = jnp.vecmat(jnp.matvec(whitener, residuals), whitener)
    if np.bincount(group).max() == 1:
        variance = 1 / jnp.sum(whitener**2, axis=-2)
        sd = jnp.sqrt(variance)
        errors, white = pull * variance, pull * sd
    else:
        # All the groups in one matrix, since a loop over them would take long to compile.
        labels = jnp.asarray(group)
        root = _inverse_roots(jnp.where(labels[:, None] == labels, whitener.mT @ whitener, 0))
        white, sd = jnp.matvec(root, pull), jnp.diagonal(root, axis1=-2, axis2=-1)
        errors, variance = jnp.vecmat(white, root), jnp.sum(root**2, axis=-2)
    return errors, variance, -(white**2) / 2 - jnp.log(sd) - LOG_ROOT_TWO_PI


def _inverse_roots(matrices: Array) -> Array:
    identity = jnp.broadcast_to(jnp.eye(matrices.shape[-1]), matrices.shape)
    return solve_triangular(jnp.linalg.cholesky(matrices), identity, lower=True)
