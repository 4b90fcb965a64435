"""The emulator's kernel: a Matérn in the inputs times a Matérn in the warped parameters."""

from dataclasses import dataclass
from math import inf

import numpy as np

from calibrant.numerics.arrays import Array, Floats, namespace


@dataclass(frozen=True)
class Kernel:
    """A correlation on the unit box."""

    lengths: Floats  # inputs, then parameters
    # Per parameter: the log of how much faster the output varies at the top than at the bottom.
    warps: Floats
    nugget: float  # as a share of the variance
    smoothness: float  # Matérn's ν: 2.5, or inf for the squared exponential

    @property
    def inputs(self) -> int:
        return len(self.lengths) - len(self.warps)

    def place_inputs(self, unit: Floats) -> Floats:
        """Coordinates in which the length scale is one."""
        return (unit - 0.5) / self.lengths[: self.inputs]

    def place_parameters(self, unit: Array) -> Array:
        warps = np.where(self.warps == 0, 1e-30, self.warps)
        return namespace(unit).expm1(warps * (unit - 0.5)) / (warps * self.lengths[self.inputs :])

    def place(self, x: Floats) -> tuple[Floats, Floats]:
        return self.place_inputs(x[:, : self.inputs]), self.place_parameters(x[:, self.inputs :])

    def between(self, a: Array, b: Array) -> Array:
        """One factor, between placed points [..., m, axes] and [..., n, axes]."""
        xp, exponent = namespace(a, b), _exponent(a, b)
        if self.smoothness == inf:
            return xp.exp(exponent)
        r = xp.sqrt(xp.maximum(-10 * exponent, 1e-30))
        return (1 + r * (1 + r / 3)) * xp.exp(-r)

    def with_slope(self, placed: Floats) -> tuple[Floats, Floats]:
        """One factor among placed points, and its slope in minus half the squared distance."""
        values = _exponent(placed, placed)
        if self.smoothness == inf:
            return np.exp(values, out=values), values
        # In place, because fitting spends much of its time here.
        np.abs(values, out=values)
        values *= 10 / 3
        slope = np.sqrt(3 * values)
        decay = np.exp(-slope)
        slope += 1
        slope *= decay
        values *= decay
        values += slope
        slope *= 5 / 3
        return values, slope

    def matrix(self, a: Floats, b: Floats) -> Floats:
        """The whole kernel, without its nugget, between points of the unit box."""
        (a_inputs, a_theta), (b_inputs, b_theta) = self.place(a), self.place(b)
        matrix = np.empty((len(a), len(b)))
        for start in range(0, len(a), step := 64):
            rows = slice(start, start + step)
            matrix[rows] = self.between(a_theta[rows], b_theta)
            if self.inputs:
                matrix[rows] *= self.between(a_inputs[rows], b_inputs)
        return matrix


def _exponent(a: Array, b: Array) -> Array:
    """Minus half the squared distances, as one matrix product."""
    xp = namespace(a, b)
    half_a, half_b = (-0.5 * (each * each).sum(axis=-1, keepdims=True) for each in (a, b))
    left = xp.concatenate([a, half_a, xp.ones_like(half_a)], axis=-1)
    right = xp.concatenate([b, xp.ones_like(half_b), half_b], axis=-1)
    return left @ right.mT
