"""The exact shortcut to a Gaussian process's variance when its runs share a few inputs.

The kernel between a test and the runs is a sum over the distinct inputs, each term a number times a
vector that depends on the parameters alone. So those vectors are whitened once, and mixed per test.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calibrant.emulators.kernel import Kernel, correlation
from calibrant.emulators.surrogate import WORKSPACE, distinct_rows, in_chunks
from calibrant.numerics.arrays import Array, Floats, Indices, namespace
from calibrant.predictor import Spread

BAND_WIDTH, MOST_BANDS = 90, 6
# The quick order of work is taken only if its round-off is below this share of every variance.
HARMLESS = 0.01


@dataclass(frozen=True)
class Slots:
    """Runs packed into equal slots, such that those of one slot share their inputs."""

    members: Indices  # [slots, size]; a short slot repeats its members
    # The members' columns of `whiten`, zero for repeats, cut into bands of rows. It is triangular,
    # so a band [slots, size, rows] needs the leading slots only.
    bands: tuple[Floats, ...]
    round_off: float  # of a variance, if whitened slots are multiplied before they are mixed
    least_variance: float  # of any run left out

    @classmethod
    def pack(cls, kernel: Kernel, centres: Floats, whiten: Floats) -> Slots | None:
        """None if too few runs share their inputs. Those that do must be neighbours."""
        inputs, theta = kernel.place(centres)
        sizes, count = np.bincount(distinct_rows(inputs)[1]), len(centres)
        if len(sizes) > count / 3:
            return None
        # A slot costs its size to whiten, and about one product per test to mix.
        size = min(np.unique(sizes), key=lambda n: np.ceil(sizes / n).sum() * (n + len(sizes)))
        pieces = [
            piece
            for rows in np.split(np.arange(count), np.cumsum(sizes)[:-1])
            for piece in np.split(rows, range(size, len(rows), size))
        ]
        members = np.array([np.resize(piece, size) for piece in pieces])
        real = np.arange(size) < np.array([len(piece) for piece in pieces])[:, None]
        columns = whiten.T[members] * real[..., None]
        edges = np.linspace(0, count, np.clip(count // BAND_WIDTH, 1, MOST_BANDS) + 1).astype(int)
        bands = [columns[members[:, 0] < end, :, start:end] for start, end in pairwise(edges)]
        probes = correlation(theta[:: max(count // 16, 1)], theta)[:, members].swapaxes(0, 1)
        magnitude = np.linalg.norm(probes @ columns, axis=-1).sum(axis=0).max() ** 2
        least = 1 / np.einsum("ij,ij->j", whiten, whiten).max()
        return cls(members, tuple(bands), np.finfo(float).eps * magnitude, least)


class Mixer:
    def __init__(self, slots: Slots, factor: Floats) -> None:
        """`factor` is the kernel's input part, between tests and runs."""
        self._slots = slots
        factor = factor[:, slots.members[:, 0]]
        tests, count = factor.shape
        self._late: Floats = factor
        self._early: Floats | None = None
        self.round_off = slots.round_off
        if count > 1.5 * tests or slots.round_off > HARMLESS * slots.least_variance:
            # Only an orthonormal matrix is left for afterwards, which loses no digits.
            (self._late, self._early), self.round_off = np.linalg.qr(factor), 0.0

    def explain(self, near: Array, spread: Spread) -> Array:
        """What the runs remove of the prior's spread, from the parameter part [batch, runs]."""
        step = max(2 * WORKSPACE // self._slots.bands[-1][:, 0].size, 16)
        half = self._late @ in_chunks(self._products, near, step)
        if spread == "variance":
            return namespace(half).vecdot(half, self._late)
        tests, count = self._late.shape
        return (half.reshape(len(half) * tests, count) @ self._late.T).reshape(-1, tests, tests)

    def _products(self, near: Array) -> Array:
        near = near[:, self._slots.members].swapaxes(0, 1)
        total = None
        for band in reversed(self._slots.bands):
            white = near[: len(band)] @ band
            if self._early is not None:
                early = self._early[: len(band), : len(band)]  # upper triangular
                mixed = early @ white.reshape(len(band), white[0].size)
                white = mixed.reshape(len(early), *white.shape[1:])
            white = white.swapaxes(0, 1)
            total = white @ white.mT if total is None else _add_to_corner(total, white @ white.mT)
        return total


def _add_to_corner(total: Array, corner: Array) -> Array:
    size = corner.shape[-1]
    if namespace(total) is not np:
        return total.at[:, :size, :size].add(corner)
    total[:, :size, :size] += corner
    return total
