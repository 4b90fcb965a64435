"""What one block of coordinates is drawn from: a mixture, bent by a transport where that helps."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.transport import Transport


@dataclass(frozen=True)
class Proposal:
    """It takes whole points. A transport sees the block, and may see the coordinates after it."""

    block: slice
    mixture: Mixture
    transport: Transport | None = None

    def log_density(self, points: Floats) -> Floats:
        straight, log_volume = self._straighten(points)
        return self.mixture.log_density(straight[:, : self.mixture.size]) - log_volume

    def draw(self, points: Floats, rng: Generator) -> Floats:
        """The block anew, for each of the points."""
        return self.move(points, np.ones(len(points)), rng)[0]

    def carry(self, points: Floats, moved: Floats) -> tuple[Floats, Floats]:
        """The block as it follows a move of the later coordinates, and the log of its stretch."""
        assert self.transport is not None
        straight, log_volume = self._straighten(points)
        later = slice(self.mixture.size, None)
        straight[:, later] = ((moved - self.transport.centre) / self.transport.spread)[:, later]
        return self._bend(straight, points, -log_volume)

    def move(self, points: Floats, strides: Floats, rng: Generator) -> tuple[Floats, Floats]:
        """The block after `Mixture.move`, and by how much the log density fell."""
        straight, log_volume = self._straighten(points)
        old = straight[:, : self.mixture.size]
        new = self.mixture.move(old, strides, rng)
        densities = self.mixture.log_density(np.concatenate([old, new]))
        fall = densities[: len(old)] - densities[len(old) :]
        if self.transport is None:
            return new, fall
        old[:] = new
        return self._bend(straight, points, fall - log_volume)

    def _bend(self, straight: Floats, points: Floats, log_ratio: Floats) -> tuple[Floats, Floats]:
        assert self.transport is not None
        bent, log_volume = self.transport.bend(straight)
        new = bent[:, : self.mixture.size]
        # Far out a curve can overflow, and the simulator must never see that.
        sane = np.abs(new).max(axis=1) < 1e6
        new[~sane] = points[~sane, self.block]
        return new, np.where(sane, log_ratio + log_volume, -np.inf)

    def _straighten(self, points: Floats) -> tuple[Floats, Floats]:
        if self.transport is None:
            return points[:, self.block], np.zeros(len(points))
        seen = points[:, self.block.start :][:, : len(self.transport.centre)]
        return self.transport.straighten(seen)
