"""Bends a mixture towards weighted points, with as many parts as they can support."""

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Indices, log_sum_exp
from calibrant.samplers.mixture import Mixture

MOST_PARTS = 32
MOST_POINTS = 2000
LEAST_WEIGHT = 1e-5
MODE_GAP = 20.0  # between two parts, in the sds of either
SQUEEZE = 0.6  # of each half of a part, along the cut


def effective_count(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: Floats, count: int, rng: Generator) -> Indices:
    """Systematic resampling, in random order."""
    edges = np.cumsum(weights)
    picks = np.searchsorted(edges[:-1] / edges[-1], (rng.random() + np.arange(count)) / count)
    return rng.permutation(picks)


def condense(
    points: Floats, weights: Floats, worth: float, rng: Generator
) -> tuple[Floats, Floats]:
    """No more points than `worth` independent ones call for, with weights that add up to one."""
    wanted = int(min(MOST_POINTS + 20 * points.shape[1], 4 * worth + 100))
    if len(points) > wanted:
        kept, copies = np.unique(resample(weights, wanted, rng), return_counts=True)
        points, weights = points[kept], copies.astype(float)
    return points, weights / weights.sum()


def enclosing(points: Floats, weights: Floats) -> Mixture:
    """One part with the mean and the covariance of the points."""
    mean = weights @ points
    spans = np.vstack([(points - mean) * np.sqrt(weights)[:, None], 1e-9 * np.eye(len(mean))])
    root = np.linalg.qr(spans, mode="r").T
    volume = np.log(np.abs(root.diagonal())).sum(keepdims=True)
    return Mixture(np.ones(1), mean[None], root[None], np.linalg.inv(root)[None], volume)


def merit(mixture: Mixture, points: Floats, weights: Floats, worth: float) -> float:
    """The mean log density to expect of fresh points, by Akaike's criterion."""
    return float(weights @ mixture.log_density(points)) - _part_cost(mixture, worth) * len(mixture)


def _part_cost(mixture: Mixture, worth: float) -> float:
    return (mixture.size * (mixture.size + 3) / 2 + 1) / worth


def refit(
    mixture: Mixture, points: Floats, weights: Floats, worth: float, changes: int, rng: Generator
) -> Mixture:
    """`worth` is how many independent points these equal; up to `changes` parts come or go."""
    points, weights = condense(points, weights, worth, rng)
    cost = _part_cost(mixture, worth)

    def improved(start: Mixture, steps: int) -> tuple[float, Mixture]:
        score = -np.inf
        for _ in range(6):  # a part takes many steps to close in on a narrow mode
            for _ in range(steps):
                start = _maximise(start, points, weights, worth)
            before, score = score, merit(start, points, weights, worth)
            if score < before + 0.03:
                break
        return score, start

    score, mixture = improved(mixture, 1)
    for _ in range(changes):
        rivals = [improved(fewer, 1) for fewer in _without_one(mixture, points, weights, cost)]
        if cost * (len(mixture) + 1) < 1 and len(mixture) < MOST_PARTS:
            rivals += [improved(more, 2) for more in _with_one_split(mixture, points, weights)]
        best = max(rivals, key=lambda rival: rival[0], default=(score, mixture))
        if best[0] <= score:
            break
        score, mixture = best
    return mixture


def refit_moved(
    mixture: Mixture, points: Floats, moved: Floats, weights: Floats, worth: float, rng: Generator
) -> Mixture:
    """A mixture for the `moved` points, given one for the same points before they moved."""
    fresh = refit(enclosing(moved, weights), moved, weights, worth, 8, rng)
    # From one part, EM leaves a narrow mode of few points smeared. The old parts know the modes.
    shares = shares_of(mixture, mixture.whiten(points), weights)
    shares = shares[
        [x.sum() > LEAST_WEIGHT and effective_count(x) > 2 * mixture.size for x in shares]
    ]
    if len(shares) < 2:
        return fresh
    parts = [enclosing(moved, each / each.sum()) for each in shares]
    start = Mixture.blend(parts, (shares.sum(axis=1) / shares.sum()).tolist())
    # Within one mode, more parts would only hug the stretch of a ridge that is known so far.
    gaps = np.linalg.norm(start.whiten(start.means), axis=2)
    if np.minimum(gaps, gaps.T).max() < MODE_GAP:
        return fresh
    kept = refit(start, moved, weights, worth, 3, rng)
    return max(fresh, kept, key=lambda fit: merit(fit, moved, weights, worth))


