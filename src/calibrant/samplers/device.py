"""A likelihood compiled by JAX, so that it runs on JAX's default device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from calibrant.numerics import accelerator
from calibrant.numerics.arrays import Array, Mask, chunks, joined, namespace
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
        kept = jax.tree.map(lambda each: Kept([jax.device_put(each)], 1), prepared)
    return lambda z: kept if namespace(z) is np else prepared


@dataclass(frozen=True)
class Kept:
    """A batch that stays on the device, as `Compiled` cut and padded it."""

    parts: Sequence[jax.Array]  # a batch of one is not padded: it serves all rows of any other
    count: int

    def __len__(self) -> int:
        return self.count

    def taking(self, new: Kept, accepted: Mask) -> Kept:
        """With the accepted rows of `new`."""
        masks = np.resize(accepted, (len(self.parts), len(self.parts[0])))
        with jax.enable_x64():
            return Kept(list(map(_chosen, masks, new.parts, self.parts, strict=True)), self.count)


_chosen = jax.jit(jax.vmap(jax.numpy.where))


class Compiled:
    """A function of NumPy batches, which are cut and padded to `rows` to spare compilations.

    With `keep`, its results are `Kept`, for another `Compiled` of as many rows.
    """

    def __init__(self, function: Callable[..., Batched], rows: int, keep: bool = False) -> None:
        self._function, self._rows, self._keep = function, rows, keep
        self._on_device = accelerator.jit(self._row_by_row)

    def __call__(self, *batches: Batched) -> Batched:
        arrays = jax.tree.leaves(batches)
        if any(isinstance(each, jax.Array) for each in arrays):  # a gradient is being traced
            return self._function(*batches)
        count = max(map(len, arrays))
        with jax.enable_x64():
            parts = [
                self._on_device(*jax.tree.map(partial(self._padded, part=part), batches))
                for part in chunks(count, self._rows)
            ]
            if not self._keep:
                return jax.tree.map(lambda each: each[:count], joined(jax.device_get(parts)))
            return jax.tree.map(
                lambda *own: Kept(own if count > 1 else [own[0][:1]], count), *parts
            )

    def _padded(self, array: Array, part: slice) -> Array:
        if isinstance(array, Kept):
            return array.parts[part.start // self._rows if len(array) > 1 else 0]
        return array[np.minimum(np.arange(part.start, part.stop), len(array) - 1)]

    def _row_by_row(self, *batches: Batched) -> Batched:
        """Mapped over batches of one, since a loop over chunks would be unrolled."""
        arrays, structure = jax.tree.flatten(batches)
        axes = [0 if len(each) == self._rows else None for each in arrays]

        def one(*rows: Array) -> Batched:
            own = [x if axis is None else x[None] for x, axis in zip(rows, axes, strict=True)]
            results = self._function(*jax.tree.unflatten(structure, own))
            return jax.tree.map(lambda each: each[0], results)

        return jax.vmap(one, tuple(axes), axis_size=self._rows)(*arrays)
