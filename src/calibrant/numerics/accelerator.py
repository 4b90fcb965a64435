"""JAX's device, which may be a GPU. Import this before JAX first computes anything."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import jax

# JAX would take three quarters of a GPU's memory, and leave too little for a second process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Otherwise a GPU adds in any order, and picks its kernels by timing them.
REPEATABLE = {"xla_gpu_deterministic_ops": True}
COMPILING = ("jaxpr_to_mlir_module_duration", "backend_compile_duration")


def present() -> bool:
    return jax.default_backend() != "cpu"


def double_precision() -> AbstractContextManager[Any]:
    return jax.enable_x64()  # type: ignore[no-any-return]


def jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiled to give the same digits every time. No other compiled function may call it."""
    return jax.jit(function, compiler_options=REPEATABLE if present() else None)


def processor() -> Any:
    """JAX's CPU device, or None if `JAX_PLATFORMS` leaves it out."""
    try:
        return jax.devices("cpu")[0]
    except RuntimeError:
        return None


@contextmanager
def compilations() -> Iterator[list[float]]:
    """The seconds of each step that JAX takes meanwhile to compile something."""
    seconds: list[float] = []

    def note(event: str, duration_secs: float, **_: str | int) -> None:
        if event.endswith(COMPILING):
            seconds.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield seconds
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
