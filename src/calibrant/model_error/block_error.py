"""A block's discrepancies and noise, as one Gaussian with unknowns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.model_error.block import Block
from calibrant.model_error.discrepancy import Discrepancy
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Array, Indices, end_to_end
from calibrant.numerics.gaussian import add_spreads, block_diagonal


@dataclass(frozen=True)
class BlockError:
    block: Block
    kernels: tuple[Discrepancy, ...]  # none, or all the block's cells end to end

    @cached_property
    def unknowns(self) -> tuple[Unknown, ...]:
        own = (each for kernel in self.kernels for each in kernel.unknowns)
        return (*own, *self.block.noise_unknowns)

    @cached_property
    def cells(self) -> tuple[slice, ...]:
        """Each kernel's, within the block."""
        return end_to_end(map(len, self.kernels))

    def settings(self, values: Array) -> list[Array]:
        """From values of `unknowns`, each kernel's own."""
        return [values[..., span] for span in end_to_end(len(x.unknowns) for x in self.kernels)]

    def levels(self, values: Array) -> Array:
        """From values of `unknowns`, those of the noise."""
        return values[..., len(self.unknowns) - len(self.block.noise_unknowns) :]

    def covariance(self, values: Array) -> Array:
        """[batch, cells, cells]"""
        return Excerpt(self, None, self.kernels).covariance(values)

    def among(self, cells: Indices) -> Excerpt:
        """These cells alone, given in rising order."""
        kernels = (
            kernel.among(kernel.places.take(inside(cells, own)))
            for kernel, own in zip(self.kernels, self.cells, strict=True)
        )
        return Excerpt(self, cells, tuple(kernels))


@dataclass(frozen=True)
class Excerpt:
    whole: BlockError
    cells: Indices | None  # None for all
    kernels: tuple[Discrepancy, ...]

    def covariance(self, values: Array) -> Array:
        noise = self.whole.block.noise_spread(self.whole.levels(values), self.cells)
        pairs = zip(self.kernels, self.whole.settings(values), strict=True)
        parts = [kernel.covariance(own) for kernel, own in pairs if len(kernel)]
        count = noise.shape[-1]
        return add_spreads(block_diagonal(parts) if parts else np.zeros((1, count, count)), noise)


def inside(cells: Indices, span: slice) -> Indices:
    """Those of these cells that lie in the span, counted from its start."""
    local: Indices = cells[(span.start <= cells) & (cells < span.stop)] - span.start
    return local
