"""Outputs that follow one another: each as a sum of others, plus a process of its own.

Emulated apart, two outputs that move together err apart, and so predict pairs that the simulator
never gives. The likelihood then counts that against the parameters at which the emulator is
unsure, and the posterior avoids them. With links, the error that outputs share is counted once.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import solve_triangular

from calibrant.emulators.gp import GaussianProcess
from calibrant.emulators.gp_solve import cholesky_of
from calibrant.emulators.likelihood import MOST_POINTS
from calibrant.emulators.surrogate import LeftOut
from calibrant.numerics.arrays import Floats, scattered

ROUNDS = 2  # of fitting the weights and then the kernel
# With fewer runs, links that fit them by chance make the error bars too narrow.
RUNS_PER_LINK, RUNS_PER_AXIS = 40, 10
# In nats a run: what links must gain for an output given the others, and may lose for it alone.
LEAST_GAIN, MOST_LOSS = 0.02, 0.1
INDEPENDENT = 1e-6  # of an output's size: the least that those already chosen must leave of it


def linked(
    apart: Sequence[GaussianProcess], learn: Callable[[Floats], GaussianProcess]
) -> tuple[list[GaussianProcess], Floats]:
    """`links` [outputs, outputs], and the processes of `remainders(values, links)`.

    Each output may follow those that are emulated better than it is.
    """
    models, links = list(apart), np.zeros((len(apart), len(apart)))
    values = np.column_stack([each.left_out.actual for each in apart])
    varying = [position for position, each in enumerate(apart) if each.sample.scale]
    order = sorted(varying, key=lambda position: _unexplained(apart[position].left_out))
    for rank, own in enumerate(order[1:], 1):
        for _ in range(ROUNDS):
            weights = _weights(models[own], values[:, order[:rank]])
            if not weights.any():
                break
            trial, rivals = links.copy(), models.copy()
            trial[order[:rank], own] += weights
            rivals[own] = learn(remainders(values, trial)[:, own])
            whole = mixed([each.left_out for each in rivals], mixing_of(trial)[:, own])
            gain = models[own].left_out.surprise - rivals[own].left_out.surprise
            if gain < LEAST_GAIN or whole.surprise > apart[own].left_out.surprise + MOST_LOSS:
                break
            models, links = rivals, trial
    return models, links


def remainders(values: Floats, links: Floats) -> Floats:
    """What the links leave of [runs, outputs]. Copies of a run stay equal to the last digit."""
    followed = (np.outer(each, weights) for each, weights in zip(values.T, links, strict=True))
    return values - sum(followed)


def mixing_of(links: Floats) -> Floats:
    """[remainders, outputs]: the outputs are `remainders @ mixing`."""
    mixing = identity = np.eye(len(links))
    # No chain of links is longer, and unlike an inverse this keeps zeros exact in any units.
    for _ in range(len(links) - 1):
        mixing = identity + mixing @ links
    return mixing


def mixed(parts: Sequence[LeftOut], weights: Floats) -> LeftOut:
    """Of a weighted sum of independent processes."""
    actual, predicted, sd = np.stack(parts, axis=-1)
    return LeftOut(actual @ weights, predicted @ weights, np.sqrt(sd**2 @ weights**2))


def _unexplained(left_out: LeftOut) -> float:
    return float(np.mean((left_out.actual - left_out.predicted) ** 2) / left_out.actual.var())


def _weights(model: GaussianProcess, others: Floats) -> Floats:
    """Generalised least squares on those of [runs, others] that clearly raise the likelihood."""
    sample, weights = model.sample, np.zeros(others.shape[1])
    # With an envelope, the process is not of the output itself.
    if model.kernel.envelope or not sample.scale or len(sample.y) < RUNS_PER_AXIS * len(sample.x.T):
        return weights
    few = scattered(len(sample.y))[:MOST_POINTS]
    runs, spreads = np.unique(sample.position, return_index=True)[1][few], others.std(axis=0)
    standard = (others[runs] - others.mean(axis=0)) / spreads
    columns = np.column_stack([standard, np.ones(len(few)), sample.y[few]])
    white = solve_triangular(cholesky_of(model.kernel, sample.x[few])[1], columns, lower=True)
    if chosen := _chosen(white[:, :-2], white[:, -2], white[:, -1]):
        fitted = np.linalg.lstsq(white[:, [*chosen, -2]], white[:, -1])[0]
        weights[chosen] = sample.scale * fitted[:-1] / spreads[chosen]
    return weights


def _chosen(candidates: Floats, constant: Floats, y: Floats) -> list[int]:
    """Forward selection, at twice the price that BIC puts on a column."""
    chosen, newest, count = list[int](), constant, len(y)
    least = INDEPENDENT**2 * np.vecdot(candidates.T, candidates.T)
    while len(chosen) < count // RUNS_PER_LINK:
        unit = newest / np.linalg.norm(newest)
        candidates, y = candidates - np.outer(unit, unit @ candidates), y - unit * (unit @ y)
        sizes = np.vecdot(candidates.T, candidates.T)
        removed = (y @ candidates) ** 2 / np.where(sizes > least, sizes, np.inf)
        if removed.max() <= (1 - count ** (-2 / count)) * (y @ y):
            break
        chosen.append(int(removed.argmax()))
        newest = candidates[:, chosen[-1]]
    return chosen
