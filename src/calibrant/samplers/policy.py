"""Chooses a sampler, starts it, and hands back its draws."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.progress import SILENT, Progress
from calibrant.samplers.evidence import Evidence, bridge
from calibrant.samplers.goal import Goal
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.proposal import Proposal
from calibrant.samplers.record import CHAINS, Record, Stretch
from calibrant.samplers.search import Region, search, widened
from calibrant.samplers.walk import walk
from calibrant.samplers.walkers import Walkers
from calibrant.target import Target

WIDEST_WITHOUT_GRADIENTS = 12  # unknowns
DRAWS_PER_TRAJECTORY = 25  # what one move by gradients takes of the budget


@dataclass(frozen=True)
class Posterior:
    chains: Floats  # [chains, draws, coordinates]
    log_posterior: Floats  # [chains, draws]
    rhat: Floats  # of each of the goal's values; NaN for one that never varies
    ess: Floats
    mixed: bool  # the goal is met
    proposals: tuple[Mixture, ...]
    confirmed: bool = True  # more than one independent restart led here
    fitted: tuple[Proposal, ...] = ()  # closer to the posterior than `proposals`, if given

    @property
    def draws(self) -> Floats:
        return self.chains.reshape(-1, self.chains.shape[-1])

    @property
    def converged(self) -> bool:
        return self.mixed and self.confirmed

    def evidence(self, target: Target, rng: Generator) -> Evidence:
        if not self.proposals:
            return Evidence(np.nan, np.nan)
        worth = float(np.clip(np.nanmin(self.ess, initial=np.inf), 1, self.log_posterior.size))
        proposals = self.fitted or (Proposal(slice(0, target.size), self.proposals[0]),)
        with np.errstate(all="ignore"):
            return bridge(target, proposals, self.draws, self.log_posterior.ravel(), worth, rng)


def sample(
    target: Target,
    goal: Goal,
    rng: Generator,
    progress: Progress = SILENT,
    start: Region | Floats | None = None,
) -> Posterior:
    """`start` is a region to take the place of the search, or points for it to try as well."""
    if target.traceable and target.size > WIDEST_WITHOUT_GRADIENTS:
        return _sample_by_gradients(target, goal, rng, progress, start)
    wanted = min(np.clip(goal.ess // 32, 16, 128), 4 * target.batch_limit, goal.budget // 16)
    count = CHAINS * max(int(wanted) // CHAINS, 1)
    with np.errstate(all="ignore"):
        if not isinstance(start, Region):
            progress.start("Searching for the posterior")
            start = search(target, count, rng, start)
        elif start.restarts is None:
            start = widened(target, start)
        progress.start("Sampling", goal.ess)
        walkers = Walkers(target, np.resize(start.points, (count, target.size)), start.proposals)
        if start.outskirts is not None and walkers.movers[0].curved:
            walkers.movers[0].outskirts.append(start.outskirts)
        verdict = walk(walkers, goal, rng, progress)
        stretch, mixed = verdict.stretch, verdict.shortfall <= 1
        confirmed = start.restarts is None or _confirmed(target, stretch, start.restarts)
    if not mixed and target.traceable and goal.max_draws is None:
        # Walkers can stick in a curved tail, which trajectories follow.
        return _sample_by_gradients(target, goal, rng, progress, stretch.chains[0, -1])
    proposals = tuple(mover.reserve.mixture for mover in walkers.movers)
    fitted = tuple(mover.proposal for mover in walkers.movers)
    return Posterior(*_figures(stretch), mixed, proposals, confirmed, fitted)


def _sample_by_gradients(
    target: Target, goal: Goal, rng: Generator, progress: Progress, start: Region | Floats | None
) -> Posterior:
    from calibrant.samplers.gradient import GradientWalkers

    walkers = GradientWalkers(target, CHAINS)
    record, budget = Record(walkers, goal), max(goal.budget // CHAINS // DRAWS_PER_TRAJECTORY, 8)
    with np.errstate(all="ignore"):
        best = np.atleast_2d(start)[0] if isinstance(start, np.ndarray) else start
        walkers.warm_up(best, rng, progress)
        progress.start("Sampling", goal.ess)
        more, done = max(goal.ess // CHAINS, 8), 0.0
        while True:
            for _ in range(min(more, budget - record.sweeps)):
                record.sweep(rng)
                progress.update(int(min(done, goal.ess)), "effective draws")
            stretch = record.stretch(0)
            done, mixed = stretch.least_ess, stretch.shortfall <= 1
            if mixed or record.sweeps >= budget:
                return Posterior(*_figures(stretch), mixed, walkers.proposals, walkers.confirmed)
            more = ceil(stretch.sweeps * np.clip(stretch.shortfall - 1, 0.15, 0.5))


def _figures(stretch: Stretch) -> tuple[Floats, Floats, Floats, Floats]:
    return stretch.chains, stretch.log_posterior, stretch.rhat, stretch.ess


def _confirmed(target: Target, stretch: Stretch, restarts: Floats) -> bool:
    """Whether a second restart also ended as high as the posterior's own draws lie."""
    draws = stretch.chains.reshape(-1, target.size)
    given = target.shared_given(draws[np.argmax(stretch.log_posterior)])
    typical = draws[:: max(len(draws) // 40, 1), : target.shared]
    floor = given.posterior_misfit(typical).log_density.min()
    return bool(np.sum(given.posterior_misfit(restarts).log_density >= floor) >= 2)
