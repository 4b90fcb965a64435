"""A kernel's hyperparameters by maximum likelihood.

The amplitude is profiled out. The rest take Newton steps with the average information matrix, as
in restricted maximum likelihood for mixed models: it costs little beside the gradient.
"""

from collections import deque
from dataclasses import replace
from itertools import pairwise
from math import inf, log

import numpy as np
from scipy.linalg import blas, lapack

from calibrant.emulators.envelope import Envelope
from calibrant.emulators.kernel import BLUR_POWER, Kernel, correlation_and_slope
from calibrant.emulators.surrogate import Sample, distinct_rows
from calibrant.numerics.arrays import Floats

LENGTH_BOUNDS = (0.005, 1e3)
WARP_BOUND = 6.0
NUGGET_BOUNDS = (1e-11, 10.0)
# Weak Gaussian penalties, which keep a few runs from declaring an axis idle or sharply warped.
TYPICAL_LENGTH, LOG_LENGTH_SD, WARP_SD = 1.5, 1.5, 1.0
TYPICAL_BLUR, LOG_BLUR_SD, LOG_BLUR_BOUND = 0.3, 3.0, 12.0
FIRST_BLURS = (0.1, 3.0)
FOCUS_COST = 3.0  # in log likelihood: a focus must gain more
RESTARTS = ((0.4, 1e-2), (0.15, 1e-4))  # each: a factor on the lengths, and a nugget
SCOUTED_POINTS = 128  # restarts see no more than these
MOST_POINTS = 1500  # nor does the last search see more than these
MOST_STEPS = 100
# On very smooth simulators the information overstates the curvature and the steps crawl, so after a
# few of them it is corrected by the latest gradients.
PLAIN_STEPS, MEMORY = 3, 10
TOLERANCE = 0.1  # in log likelihood


class Likelihood:
    """The loss at one kernel: minus the log likelihood, plus the penalties."""

    def __init__(self, kernel: Kernel, x: Floats, y: Floats) -> None:
        self.kernel, self._x, self._y = kernel, x, y
        self._placed = kernel.place(x)
        matrix, slope = correlation_and_slope(self._placed[1])
        self._slopes = [slope]
        if kernel.inputs:
            first, group = distinct_rows(self._placed[0])
            factor, factor_slope = (
                each[:, group][group] for each in correlation_and_slope(self._placed[0][first])
            )
            factor_slope *= matrix
            self._slopes = [factor_slope, slope * factor]
            matrix = np.multiply(factor, matrix, out=factor)
        np.fill_diagonal(matrix, kernel.diagonal(x))
        self._root, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
        self.loss = inf
        if not failed:
            self._weights = lapack.dpotrs(self._root, y, lower=1)[0]
            self._variance = max(self._weights @ y / len(y), 1e-300)
            offset, precision = _penalty(kernel)
            self.loss = len(y) / 2 * log(self._variance) + np.log(self._root.diagonal()).sum()
            self.loss += precision @ offset**2 / 2

    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient in `pack`'s coordinates, and the information matrix."""
        kernel, weights = self.kernel, self._weights
        lower = lapack.dpotri(self._root, lower=1)[0]
        inputs, theta = self._placed
        # How each placed coordinate moves with the log of its length, and with its warp.
        axes = [(np.hstack([theta, theta]), np.hstack([-theta, self._warp_slopes()]))]
        if kernel.inputs:
            axes.insert(0, (inputs, -inputs))
        traces, pushes = [], []
        for slope, (z, dz) in zip(self._slopes, axes, strict=True):
            # The kernel's derivative is -slope * (z_i - z_j) * (dz_i - dz_j); expand the product.
            sums = blas.dsymm(1.0, lower * slope.T, np.column_stack([np.ones(len(z)), z]), lower=1)
            traces.append(-2 * (dz * (z * sums[:, :1] - sums[:, 1:])).sum(axis=0))
            moments = slope @ (np.hstack([dz, z, z * dz]) * weights[:, None])
            of_dz, of_z, of_both = np.split(moments, 3, axis=1)
            pushes.append(z * of_dz + dz * of_z - of_both - z * dz * (slope @ weights)[:, None])
        diagonals = self._nugget_slopes()
        trace = np.concatenate([*traces, lower.diagonal() @ diagonals])
        push = np.column_stack([*pushes, diagonals * weights[:, None]])
        fit = weights @ push / self._variance
        white = lapack.dtrtrs(self._root, push, lower=1)[0]
        information = white.T @ white / self._variance - np.outer(fit, fit) / len(weights)
        offset, precision = _penalty(kernel)
        return (trace - fit) / 2 + precision * offset, information / 2 + np.diag(precision + 1e-6)

    def _nugget_slopes(self) -> Floats:
        """[points, the nugget and each blur]: in their logs."""
        kernel, plain = self.kernel, np.full((len(self._y), 1), self.kernel.nugget)
        if not len(kernel.focus):
            return plain
        parts = kernel.blur * (self._x[:, None, kernel.inputs :] - kernel.focus) ** 2
        parts = parts[np.arange(len(parts)), parts.sum(axis=2).argmin(axis=1)]
        return np.hstack([plain, BLUR_POWER * parts * parts.sum(1)[:, None] ** (BLUR_POWER - 1)])

    def _warp_slopes(self) -> Floats:
        unit, warps = self._x[:, self.kernel.inputs :] - 0.5, self.kernel.warps
        t = unit * warps
        small = np.abs(t) < 1e-4
        safe = np.where(small, 1.0, t)
        shape = np.where(small, 0.5 + t / 3, (safe * np.exp(safe) - np.expm1(safe)) / safe**2)
        slopes: Floats = unit**2 * shape / self.kernel.lengths[self.kernel.inputs :]
        return slopes


