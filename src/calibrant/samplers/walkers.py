"""Independent Metropolis walkers, advanced side by side so that each step is one batch."""

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Mask
from calibrant.samplers.funnel import Funnel
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.mover import Mover, Offer
from calibrant.target import Batched, Target, log_prior

WIDEST_LINEARISED = 12  # shared coordinates; each costs every term's move another misfit


class Walkers:
    """Their points, with each term's response, preparation and log likelihood kept up to date."""

    def __init__(self, target: Target, points: Floats, proposals: tuple[Mixture, ...]) -> None:
        self.target = self._evaluated = target
        if target.on_device:
            from calibrant.samplers.device import compiled

            self._evaluated = compiled(target)
        self._moving_terms = [index for index, term in enumerate(target.terms) if term.size]
        blocks = [slice(0, target.shared), *(target.own[index] for index in self._moving_terms)]
        self._linearises = target.quick_misfits and target.shared <= WIDEST_LINEARISED
        # Without a funnel, the shared coordinates must learn how they follow the terms' own.
        follows = bool(self._moving_terms) and not self._linearises
        self.movers = [
            Mover(block, proposal, follows and not block.start)
            for block, proposal in zip(blocks, proposals, strict=True)
        ]
        # In a sweep. The terms cost far more, and most of all beside a direct simulator.
        self.shared_moves = (4 if self._linearises else 2) if self._moving_terms else 1
        self._funnel: Funnel | None = None
        self._sweeps = 0
        self.place(points)

    def place(self, points: Floats) -> None:
        self.points = points.copy()
        self._responses = list(self._evaluated.respond(points[:, : self.target.shared]))
        self._prepared = self._evaluated.prepare(points)
        self._terms = self._log_likelihoods(self._responses, self._prepared)
        self.linearise()

    def linearise(self) -> None:
        """About what the shared coordinates have last learnt."""
        if self._linearises and self._moving_terms:
            self._funnel = Funnel(self._evaluated, self.movers[0].plain, self._prepared)

    @property
    def log_posterior(self) -> Floats:
        density: Floats = self._terms.sum(axis=0) + log_prior(self.points)
        return density

    def sweep(self, rng: Generator) -> None:
        shared, count = self.movers[0], len(self._moving_terms)
        for turn in range(self.shared_moves):
            if turn == 1 and self._funnel:
                drawn = self._funnel.redraw(self.points[:, shared.block], rng)
                offer = shared.offer(self.points, *drawn, np.zeros(len(self.points), np.intp))
            else:
                offer = shared.propose(self.points, rng)
            self._try(shared, offer, self._prepared, rng)
        self._sweeps += 1
        for turn, (index, mover) in enumerate(
            zip(self._moving_terms, self.movers[1:], strict=True)
        ):
            # A funnel misleads where the simulator is far from linear, so it rests in turn.
            if self._funnel:
                together = turn != self._sweeps % (count + 1)
            else:
                together = turn == self._sweeps % count and bool(shared.proposal.transport)
            self._move_term(index, mover, together, rng)

    def _log_likelihoods(self, responses: list[Batched], prepared: list[Batched]) -> Floats:
        misfits = self._evaluated.misfits(responses, prepared)
        return np.array([misfit.log_density for misfit in misfits])

    def _move_term(self, index: int, mover: Mover, together: bool, rng: Generator) -> None:
        """`together` with the shared coordinates, which a funnel's neck would otherwise pin."""
        term, offer = self._evaluated.terms[index], mover.propose(self.points, rng)
        prepared = self._prepared.copy()
        prepared[index] = term.prepare(offer.points[:, mover.block])
        if self._funnel:
            self._funnel.offer(index, prepared[index])
        if together:
            self._carry(offer)
            accepted = self._try(mover, offer, prepared, rng)
        else:
            value = term.misfit(self._responses[index], prepared[index]).log_density
            accepted = mover.decide(offer, value - self._terms[index], rng)
            self.points[accepted] = offer.points[accepted]
            self._terms[index, accepted] = value[accepted]
        self._prepared[index] = _keep(self._prepared[index], prepared[index], accepted)
        if self._funnel:
            self._funnel.keep(accepted)

    def _carry(self, offer: Offer) -> None:
        shared, before = self.movers[0].proposal, log_prior(offer.points)
        offer.points[:, shared.block], stretch = (
            self._funnel.carry(self.points[:, shared.block])
            if self._funnel
            else shared.carry(self.points, offer.points)
        )
        offer.log_ratio[:] += stretch + log_prior(offer.points) - before

    def _try(self, mover: Mover, offer: Offer, prepared: list[Batched], rng: Generator) -> Mask:
        responses = list(self._evaluated.respond(offer.points[:, : self.target.shared]))
        terms = self._log_likelihoods(responses, prepared)
        accepted = mover.decide(offer, terms.sum(axis=0) - self._terms.sum(axis=0), rng)
        self.points[accepted], self._terms[:, accepted] = offer.points[accepted], terms[:, accepted]
        for index in self._moving_terms:
            self._responses[index] = _keep(self._responses[index], responses[index], accepted)
        return accepted


def _keep(old: Batched, new: Batched, accepted: Mask) -> Batched:
    """`old` with the accepted rows of `new`, in place where it can be written to."""
    if old is None:
        return None
    if isinstance(old, tuple):
        fields = [_keep(*pair, accepted) for pair in zip(old, new, strict=True)]
        return type(old)(*fields) if hasattr(old, "_fields") else tuple(fields)
    if not isinstance(old, np.ndarray):  # it is kept on a GPU
        return old.taking(new, accepted)
    old = old if old.flags.writeable else old.copy()
    np.copyto(old, new, where=accepted.reshape(-1, *[1] * (old.ndim - 1)))
    return old
