"""Levenberg-Marquardt from many starts at once, on finite differences."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import Misfit

STEP = 1e-6  # of the finite differences; coordinates are of order one
LONGEST_MOVE = 2.0
# Tried side by side: multiples of the last damping that worked, and shares of the step that gives.
# Where a variance is fitted, Gauss-Newton sees half the curvature, and a whole step overshoots.
DAMPINGS = np.array([0.03, 0.03, 0.03, 1.0, 30.0])
SHARES = np.array([1.0, 0.4, 0.12, 1.0, 1.0])
STRAIGHT_STEPS = 15
LONGEST_CLIMB = 200  # steps
TOLERANCE = 1e-3  # of the log density


class Peaks(NamedTuple):
    points: Floats  # [starts, size]
    heights: Floats  # [starts]
    # The curvature at each point is `axes.T @ diag(sharpness ** 2) @ axes`.
    axes: Floats  # [starts, size, size]
    sharpness: Floats  # [starts, size]

    def take(self, which: Indices) -> Peaks:
        return Peaks(*(field[which] for field in self))


def climb(
    misfit: Callable[[Floats], Misfit],
    starts: Floats,
    steps: int = LONGEST_CLIMB,
    aims: Floats | None = None,
) -> Peaks:
    """Local maxima of `misfit(point).log_density`. A start that is not finite stays put.

    With `aims` [starts, residuals], each start drives the residuals to its own row, not to zero.
    """
    count, size = starts.shape
    active = np.arange(count)

    def aimed(points: Floats) -> Misfit:
        """`points` holds equally many for each active start."""
        found = misfit(points)
        if aims is None:
            return found
        own = np.repeat(aims[active], len(points) // len(active), axis=0)
        return Misfit(found.residuals - own, found.offset)

    points, now = starts.copy(), aimed(starts)
    residuals, offsets = now.residuals.copy(), np.broadcast_to(now.offset, count).copy()
    heights = now.log_density
    axes, sharpness = np.tile(np.eye(size), (count, 1, 1)), np.ones((count, size))
    damping, stalls = np.ones(count), np.zeros(count)
    active = np.flatnonzero(np.isfinite(heights))
    for remaining in range(steps, 0, -1):
        if not len(active):
            break
        here = Misfit(residuals[active], offsets[active])
        jacobian, slope, axes[active], sharpness[active] = _linearise(aimed, points[active], here)
        along = np.matvec(axes[active], slope)
        tried = damping[active, None] * DAMPINGS
        stiffness = (sharpness[active, None] ** 2 + tried[..., None]) / SHARES[:, None]
        moves = (along[:, None] / stiffness) @ axes[active]
        moves /= np.maximum(np.linalg.norm(moves, axis=-1, keepdims=True) / LONGEST_MOVE, 1)
        trials = (points[active, None] + moves).reshape(-1, size)
        outcome = aimed(trials)
        if steps - remaining >= STRAIGHT_STEPS:
            # A long climb is in a curved valley: bend each move back by what its line missed.
            missed = outcome.residuals.reshape(*moves.shape[:2], -1) - here.residuals[:, None]
            back = ((missed - moves @ jacobian) @ jacobian.mT @ axes[active].mT) / stiffness
            slight = np.vecdot(back, back) < np.vecdot(moves, moves)
            trials -= (np.where(slight[..., None], back, 0) @ axes[active]).reshape(-1, size)
            outcome = aimed(trials)
        reached = outcome.log_density.reshape(len(active), -1)
        best = reached.argmax(axis=1)
        gain = reached.max(axis=1) - heights[active]
        better = gain > 0
        moved, chosen = active[better], (np.arange(len(active)) * len(DAMPINGS) + best)[better]
        points[moved], residuals[moved] = trials[chosen], outcome.residuals[chosen]
        offsets[moved] = np.broadcast_to(outcome.offset, len(trials))[chosen]
        heights[moved] = reached.ravel()[chosen]
        # After a failure, damp by enough to shorten even the best determined direction in time.
        damping[active] *= np.where(better, DAMPINGS[best], DAMPINGS[-1] ** 3)
        damping[active] = np.maximum(damping[active], 1e-6)
        stalls[active] = np.where(gain < TOLERANCE, stalls[active] + 1, 0)
        promised = np.sum(along**2 / (sharpness[active] ** 2 + 1e-6), axis=1) / 2
        arrived = (promised < TOLERANCE) | (stalls[active] >= 5)
        outrun = (
            better & (stalls[active] >= 2) & (gain * remaining < heights.max() - heights[active])
        )
        active = active[~(arrived | outrun)]
    return Peaks(points, heights, axes, sharpness)


def _linearise(
    misfit: Callable[[Floats], Misfit], points: Floats, here: Misfit
) -> tuple[Floats, Floats, Floats, Floats]:
    """The Jacobian, the slope, and the axes and roots of the Gauss-Newton curvature."""
    count, size = points.shape
    nudged = misfit((points[:, None] + STEP * np.eye(size)).reshape(-1, size))
    jacobian = (nudged.residuals.reshape(count, size, -1) - here.residuals[:, None]) / STEP
    offsets = np.broadcast_to(nudged.offset, count * size).reshape(count, size)
    rise = (offsets - here.offset[:, None]) / STEP
    # A nudge into a region where runs fail says nothing of the slope.
    usable = np.isfinite(rise) & (np.abs(jacobian) < 1e100).all(axis=-1)
    jacobian = np.where(usable[..., None], jacobian, 0.0)
    slope = np.where(usable, rise, 0.0) - np.matvec(jacobian, here.residuals)
    triangle = np.zeros((count, size, size))
    triangle[:, : min(size, jacobian.shape[-1])] = np.linalg.qr(jacobian.mT, mode="r")
    _, sharpness, axes = np.linalg.svd(triangle)
    return jacobian, slope, axes, sharpness