def pack(kernel: Kernel) -> Floats:
    return np.concatenate(
        [np.log(kernel.lengths), kernel.warps, np.log([kernel.nugget, *kernel.blur])]
    )


def unpack(vector: Floats, like: Kernel) -> Kernel:
    lengths, warps, rest = np.split(vector, np.cumsum([len(like.lengths), len(like.warps)]))
    return Kernel(
        np.exp(lengths), warps, np.exp(rest[0]), like.focus, np.exp(rest[1:]), like.envelope
    )


def _filled(
    like: Kernel, log_length: float, warp: float, log_nugget: float, log_blur: float
) -> Floats:
    counts = [len(like.lengths), len(like.warps), 1, len(like.blur)]
    return np.repeat([log_length, warp, log_nugget, log_blur], counts)


def _penalty(kernel: Kernel) -> tuple[Floats, Floats]:
    offset = pack(kernel) - _filled(kernel, log(TYPICAL_LENGTH), 0, 0, log(TYPICAL_BLUR))
    return offset, _filled(kernel, LOG_LENGTH_SD**-2, WARP_SD**-2, 0, LOG_BLUR_SD**-2)


def climb(kernel: Kernel, x: Floats, y: Floats, tolerance: float = TOLERANCE) -> Likelihood:
    """The nearest maximum of the likelihood."""
    low = _filled(
        kernel, log(LENGTH_BOUNDS[0]), -WARP_BOUND, log(NUGGET_BOUNDS[0]), -LOG_BLUR_BOUND
    )
    high = _filled(kernel, log(LENGTH_BOUNDS[1]), WARP_BOUND, log(NUGGET_BOUNDS[1]), LOG_BLUR_BOUND)
    reach = _filled(kernel, 1.0, 1.5, 3.0, 1.5)
    best = Likelihood(kernel, x, y)
    while best.loss == inf:
        best = Likelihood(replace(best.kernel, nugget=100 * best.kernel.nugget), x, y)
    visited: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY + 1)
    for count in range(MOST_STEPS):
        here = pack(best.kernel)
        gradient, information = best.derivatives()
        if count >= PLAIN_STEPS:
            visited.append((here, gradient))
        for before, after in pairwise(visited):
            information = _corrected(information, after[0] - before[0], after[1] - before[1])
        room = np.maximum(low - here, -reach), np.minimum(high - here, reach)
        step = _newton_step(gradient, information, *room)
        if -gradient @ step < tolerance:
            break
        for share in (1.0, 0.4, 0.1, 0.02):
            trial = Likelihood(unpack(here + share * step, kernel), x, y)
            if trial.loss < best.loss:
                break
        else:
            break
        gain, best = best.loss - trial.loss, trial
        if gain < tolerance / 4:
            break
    return best


