"""Proposes moves for one block of coordinates, and learns between stretches what to propose."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Indices, Mask
from calibrant.samplers.fitting import condense, enclosing, merit, refit, refit_moved
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.proposal import Proposal
from calibrant.samplers.subdividing import subdivided
from calibrant.samplers.transport import fit_transport
from calibrant.target import log_prior

STRIDES = np.array([1.0, 0.6, 0.25, 0.08, 0.02])  # one is an independent draw
# Local moves free a walker from a point that the mixture underrates; independent ones change mode.
LEAST_ODDS = np.array([0.1, 0.04, 0.02, 0.005, 0.005])
RESERVE_TURN = 12  # one move in this many
REMEMBERED_MOVES = 250
BENT_ALLOWANCE = 0.6  # nats: a mixture flatters its own points, and a transport reaches further
SCOUTED_WEIGHT = 0.15
# The power of a point's rarity that it counts by: in a plain block, a curved one, a curved whole.
OUTREACH = (0.3, 0.5, 0.8)
# After so many lessons that found no transport, none is sought while the acceptance is easy.
PATIENCE, EASY_ACCEPTANCE = 2, 0.2
LEAST_BEND = 1.0  # nats over an ellipsoid; a slighter bend is better left to the mixture
THIN = 0.15  # as between two coordinates with a correlation of 0.98


class Offer(NamedTuple):
    points: Floats  # whole, with the block moved
    log_ratio: Floats  # of all but the likelihood
    kinds: Indices  # of stride
    origins: Floats  # the block before the move


class Mover:
    def __init__(self, block: slice, found: Mixture, follows: bool = False) -> None:
        """If it `follows`, it learns how the block depends on the coordinates after it."""
        self.block, self.follows = block, follows
        self.found = self.plain = found
        self.proposal = self.reserve = Proposal(block, found)
        self.curved = len(found) > 1  # one Student-t does not describe the block
        self.ridged = False  # it is thin, or much bent
        self._odds = LEAST_ODDS + (1 - LEAST_ODDS.sum()) * np.array([1.0, 0, 0, 0, 0])
        self._offers: deque[tuple[Offer, Floats]] = deque(maxlen=REMEMBERED_MOVES)
        self._turn = 0
        self._patience = 0 if block.start else PATIENCE  # a term's own are seldom far from straight
        self._bent: Proposal | None = None  # takes every other move, even if it fits less well
        # Points that every fit must cover: the search's for good, and the latest scouts'.
        self.outskirts: list[Floats] = []
        self.scouted: deque[Floats] = deque(maxlen=4)

    def propose(self, points: Floats, rng: Generator) -> Offer:
        self._turn += 1
        proposal = self.proposal if self._turn % 2 else self._bent or self.proposal
        proposal = proposal if self._turn % RESERVE_TURN else self.reserve
        kinds = np.searchsorted(np.cumsum(self._odds[:-1]), rng.random(len(points)))
        return self.offer(points, *proposal.move(points, STRIDES[kinds], rng), kinds)

    def offer(self, points: Floats, new: Floats, fall: Floats, kinds: Indices) -> Offer:
        """Of a `new` block, whose proposal's log density is less by `fall` than the old one's."""
        moved = points.copy()
        moved[:, self.block] = new
        log_ratio = fall + log_prior(moved) - log_prior(points)
        return Offer(moved, log_ratio, kinds, points[:, self.block].copy())

    def decide(self, offer: Offer, gain: Floats, rng: Generator) -> Mask:
        """Which walkers move, given their gain in log likelihood."""
        chances = np.fmax(np.exp(np.minimum(offer.log_ratio + gain, 0)), 0)
        self._offers.append((offer, chances))
        return rng.random(len(chances)) < chances

    @property
    def acceptance(self) -> float:
        """Of independent draws."""
        return float(self._acceptances()[0])

    def reach(self, tail: float) -> float:
        """How readily walkers leave the worst tail of this mass, beside how readily they move.

        Where a proposal falls short, its density fades before the posterior's does. That shows
        at the outermost points visited, well before any walker gets far enough to stick.
        """
        origins = np.vstack([offer.origins[offer.kinds == 0] for offer, _ in self._offers])
        chances = np.concatenate([chances[offer.kinds == 0] for offer, chances in self._offers])
        outermost, ranked = max(int(tail * len(chances)), 10), chances[np.argsort(origins, axis=0)]
        tails = np.append(ranked[:outermost].sum(axis=0), ranked[-outermost:].sum(axis=0))
        return float(tails.min() / outermost / self.acceptance)

    def thinness(self, visited: Floats) -> float:
        """The log of how much more room one ellipsoid would take than the proposal does."""
        own = visited[:, self.block]
        ellipsoid = enclosing(own, np.full(len(own), 1 / len(own)))
        return float(np.median(self.proposal.log_density(visited) - ellipsoid.log_density(own)))

    def adapt(self, visited: Floats, worth: float, sound: Mask, rng: Generator) -> None:
        """`visited` equal `worth` independent draws, and come from the `sound` walkers."""
        easy, jumps = self.acceptance > EASY_ACCEPTANCE, self._acceptances() * STRIDES**2
        jumps[1:] /= 2  # a Crank-Nicolson step of stride s decorrelates by about s² / 2
        self._odds = LEAST_ODDS + (1 - LEAST_ODDS.sum()) * jumps**2 / np.sum(jumps**2)
        # Offers count by their chance. Most of what is known of the far tails was turned down.
        offered = np.vstack([offer.points[sound] for offer, _ in self._offers])
        chances = np.concatenate([chances[sound] for _, chances in self._offers])
        self._offers.clear()
        likely = chances > 1e-4
        points = np.vstack([visited, offered[likely]])
        weights = np.append(np.full(len(visited), len(offered) / len(visited)), chances[likely])
        _, first, same = np.unique(points[:, self.block.start], True, True)
        points, weights = points[first], np.bincount(same, weights)
        worth = max(worth, chances.sum() / 4)
        alone = self.found.size == points.shape[1]
        lean = OUTREACH[self.curved + (self.curved and alone)]
        weights *= _rarity(points[:, self.block], weights, worth) ** lean
        points, weights = condense(points, weights, worth, rng)
        if scouts := sum(map(len, covered := [*self.outskirts, *self.scouted])):
            points = np.vstack([points, *covered])
            weights = np.append(weights, np.full(scouts, SCOUTED_WEIGHT / scouts))
        weights /= weights.sum()
        own = points[:, self.block]
        # A close fit to part of a thin ridge hides the rest, and its slightest bend matters.
        thin = _narrowest(own, weights) < THIN
        self._fit_plain(own, weights, worth, thin, rng)
        if (any_bend := thin or self.follows) or self._patience > 0 or not easy:
            self._fit_bent(points, weights, worth, any_bend, rng)
            self._patience = PATIENCE if self._bent else self._patience - 1
        self.ridged = thin or self._bent is not None

    def _acceptances(self) -> Floats:
        kinds = np.concatenate([offer.kinds for offer, _ in self._offers])
        chances = np.concatenate([chances for _, chances in self._offers])
        tried = np.bincount(kinds, minlength=len(STRIDES))
        rates: Floats = (np.bincount(kinds, chances, len(STRIDES)) + 0.1) / (tried + 1)
        return rates

    def _fit_plain(
        self, own: Floats, weights: Floats, worth: float, thin: bool, rng: Generator
    ) -> None:
        changes = 2 if self.proposal is self._bent else 3  # a mere reserve is worth less work
        self.plain = refit(self.plain, own, weights, worth, changes, rng)
        fitted = self.plain.guarded() if thin else subdivided(self.plain, own, weights, worth, rng)
        self.proposal = Proposal(self.block, fitted)
        # What the search found stays on offer, in case no walker has visited a minor mode lately.
        self.reserve = Proposal(self.block, Mixture.blend([self.plain, self.found], [0.7, 0.3]))
        self.curved, self._bent = len(self.plain) > 1, None

    def _fit_bent(
        self, points: Floats, weights: Floats, worth: float, any_bend: bool, rng: Generator
    ) -> None:
        own, size = points[:, self.block], self.found.size
        seen = points if self.follows else own
        # A point where a walker stuck says no more of the ridge's course than any other.
        even = np.minimum(weights, 3 * np.median(weights))
        transport = fit_transport(seen, even / even.sum(), worth, size)
        if not transport.shears:
            return
        straight, log_volume = transport.straighten(seen)
        straight, self.curved = straight[:, :size], True
        mixture = refit_moved(self.plain, own, straight, weights, worth, rng)
        cost = weights @ log_volume + (transport.terms - size * len(transport.shears)) / worth
        bent = merit(mixture, straight, weights, worth) - cost
        ellipsoid = merit(enclosing(own, weights), own, weights, worth)
        if not any_bend and bent < ellipsoid + LEAST_BEND:
            return
        self._bent = Proposal(self.block, mixture.guarded(), transport)
        if bent + BENT_ALLOWANCE > merit(self.plain, own, weights, worth):
            self.proposal = self._bent


def _narrowest(points: Floats, weights: Floats) -> float:
    """The least sd in any direction, once each coordinate has an sd of one."""
    root = enclosing(points, weights).roots[0]
    return float(np.linalg.svdvals(root / np.linalg.norm(root, axis=1, keepdims=True))[-1])


def _rarity(points: Floats, weights: Floats, worth: float) -> Floats:
    """About one over the share of the weight that lies further out, along some coordinate.

    A proposal that leans towards such points overshoots the ends of a ridge, and so finds more.
    """
    order = np.argsort(points, axis=0)
    shares = (weights / weights.sum())[order]
    below = np.cumsum(shares, axis=0) - shares / 2
    rarity = np.empty_like(points)
    np.put_along_axis(rarity, order, 1 / (np.minimum(below, 1 - below) + 1 / worth), axis=0)
    mean: Floats = rarity.mean(axis=1)
    return mean
