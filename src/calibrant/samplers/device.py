"""A likelihood compiled by JAX, so that it runs on JAX's default device."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from calibrant.numerics import accelerator
from calibrant.numerics.arrays import Array, chunks, joined, namespace
from calibrant.target import Batched, Target, Term

MOST_ROWS = 64  # of a batch
DEVICE_NUMBERS = 2**25  # in the matrices of one batch


def compiled(target: Target) -> Target:
    """All of it. The simulator's runs in it are not counted."""
    if not any(isinstance(term.misfit, Compiled) for term in target.terms):
        target = with_compiled_terms(target)
    rows = min(4 * target.batch_limit, MOST_ROWS)  # as many as there may be walkers
    return replace(target, respond=Compiled(target.respond, rows))


def with_compiled_terms(target: Target) -> Target:
    """The responses are made as before, and the terms' matrices never leave the device."""
    samples = target.prepare(np.zeros((1, target.size)))
    numbers = sum(each.size for each in jax.tree.leaves(samples))
    if not numbers:  # the responses are the misfits already
        return target
    rows = int(np.clip(DEVICE_NUMBERS // numbers, 1, MOST_ROWS))

    def on_device(term: Term, sample: Batched) -> Term:
        prepare = Compiled(term.prepare, rows, keep=True) if term.size else _constant(sample)
        return replace(term, prepare=prepare, misfit=Compiled(term.misfit, rows))

    terms = tuple(map(on_device, target.terms, samples, strict=True))
    return replace(target, terms=terms, batch_limit=max(target.batch_limit, rows))


def _constant(prepared: Batched) -> Callable[[Array], Batched]:
    with jax.enable_x64():
        kept = jax.tree.map(lambda each: _fetched([jax.device_put(each)]), prepared)
    return lambda z: kept if namespace(z) is np else prepared


class Compiled:
    """A function of NumPy batches, which are cut and padded to `rows` to spare compilations.

    With `keep`, it returns arrays of handles, one for each row, to results that stay on the
    device. They can be indexed and copied as the rows could, and passed to another `Compiled`.
    """

    def __init__(self, function: Callable[..., Batched], rows: int, keep: bool = False) -> None:
        self._function, self._rows, self._keep = function, rows, keep
        self._on_device = accelerator.jit(self._row_by_row)

    def __call__(self, *batches: Batched) -> Batched:
        arrays = jax.tree.leaves(batches)
        if namespace(*arrays) is not np:  # a gradient is being traced
            return self._function(*batches)
        count = max(map(len, arrays))
        with jax.enable_x64():
            parts = [
                self._on_device(*jax.tree.map(partial(self._padded, part=part), batches))
                for part in chunks(count, self._rows)
            ]
        whole = joined([jax.tree.map(_fetched, part, is_leaf=_is_rows) for part in parts])
        return jax.tree.map(lambda each: each[:count], whole)

    def _padded(self, array: Array, part: slice) -> Array:
        if array.dtype == object and len(array) == 1:
            return list(array)  # one matrix serves all the rows, and is not copied for each
        rows = array[np.minimum(np.arange(part.start, part.stop), len(array) - 1)]
        return list(rows) if array.dtype == object else rows

    def _row_by_row(self, *batches: Batched) -> Batched:
        """Mapped over batches of one, since a loop over chunks would be unrolled."""
        arrays, structure = jax.tree.flatten(batches, is_leaf=_is_rows)
        arrays = [jax.numpy.concatenate(each) if _is_rows(each) else each for each in arrays]
        axes = [0 if len(each) == self._rows else None for each in arrays]

        def one(*rows: Array) -> Batched:
            own = [x if axis is None else x[None] for x, axis in zip(rows, axes, strict=True)]
            results = self._function(*jax.tree.unflatten(structure, own))
            return jax.tree.map(lambda each: each[0], results)

        results = jax.vmap(one, tuple(axes), axis_size=self._rows)(*arrays)
        if self._keep:
            return jax.tree.map(lambda each: jax.numpy.split(each, self._rows), results)
        return results


def _is_rows(node: Any) -> bool:
    """A batch is made of tuples, so a list can only hold the rows of one array."""
    return isinstance(node, list)


def _fetched(result: Array) -> Array:
    """An array's numbers, or the handles of a list of rows."""
    return np.fromiter(result, object, len(result)) if _is_rows(result) else np.asarray(result)