def _corrected(curvature: Floats, move: Floats, change: Floats) -> Floats:
    """Powell's damped BFGS update, from a move and the change in gradient that it made."""
    expected = curvature @ move
    assumed, found = move @ expected, move @ change
    if found < 0.2 * assumed:
        change = expected + 0.8 * assumed / (assumed - found) * (change - expected)
    lost, gained = (
        np.outer(expected, expected) / assumed,
        np.outer(change, change) / (move @ change),
    )
    corrected: Floats = curvature - lost + gained
    return corrected


def _newton_step(gradient: Floats, information: Floats, low: Floats, high: Floats) -> Floats:
    """Descend the quadratic model within a box, holding each coordinate that meets a side."""
    step, free = np.zeros(len(gradient)), np.ones(len(gradient), dtype=bool)
    while free.any():
        slope = gradient + information @ step
        move = -np.linalg.solve(information[np.ix_(free, free)], slope[free])
        room = np.where(move > 0, high[free], low[free]) - step[free]
        shares = np.abs(room) / np.maximum(np.abs(move), 1e-30)
        step[free] += min(shares.min(), 1) * move
        if shares.min() >= 1:
            break
        free[np.flatnonzero(free)[shares.argmin()]] = False
    return step


def plain_kernel(sample: Sample) -> Kernel:
    axes = sample.x.shape[1]
    return Kernel(np.full(axes, 0.6 * np.sqrt(axes)), np.zeros(axes - sample.inputs), 1e-4)


def best_kernel(
    sample: Sample, rng: np.random.Generator, envelope: Envelope | None = None
) -> Kernel:
    """Search from several starts on a few points, then from the best of them on many."""
    order = rng.permutation(len(sample.y))[:MOST_POINTS]
    x, y = sample.x[order], sample.y[order]
    few = max(SCOUTED_POINTS, 12 * x.shape[1])  # enough to tell which axes matter
    plain = replace(plain_kernel(sample), envelope=envelope)
    starts = [plain]
    for shrink, nugget in RESTARTS:
        lengths = shrink * plain.lengths * rng.lognormal(0, 0.5, len(plain.lengths))
        starts.append(replace(plain, lengths=lengths, nugget=nugget))
    scouts = [climb(each, x[:few], y[:few], 5 * TOLERANCE) for each in starts]
    best = min(scouts, key=lambda scout: scout.loss).kernel
    if len(y) > few:
        # The likelihood is flat in a nugget that is far too small, so approach it from above.
        best = replace(best, nugget=max(best.nugget, 1e-7))
    return climb(best, x, y).kernel


def focused(kernel: Kernel, sample: Sample, focus: Floats) -> Kernel:
    """The best kernel with these foci, if it is clearly better than `kernel`, which has none."""
    few = slice(None, None, -(-len(sample.y) // MOST_POINTS))
    x, y = sample.x[few], sample.y[few]
    plain = replace(plain_kernel(sample), envelope=kernel.envelope)
    fits = (
        climb(replace(start, focus=focus, blur=np.full(focus.shape[1], blur)), x, y)
        for start, blur in zip((kernel, plain), FIRST_BLURS, strict=True)
    )
    best = min(fits, key=lambda fit: fit.loss)
    return best.kernel if best.loss + FOCUS_COST < Likelihood(kernel, x, y).loss else kernel
