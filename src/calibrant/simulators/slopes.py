"""Lets JAX differentiate a function that was not written for it."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.numerics.arrays import Array, Floats, Indices, namespace
from calibrant.parameters import Parameters
from calibrant.simulators.batches import Batch

STEP = 1e-7  # of a prior's width
TRIALS = 4


def traces_alike(traced: Batch, plain: Batch | None, parameters: Parameters) -> bool:
    """Whether JAX can follow the function, to finite slopes and to the values of `plain`."""
    z = np.random.default_rng(0).standard_normal((TRIALS, 1, len(parameters)))
    theta = parameters.from_normal(z / 2)
    try:
        with warnings.catch_warnings(action="ignore"):
            # Compiled ahead, so that it runs now even in the middle of another trace.
            both = jax.jit(lambda at: jax.jvp(traced, (at,), (at,))).lower(theta).compile()
        values, slopes = map(np.asarray, both(theta))
    except Exception, SystemExit:
        return False
    expected = plain(theta) if plain else values
    close = np.abs(values - expected) <= 1e-9 * np.abs(expected).max(axis=2, keepdims=True)
    return bool(close.all() and np.isfinite(slopes).all())


def with_differences(
    plain: Batch, parameters: Parameters, outputs: int, tests: Indices, traceable: bool
) -> Batch:
    """`plain`, with slopes by finite differences. `tests` has each point's test."""
    widths = np.array([each.width for each in parameters.calibrated])
    shape = (1 + len(widths), outputs, len(tests))

    def differences(theta: Array) -> Array:
        """[batch, the values and then their slope in each parameter, outputs, points]"""
        xp = namespace(theta)
        steps = STEP * xp.where(theta + STEP * widths > parameters.bounds[1], -widths, widths)
        moves = steps[:, None] * np.eye(1 + len(widths), len(widths), -1)[:, None]
        values = plain((theta[:, None] + moves).reshape(-1, *theta.shape[1:])).reshape(-1, *shape)
        slopes = (values[:, 1:] - values[:, :1]) / steps[:, tests % theta.shape[1]].mT[:, :, None]
        return xp.concatenate([values[:, :1], slopes], axis=1)

    def on_host(words: Array) -> Array:
        theta = np.ascontiguousarray(words).view(np.float64)[..., 0]
        values: Floats = np.full((len(theta), *shape), np.nan)
        # A trajectory that has diverged must not reach the simulator.
        if np.isfinite(theta).all():
            with np.errstate(all="ignore"):
                values[...] = differences(theta)
        return values[..., None].view(np.uint32)

    def linearised(theta: Array) -> Array:
        if traceable:
            return differences(theta)
        # As pairs of words, since a callback's thread would round 64-bit numbers to 32 bits.
        words = jax.lax.bitcast_convert_type(theta, jnp.uint32)
        like = np.broadcast_to(np.uint32(0), (len(theta), *shape, 2))
        returned = jax.pure_callback(on_host, like, words, vmap_method="sequential")
        return jax.lax.bitcast_convert_type(returned, jnp.float64)

    @jax.custom_jvp
    def function(theta: Array) -> Array:
        return linearised(theta)[:, 0]

    @function.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        both, (change,) = linearised(*primals), tangents
        own = change if change.shape[1] == 1 else change[:, tests]
        return both[:, 0], (both[:, 1:] * own.mT[:, :, None]).sum(axis=1)

    return function
