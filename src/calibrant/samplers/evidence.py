"""The evidence, by bridge sampling between the posterior and a proposal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from calibrant.numerics.arrays import Floats
from calibrant.samplers.proposal import Proposal
from calibrant.target import Target, log_prior

FRESH_DRAWS = 500


class Evidence(NamedTuple):
    log_value: float
    error: float  # the standard error of the log


def bridge(
    target: Target,
    proposals: Sequence[Proposal],
    draws: Floats,
    log_posterior: Floats,
    worth: float,
    rng: Generator,
) -> Evidence:
    """`proposals` cover the coordinates block by block, and were not fitted to `draws`.

    `worth` is how many independent draws these equal.
    """

    def log_proposal(points: Floats) -> Floats:
        total: Floats = np.sum([each.log_density(points) for each in proposals], axis=0)
        return total

    fresh = np.resize(draws[0], (FRESH_DRAWS, target.size))
    for proposal in reversed(proposals):  # a block may depend on those after it
        fresh[:, proposal.block] = proposal.draw(fresh, rng)
    at_fresh = log_prior(fresh) + target.log_likelihood(fresh) - log_proposal(fresh)
    at_draws = log_posterior - log_proposal(draws)
    odds = np.log(worth / FRESH_DRAWS)
    log_value = float(np.median(at_draws))
    for _ in range(200):
        upward = expit(at_fresh - log_value + odds) + 1e-300
        downward = expit(log_value - at_draws - odds) + 1e-300
        change = np.log(upward.mean()) - np.log(downward.mean()) - odds
        log_value += change
        if abs(change) < 1e-6:
            break
    variance = np.var(upward / upward.mean()) / FRESH_DRAWS
    variance += np.var(downward / downward.mean()) / worth
    return Evidence(float(log_value), float(np.sqrt(variance)))
