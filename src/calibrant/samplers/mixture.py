"""A mixture of Student-t distributions: the proposal behind every gradient-free move."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, pi, sqrt

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Indices, in_chunks, log_sum_exp

CACHED_NUMBERS = 100_000  # whitened coordinates that stay in the processor's cache
GUARD = 0.06  # the share of the widened parts
SPARE_FREEDOM = 6  # a t's degrees of freedom, beyond its dimension


@dataclass(frozen=True)
class Mixture:
    """Roots are kept with their inverses, since a covariance may be too thin to invert."""

    weights: Floats  # [parts]
    means: Floats  # [parts, size]
    roots: Floats  # [parts, size, size]
    inverse_roots: Floats
    log_volumes: Floats  # [parts]: the log determinant of each root

    @classmethod
    def standard(cls, size: int) -> Mixture:
        identity = np.eye(size)[None]
        return cls(np.ones(1), np.zeros((1, size)), identity, identity, np.zeros(1))

    @classmethod
    def matching(cls, totals: Floats, means: Floats, scatters: Floats) -> Mixture:
        """Half-way between matching each t's scale to its scatter, and matching its variance."""
        roots = np.linalg.cholesky(scatters * (1 - 1 / (SPARE_FREEDOM + means.shape[1])))
        volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        return cls(totals / totals.sum(), means, roots, np.linalg.inv(roots), volumes)

    @classmethod
    def blend(cls, mixtures: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
        weights = [share * each.weights for share, each in zip(shares, mixtures, strict=True)]
        return cls(
            np.concatenate(weights),
            np.concatenate([each.means for each in mixtures]),
            np.concatenate([each.roots for each in mixtures]),
            np.concatenate([each.inverse_roots for each in mixtures]),
            np.concatenate([each.log_volumes for each in mixtures]),
        )

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def size(self) -> int:
        return int(self.means.shape[1])

    @property
    def freedom(self) -> int:
        """Tails as heavy in many dimensions as in few would waste most draws."""
        return SPARE_FREEDOM + self.size

    def take(self, parts: Indices) -> Mixture:
        weights = self.weights[parts] / self.weights[parts].sum()
        shapes = self.roots[parts], self.inverse_roots[parts], self.log_volumes[parts]
        return Mixture(weights, self.means[parts], *shapes)

    def inside(self, frames: Mixture) -> Mixture:
        """With parts that were fitted in the whitened coordinates of `frames`, one or one each."""
        return Mixture(
            self.weights,
            frames.means + np.matvec(frames.roots, self.means),
            frames.roots @ self.roots,
            self.inverse_roots @ frames.inverse_roots,
            frames.log_volumes + self.log_volumes,
        )

    def guarded(self, coarse: Mixture | None = None) -> Mixture:
        """With a wider copy of each coarse part, so what it leaves out is proposed at times."""
        wide, factor = coarse or self, 1 + 2 / sqrt(self.size)
        volumes = wide.log_volumes + self.size * log(factor)
        shapes = wide.roots * factor, wide.inverse_roots / factor, volumes
        return Mixture.blend([self, Mixture(wide.weights, wide.means, *shapes)], [1 - GUARD, GUARD])

    def whiten(self, points: Floats) -> Floats:
        """[parts, points, size], by one product, and with the points adjacent in memory."""
        lifted = np.ones((self.size + 1, len(points)))
        lifted[:-1] = (points - self.means[0]).T
        white: Floats = (self._whitener @ lifted).reshape(len(self), self.size, -1).mT
        return white

    @cached_property
    def _whitener(self) -> Floats:
        shifts = self.inverse_roots @ (self.means[0] - self.means)[..., None]
        return np.concatenate([self.inverse_roots, shifts], axis=2).reshape(-1, self.size + 1)

    def log_joint(self, white: Floats) -> Floats:
        """[parts, points]: each part's weight times its density."""
        freedom, power = self.freedom, (self.freedom + self.size) / 2
        constant = lgamma(power) - lgamma(freedom / 2) - self.size / 2 * log(freedom * pi)
        scale = np.log(self.weights) - self.log_volumes + constant
        squares = np.einsum("pni,pni->pn", white, white)
        squares += freedom
        # Logs and exponentials are four times as quick in 32 bits, and a proposal needs no more.
        joint: Floats = np.log(np.minimum(squares, 1e38), dtype=np.float32)
        joint *= -power
        joint += (scale + power * log(freedom)).astype(np.float32)[:, None]
        return joint

    def log_density(self, points: Floats) -> Floats:
        def evaluate(part: Floats) -> Floats:
            density: Floats = log_sum_exp(self.log_joint(self.whiten(part)), axis=0)
            return density.astype(float)

        return in_chunks(evaluate, points, CACHED_NUMBERS // self.means.size)

    def draw(self, count: int, rng: Generator) -> Floats:
        parts = np.searchsorted(np.cumsum(self.weights[:-1]), rng.random(count))
        scale = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return self._place(parts, scale * rng.standard_normal((count, self.size)))

    def move(self, points: Floats, strides: Floats, rng: Generator) -> Floats:
        """Proposals that are reversible with respect to this mixture.

        A stride of one is an independent draw. A shorter one is a Crank-Nicolson step within
        the part that the point belongs to. Either is accepted by the same ratio of weights.
        """
        moved = self.draw(len(points), rng)
        local = np.flatnonzero(strides < 1)
        if not len(local):
            return moved
        white = self.whiten(points[local])
        joint = self.log_joint(white)
        parts = np.argmax(joint + rng.gumbel(size=joint.shape), axis=0)
        white, stride = white[parts, np.arange(len(local))], strides[local, None]
        variance = (self.freedom + np.vecdot(white, white)) / rng.chisquare(
            self.freedom + self.size, len(local)
        )
        kick = np.sqrt(variance)[:, None] * rng.standard_normal(white.shape)
        moved[local] = self._place(parts, np.sqrt(1 - stride**2) * white + stride * kick)
        return moved

    def _place(self, parts: Indices, white: Floats) -> Floats:
        points: Floats = self.means[parts] + np.matvec(self.roots[parts], white)
        return points