def shares_of(mixture: Mixture, white: Floats, weights: Floats) -> Floats:
    """[parts, points]: each point's weight, divided among the parts."""
    joint = mixture.log_joint(white)
    shares: Floats = weights * np.exp(joint - log_sum_exp(joint, axis=0))
    return shares


def _maximise(mixture: Mixture, points: Floats, weights: Floats, worth: float) -> Mixture:
    """One step of EM that keeps the old shape wherever the change could be sampling noise."""
    white, size = mixture.whiten(points), mixture.size
    shares = shares_of(mixture, white, weights)
    totals = shares.sum(axis=1)
    alive = np.flatnonzero(totals > LEAST_WEIGHT)
    mixture, white, totals = mixture.take(alive), white[alive], totals[alive]
    shares = shares[alive] / totals[:, None]
    counts = np.minimum(worth * totals, 1 / np.vecdot(shares, shares))
    shift = np.vecmat(shares, white)
    centred = white - shift[:, None]
    scatter = (centred.mT * shares[:, None]) @ centred
    # A part with few points keeps its old size, as if two more points had that size.
    level = (counts * np.trace(scatter, axis1=1, axis2=2) / size + 2) / (counts + 2)
    sphere = level[:, None, None] * np.eye(size)
    noise = size * (size + 1) * level**2 / counts
    doubt = noise / np.maximum(np.sum((scatter - sphere) ** 2, axis=(1, 2)), noise)
    doubt = np.maximum(doubt, 1 / (counts + 1))
    shift_noise = size * level / counts
    shift *= 1 - 0.5 * (shift_noise / np.maximum(np.vecdot(shift, shift), shift_noise))[:, None]
    scatter += doubt[:, None, None] * (sphere - scatter)
    return Mixture.matching(totals, shift, scatter).inside(mixture)


def _without_one(mixture: Mixture, points: Floats, weights: Floats, cost: float) -> list[Mixture]:
    """Without the part that would be missed least, unless its loss is plainly too great."""
    if len(mixture) == 1:
        return []
    owned = shares_of(mixture, mixture.whiten(points), np.ones(len(points)))
    loss = np.log1p(-mixture.weights) - np.log(np.maximum(1 - owned, 1e-300)) @ weights
    spare = np.argmin(loss)
    if loss[spare] > 5 * cost:
        return []
    return [mixture.take(np.delete(np.arange(len(mixture)), spare))]


def _with_one_split(mixture: Mixture, points: Floats, weights: Floats) -> list[Mixture]:
    """The most skewed part halved, in turn along its most skewed and its flattest direction."""
    white = mixture.whiten(points)
    shares = shares_of(mixture, white, weights)
    totals = shares.sum(axis=1)
    tame = np.clip(white, -4, 4)
    skews = [
        (each.T * share) @ (each[:, :, None] * each[:, None]).reshape(len(each), -1)
        for each, share in zip(tame, shares, strict=True)
    ]
    part = int(np.argmax([np.sum(skew**2) for skew in skews] / np.maximum(totals, 1e-300)))
    fourth = (tame[part].T * shares[part] * np.vecdot(tame[part], tame[part])) @ tame[part]
    directions = np.linalg.eigh([-skews[part] @ skews[part].T, fourth])[1][: mixture.size, :, 0]
    doubled = mixture.take(np.append(np.arange(len(mixture)), part))
    halved = np.append(mixture.weights, mixture.weights[part])
    halved[[part, -1]] /= 2
    splits = []
    for direction in directions:
        halves, squeeze = [part, -1], np.outer(direction, direction)
        means, roots, inverses = (
            x.copy() for x in (doubled.means, doubled.roots, doubled.inverse_roots)
        )
        means[halves] += np.outer([0.8, -0.8], mixture.roots[part] @ direction)
        roots[halves] -= (1 - SQUEEZE) * roots[part] @ squeeze
        inverses[halves] += (1 / SQUEEZE - 1) * squeeze @ inverses[part]
        volumes = doubled.log_volumes.copy()
        volumes[halves] += np.log(SQUEEZE)
        splits.append(Mixture(halved, means, roots, inverses, volumes))
    return splits
