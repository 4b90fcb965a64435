"""The emulator's kernel: a Matérn in the inputs times a Matérn in the warped parameters.

Both have ν = 7/2, which is about as accurate as the squared exponential on smooth simulators and
about as honest as ν = 5/2 on rough ones.
"""

from dataclasses import dataclass, field

import numpy as np

from calibrant.emulators.envelope import Envelope
from calibrant.numerics.arrays import Array, Floats, namespace

BLUR_POWER = 3  # what a quadratic leaves grows as the cube of the distance


@dataclass(frozen=True)
class Kernel:
    """A correlation on the unit box."""

    lengths: Floats  # inputs, then parameters
    # Per parameter: the log of how much faster the output varies at the top than at the bottom.
    warps: Floats
    nugget: float  # as a share of the variance
    # Both empty, or [foci, parameters] and [parameters]. Where runs crowd, the nugget grows away
    # from the nearest focus. What the output does far off is then noise, and sets no lengths.
    focus: Floats = field(default_factory=lambda: np.empty(0))
    blur: Floats = field(default_factory=lambda: np.empty(0))  # weighs each squared distance
    envelope: Envelope | None = None  # if any, the kernel is of what that leaves of the output

    def diagonal(self, x: Floats) -> Array:
        """The variance of runs at these points."""
        inputs, theta = np.hsplit(x, [self.inputs])
        doubt = self.envelope.doubt(inputs, theta) if self.envelope else 0
        return 1 + self.nuggets(theta) + doubt

    def nuggets(self, unit: Array) -> Array:
        """At parameters [..., parameters]; one number if it has no focus."""
        if not len(self.focus):
            return self.nugget
        distances = (unit[..., None, :] - self.focus) ** 2 @ self.blur
        return self.nugget + distances.min(axis=-1) ** BLUR_POWER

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

    def matrix(self, a: Floats, b: Floats) -> Floats:
        """The whole kernel, without its nugget, between points of the unit box."""
        (a_inputs, a_theta), (b_inputs, b_theta) = self.place(a), self.place(b)
        matrix = np.empty((len(a), len(b)))
        for start in range(0, len(a), step := 64):
            rows = slice(start, start + step)
            matrix[rows] = correlation(a_theta[rows], b_theta)
            if self.inputs:
                matrix[rows] *= correlation(a_inputs[rows], b_inputs)
        return matrix


def correlation(a: Array, b: Array) -> Array:
    """One factor of the kernel, between placed points [..., m, axes] and [..., n, axes]."""
    r, decay = _distance(a, b)
    return _polynomial(r, (1 / 15, 2 / 5, 1, 1), decay)


def correlation_and_slope(placed: Floats) -> tuple[Floats, Floats]:
    """The same among points, and its slope in minus half the squared distance."""
    r, decay = _distance(placed, placed)
    slope = _polynomial(r, (7 / 15, 7 / 5, 7 / 5), decay)
    return _polynomial(r, (1 / 15, 2 / 5, 1, 1), decay), slope


def _distance(a: Array, b: Array) -> tuple[Array, Array]:
    """r = √7 times the distance, from one matrix product, and exp(-r)."""
    xp = namespace(a, b)
    square_a, square_b = ((each * each).sum(axis=-1, keepdims=True) for each in (a, b))
    left = 7 * xp.concatenate([-2 * a, square_a, xp.ones_like(square_a)], axis=-1)
    right = xp.concatenate([b, xp.ones_like(square_b), square_b], axis=-1)
    squared = left @ right.mT
    if xp is not np:
        r = xp.sqrt(xp.maximum(squared, 1e-30))  # the root of zero has no derivative
        return r, xp.exp(-r)
    r = np.sqrt(np.abs(squared, out=squared), out=squared)
    decay = -r
    return r, np.exp(decay, out=decay)


def _polynomial(r: Array, coefficients: tuple[float, ...], factor: Array) -> Array:
    """Horner's rule, times `factor`. NumPy works in place, and JAX rebinds."""
    value = r * coefficients[0]
    for coefficient in coefficients[1:-1]:
        value += coefficient
        value *= r
    value += coefficients[-1]
    value *= factor
    return value
