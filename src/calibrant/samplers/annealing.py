"""Adaptive importance sampling from the prior to the posterior, reusing every point."""

from math import log

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.samplers.fitting import effective_count, refit, resample
from calibrant.samplers.mixture import Mixture
from calibrant.target import Target, log_prior

MOST_ROUNDS = 25


class Pool:
    """Every point tried so far, weighted as draws from the sum of all the proposals."""

    def __init__(self, target: Target, rng: Generator) -> None:
        self.target, self.rng = target, rng
        self.batch = int(np.clip(30 * target.size, 100, 600))
        self.proposal = Mixture.standard(target.size)
        self.points = np.empty((0, target.size))
        self.log_likelihood, self._log_proposed = np.empty(0), np.empty(0)
        self._all_proposals: Mixture | None = None

    def extend(self, proposal: Mixture) -> float:
        """Draws a batch, and returns the share of it that is effective for the posterior."""
        new = proposal.draw(self.batch, self.rng)
        log_likelihood = self.target.log_likelihood(new)
        earlier = [] if self._all_proposals is None else [self._all_proposals]
        self._all_proposals = Mixture.blend([*earlier, proposal], [1.0] * (len(earlier) + 1))
        self._log_proposed = np.append(
            np.logaddexp(self._log_proposed, proposal.log_density(self.points)),
            self._all_proposals.log_density(new),
        )
        self.points = np.vstack([self.points, new])
        self.log_likelihood = np.append(self.log_likelihood, log_likelihood)
        if not np.isfinite(log_likelihood).any():
            return 0.0
        ratios = log_prior(new) + log_likelihood - proposal.log_density(new)
        return effective_count(np.exp(ratios - ratios.max())) / self.batch

    @property
    def usable(self) -> bool:
        return bool(np.isfinite(self.log_likelihood).any())

    def weights(self, power: float = 1.0) -> Floats:
        """For the prior times the likelihood to this positive power."""
        ratios = log_prior(self.points) - self._log_proposed + power * self.log_likelihood
        weights: Floats = np.exp(ratios - ratios.max())
        return weights

    def pick(self, count: int, power: float = 1.0) -> Floats:
        return self.points[resample(self.weights(power), count, self.rng)]

    def anneal(self) -> list[float]:
        """Raises the likelihood's power as fast as the points allow. Returns the powers taken."""
        powers = [1e-300]
        while powers[-1] < 1 and len(powers) <= MOST_ROUNDS:
            powers.append(self._next_power(powers[-1]))
            self._adapt(powers[-1], changes=1)
            self.extend(self.proposal)
        return powers[1:]

    def settle(self) -> None:
        """Adapts to the posterior itself, for as long as that pays."""
        best = 0.0
        for attempt in range(8):
            self._adapt(1.0, changes=2)
            efficiency = self.extend(self.proposal)
            if efficiency > 0.5 or (attempt >= 2 and efficiency < 1.1 * best):
                break
            best = max(best, efficiency)
        self._adapt(1.0, changes=2)

    def _next_power(self, power: float) -> float:
        wanted = 0.3 * self.batch
        if effective_count(self.weights()) >= wanted:
            return 1.0
        base = log_prior(self.points) - self._log_proposed
        low, high = log(power), 0.0
        while high - low > 0.05:
            middle = (low + high) / 2
            ratios = base + np.exp(middle) * self.log_likelihood
            enough = effective_count(np.exp(ratios - ratios.max())) >= wanted
            low, high = (middle, high) if enough else (low, middle)
        return float(np.exp(low))

    def _adapt(self, power: float, changes: int) -> None:
        weights = self.weights(power)
        if effective_count(weights) < 0.2 * self.batch:
            # A few heavy points would collapse the proposal onto themselves.
            positive = np.sort(weights[weights > 0])
            weights = np.minimum(weights, positive[-min(self.batch // 10, len(positive))])
            weights /= weights.max()
        worth = effective_count(weights)
        self.proposal = refit(self.proposal, self.points, weights, worth, changes, self.rng)
