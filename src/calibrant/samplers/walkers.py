"""Independent Metropolis walkers, advanced side by side so that each step is one batch."""

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Mask
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.mover import Mover, Offer
from calibrant.target import Batched, Target, log_prior


class Walkers:
    """Their points, with each term's response, preparation and log likelihood kept up to date."""

    def __init__(self, target: Target, points: Floats, proposals: tuple[Mixture, ...]) -> None:
        self.target = self._evaluated = target
        if target.on_device:
            from calibrant.samplers.device import compiled

            self._evaluated = compiled(target)
        self._moving_terms = [index for index, term in enumerate(target.terms) if term.size]
        blocks = [slice(0, target.shared), *(target.own[index] for index in self._moving_terms)]
        self.movers = [Mover(*pair) for pair in zip(blocks, proposals, strict=True)]
        self.shared_moves = 2 if self._moving_terms else 1  # in a sweep: the terms cost far more
        self.place(points)

    def place(self, points: Floats) -> None:
        self.points = points.copy()
        self._responses = list(self._evaluated.respond(points[:, : self.target.shared]))
        self._prepared = self._evaluated.prepare(points)
        self._terms = self._log_likelihoods(self._responses, self._prepared)

    @property
    def log_posterior(self) -> Floats:
        density: Floats = self._terms.sum(axis=0) + log_prior(self.points)
        return density

    def sweep(self, rng: Generator) -> None:
        for _ in range(self.shared_moves):
            self._move_shared(rng)
        terms = list(zip(self._moving_terms, self.movers[1:], strict=True))
        if terms and self.movers[0].proposal.transport:
            self._move_together(*terms.pop(rng.integers(len(terms))), rng)
        for index, mover in terms:
            self._move_term(index, mover, rng)

    def _log_likelihoods(self, responses: list[Batched], prepared: list[Batched]) -> Floats:
        misfits = self._evaluated.misfits(responses, prepared)
        return np.array([misfit.log_density for misfit in misfits])

    def _move_shared(self, rng: Generator) -> None:
        mover = self.movers[0]
        self._try(mover, mover.propose(self.points, rng), self._prepared, rng)

    def _move_together(self, index: int, mover: Mover, rng: Generator) -> None:
        """The shared coordinates follow a term's, which a funnel's neck would otherwise pin."""
        offer, shared = mover.propose(self.points, rng), self.movers[0].proposal
        before = log_prior(offer.points)
        offer.points[:, shared.block], stretch = shared.carry(self.points, offer.points)
        offer.log_ratio[:] += stretch + log_prior(offer.points) - before
        prepared = self._prepared.copy()
        prepared[index] = self._evaluated.terms[index].prepare(offer.points[:, mover.block])
        accepted = self._try(mover, offer, prepared, rng)
        self._prepared[index] = _keep(self._prepared[index], prepared[index], accepted)

    def _try(self, mover: Mover, offer: Offer, prepared: list[Batched], rng: Generator) -> Mask:
        responses = list(self._evaluated.respond(offer.points[:, : self.target.shared]))
        terms = self._log_likelihoods(responses, prepared)
        accepted = mover.decide(offer, terms.sum(axis=0) - self._terms.sum(axis=0), rng)
        self.points[accepted], self._terms[:, accepted] = offer.points[accepted], terms[:, accepted]
        for index in self._moving_terms:
            self._responses[index] = _keep(self._responses[index], responses[index], accepted)
        return accepted

    def _move_term(self, index: int, mover: Mover, rng: Generator) -> None:
        term, offer = self._evaluated.terms[index], mover.propose(self.points, rng)
        prepared = term.prepare(offer.points[:, mover.block])
        value = term.misfit(self._responses[index], prepared).log_density
        accepted = mover.decide(offer, value - self._terms[index], rng)
        self.points[accepted] = offer.points[accepted]
        self._terms[index, accepted] = value[accepted]
        self._prepared[index] = _keep(self._prepared[index], prepared, accepted)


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
