"""Lets JAX differentiate a function that was not written for it."""

import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.numerics.arrays import Array, Floats, Indices
from calibrant.parameters import Parameters

type Batch = Callable[[Array], Array]

STEP = 1e-7  # of a prior's width
TRIALS = 4


def traces_alike(traced: Batch, plain: Batch, parameters: Parameters) -> bool:
    """Whether JAX can follow the function, to the same values and to finite slopes."""
    z = np.random.default_rng(0).standard_normal((TRIALS, 1, len(parameters)))
    theta = parameters.from_normal(z / 2)
    try:
        with warnings.catch_warnings(action="ignore"):
            # Compiled ahead, so that it runs now even in the middle of another trace.
            both = jax.jit(lambda at: jax.jvp(traced, (at,), (at,))).lower(theta).compile()
        values, slopes = map(np.asarray, both(theta))
    except Exception, SystemExit:
        return False
    expected = plain(theta)
    close = np.abs(values - expected) <= 1e-9 * np.abs(expected).max(axis=2, keepdims=True)
    return bool(close.all() and np.isfinite(slopes).all())


def with_differences(plain: Batch, parameters: Parameters, outputs: int, tests: Indices) -> Batch:
    """`plain` as a callback, with slopes by finite differences. `tests` has each point's test."""
    widths = np.array([each.width for each in parameters.calibrated])

    def on_host(words: Array) -> Array:
        theta = np.ascontiguousarray(words).view(np.float64)[..., 0]
        values: Floats = np.full((len(theta), 1 + len(widths), outputs, len(tests)), np.nan)
        # A trajectory that has diverged must not reach the simulator.
        if np.isfinite(theta).all():
            steps = STEP * np.where(theta + STEP * widths > parameters.bounds[1], -widths, widths)
            moves = steps[:, None] * np.eye(1 + len(widths), len(widths), -1)[:, None]
            nudged = (theta[:, None] + moves).reshape(-1, *theta.shape[1:])
            with np.errstate(all="ignore"):
                values = plain(nudged).reshape(values.shape)
                values[:, 1:] -= values[:, :1]
                values[:, 1:] /= steps[:, tests % theta.shape[1]].mT[:, :, None]
        return np.ascontiguousarray(values)[..., None].view(np.uint32)

    def linearised(theta: Array) -> Array:
        # As pairs of words, since a callback's thread would round 64-bit numbers to 32 bits.
        shape = (len(theta), 1 + len(widths), outputs, len(tests), 2)
        words = jax.lax.bitcast_convert_type(theta, jnp.uint32)
        like = np.broadcast_to(np.uint32(0), shape)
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
