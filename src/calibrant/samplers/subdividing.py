"""Follows a posterior's skew more closely than its points would bear out for any one mixture.

Each part is cut into pieces several times over, from random starts. One such cut fits the points'
noise too, but in their average the noise largely cancels.
"""

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.samplers.fitting import resample, shares_of
from calibrant.samplers.mixture import Mixture

PIECES = 24  # about, over all parts and cuts
STEPS = 10  # of EM
WIDEST = 16  # coordinates; in more, the pieces' noise costs more than their fit gains
WHOLE_SHARE = 0.1  # left to the parts themselves


def subdivided(
    mixture: Mixture, points: Floats, weights: Floats, worth: float, rng: Generator
) -> Mixture:
    """Guarded. The weights add up to one, and the points equal `worth` independent ones."""
    if mixture.size > WIDEST:
        return mixture.guarded()
    white, parts = mixture.whiten(points), []
    for index, shares in enumerate(shares_of(mixture, white, weights)):
        part, own, total = mixture.take(np.array([index])), shares > 1e-3 * weights, shares.sum()
        pieces = round(1.1 * (worth * total / mixture.size) ** 0.4)
        if pieces > 1:
            shape = max(round(PIECES * total / pieces), 2), pieces
            cut = _cut(white[index, own], shares[own] / total, worth * total, shape, rng)
            part = cut.inside(part)
        parts.append(part)
    fine = Mixture.blend(parts, mixture.weights.tolist())
    return Mixture.blend([fine, mixture], [1 - WHOLE_SHARE, WHOLE_SHARE]).guarded(mixture)


def _cut(
    white: Floats, weights: Floats, worth: float, shape: tuple[int, int], rng: Generator
) -> Mixture:
    """The average of `shape` [cuts, pieces], for points in one part's own coordinates."""
    (cuts, pieces), size = shape, white.shape[1]
    centres = white[np.stack([resample(weights, pieces, rng) for _ in range(cuts)])]
    joint = (centres @ white.T - np.vecdot(centres, centres)[..., None] / 2) / 2
    squares = (white[:, :, None] * white[:, None]).reshape(len(white), -1)
    # A piece keeps its part's shape, as if so many more points had that shape.
    doubt = size * (size + 3) / 12
    for _ in range(STEPS):
        shares = np.exp(joint - joint.max(axis=1, keepdims=True))
        shares *= weights / shares.sum(axis=1, keepdims=True)
        shares = shares.reshape(cuts * pieces, -1)
        totals = shares.sum(axis=1, keepdims=True) + 1e-12
        counts, means = worth * totals, shares @ white / totals
        scatter = (shares @ squares / totals).reshape(-1, size, size)
        scatter -= means[:, :, None] * means[:, None]
        scatter += (doubt / (counts + doubt))[..., None] * (np.eye(size) - scatter)
        mixture = Mixture.matching(totals[:, 0], means * counts / (counts + 1), scatter)
        joint = mixture.log_joint(mixture.whiten(white)).reshape(cuts, pieces, -1)
    return mixture
