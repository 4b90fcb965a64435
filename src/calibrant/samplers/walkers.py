"""Independent Metropolis walkers, advanced side by side so that each step is one batch."""

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Indices, Mask
from calibrant.samplers.fitting import refit
from calibrant.samplers.mixture import Mixture
from calibrant.target import Batched, Target, log_prior

STRIDES = np.array([1.0, 0.6, 0.25, 0.08, 0.02])  # one is an independent draw
# Local moves free a walker from a point that the mixture underrates; independent ones change mode.
LEAST_ODDS = np.array([0.1, 0.05, 0.02, 0.005, 0.005])


class Mover:
    """Proposes moves for one block of coordinates, and learns between stretches which pay."""

    def __init__(self, block: slice, found: Mixture) -> None:
        self.block = block
        self.found = self.fitted = self.mixture = found
        self.odds = LEAST_ODDS + (1 - LEAST_ODDS.sum()) * np.array([0.9, 0.1, 0, 0, 0])
        self._tried, self._accepted = np.zeros(len(STRIDES)), np.zeros(len(STRIDES))

    def propose(self, points: Floats, rng: Generator) -> tuple[Floats, Floats, Indices]:
        """New coordinates, the log ratio of all but the likelihood, and the strides used."""
        kinds = np.searchsorted(np.cumsum(self.odds[:-1]), rng.random(len(points)))
        old = points[:, self.block]
        new = self.mixture.move(old, STRIDES[kinds], rng)
        both = np.vstack([new, old])
        ratios = log_prior(both) - self.mixture.log_density(both)
        return new, ratios[: len(new)] - ratios[len(new) :], kinds

    def record(self, kinds: Indices, accepted: Mask) -> None:
        self._tried += np.bincount(kinds, minlength=len(STRIDES))
        self._accepted += np.bincount(kinds, accepted, minlength=len(STRIDES))

    @property
    def acceptance(self) -> float:
        """Of independent draws."""
        return float(self._accepted[0] / max(self._tried[0], 1))

    def adapt(self, points: Floats, worth: float, rng: Generator) -> None:
        jumps = (self._accepted + 0.1) / (self._tried + 1) * np.minimum(STRIDES, 1) ** 2
        jumps[1:] /= 2  # a Crank-Nicolson step of stride s decorrelates by about s² / 2
        self.odds = LEAST_ODDS + (1 - LEAST_ODDS.sum()) * jumps**2 / np.sum(jumps**2)
        self._tried[:] = self._accepted[:] = 0
        self.fitted = refit(self.fitted, points[:, self.block], np.ones(len(points)), worth, 4, rng)
        # What the search found stays on offer, in case no walker has visited a minor mode lately.
        self.mixture = Mixture.blend([self.fitted, self.found], [0.95, 0.05])


class Walkers:
    """Their points, with each term's response, preparation and log likelihood kept up to date."""

    def __init__(self, target: Target, points: Floats, proposals: tuple[Mixture, ...]) -> None:
        self.target = target
        self._moving_terms = [index for index, term in enumerate(target.terms) if term.size]
        blocks = [slice(target.shared), *(target.own[index] for index in self._moving_terms)]
        self.movers = [Mover(*pair) for pair in zip(blocks, proposals, strict=True)]
        self.place(points)

    def place(self, points: Floats) -> None:
        self.points = points.copy()
        self._responses = list(self.target.respond(points[:, : self.target.shared]))
        self._prepared = self.target.prepare(points)
        self._terms = self._log_likelihoods(self._responses)

    @property
    def log_posterior(self) -> Floats:
        density: Floats = self._terms.sum(axis=0) + log_prior(self.points)
        return density

    def sweep(self, rng: Generator) -> None:
        # Beside a move of the terms, a move of the shared coordinates is cheap: make two.
        for _ in range(2 if self._moving_terms else 1):
            self._move_shared(rng)
        for index, mover in zip(self._moving_terms, self.movers[1:], strict=True):
            self._move_term(index, mover, rng)

    def _log_likelihoods(self, responses: list[Batched]) -> Floats:
        misfits = self.target.misfits(responses, self._prepared)
        return np.array([misfit.log_density for misfit in misfits])

    def _move_shared(self, rng: Generator) -> None:
        mover = self.movers[0]
        new, log_ratio, kinds = mover.propose(self.points, rng)
        responses = list(self.target.respond(new))
        terms = self._log_likelihoods(responses)
        gain = terms.sum(axis=0) - self._terms.sum(axis=0)
        accepted = self._decide(mover, new, log_ratio + gain, kinds, rng)
        self._terms[:, accepted] = terms[:, accepted]
        for index in self._moving_terms:
            self._responses[index] = _keep(self._responses[index], responses[index], accepted)

    def _move_term(self, index: int, mover: Mover, rng: Generator) -> None:
        term = self.target.terms[index]
        new, log_ratio, kinds = mover.propose(self.points, rng)
        prepared = term.prepare(new)
        value = term.misfit(self._responses[index], prepared).log_density
        accepted = self._decide(mover, new, log_ratio + value - self._terms[index], kinds, rng)
        self._terms[index, accepted] = value[accepted]
        self._prepared[index] = _keep(self._prepared[index], prepared, accepted)

    def _decide(
        self, mover: Mover, new: Floats, log_ratio: Floats, kinds: Indices, rng: Generator
    ) -> Mask:
        accepted: Mask = -rng.standard_exponential(len(new)) < log_ratio
        self.points[accepted, mover.block] = new[accepted]
        mover.record(kinds, accepted)
        return accepted


def _keep(old: Batched, new: Batched, accepted: Mask) -> Batched:
    """`old` with the accepted rows of `new`, in place where it can be written to."""
    if old is None:
        return None
    if isinstance(old, tuple):
        fields = [_keep(*pair, accepted) for pair in zip(old, new, strict=True)]
        return type(old)(*fields) if hasattr(old, "_fields") else tuple(fields)
    old = old if old.flags.writeable else old.copy()
    np.copyto(old, new, where=accepted.reshape(-1, *[1] * (old.ndim - 1)))
    return old
