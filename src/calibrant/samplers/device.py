"""A likelihood compiled by JAX, so that it runs on JAX's default device."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from calibrant.target import Target, Term


def has_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def compiled(target: Target) -> Target:
    """It takes and returns NumPy arrays, and compiles anew for each size of batch."""
    terms = (Term(each.size, _jit(each.prepare), _jit(each.misfit)) for each in target.terms)
    return replace(target, respond=_jit(target.respond), terms=tuple(terms))


def _jit(function: Callable[..., Any]) -> Callable[..., Any]:
    fast = jax.jit(function)

    def call(*batches: Any) -> Any:
        with jax.enable_x64():
            return jax.tree.map(np.asarray, fast(*batches))

    return call
