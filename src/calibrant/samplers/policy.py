"""Drives the walkers until the effective sample size and R-hat hold, or the budget ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats
from calibrant.progress import SILENT, Progress
from calibrant.samplers.diagnostics import bulk_ess, rhat_and_ess
from calibrant.samplers.evidence import Evidence, bridge
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.proposal import Proposal
from calibrant.samplers.scouting import scout
from calibrant.samplers.search import Region, search, widened
from calibrant.samplers.tails import WideTarget, spread_ess, tail_ess
from calibrant.samplers.walkers import Walkers
from calibrant.target import Target

if TYPE_CHECKING:
    from calibrant.samplers.gradient import GradientWalkers

CHAINS = 4
WIDEST_WITHOUT_GRADIENTS = 12  # unknowns
RHAT_LIMIT = 1.01
BUDGET_PER_EFFECTIVE_DRAW = 500
DRAWS_PER_TRAJECTORY = 25  # what one move by gradients takes of the budget
BURN_IN = 8  # sweeps
SPREAD_SHARE = 0.4  # of the effective sample size, asked also of the variances and the tails
LEAST_REACH = 0.55  # with less, the walkers must make up for it by their number of sweeps
TAIL_SWEEPS = 60  # over the reach
SCOUTED_THINNESS = 0.6  # nats
CURVED_ROUNDS = 2  # of learning, before the tails of a curved posterior are trusted


@dataclass(frozen=True)
class Goal:
    ess: int
    counted: int  # the effective sample size is asked of this many leading values
    values: Callable[[Floats], Floats] = field(default=lambda z: z)  # what is diagnosed
    rhat: float = RHAT_LIMIT  # asked of every value
    max_draws: int | None = None

    @property
    def budget(self) -> int:
        return self.max_draws or BUDGET_PER_EFFECTIVE_DRAW * max(self.ess, 400)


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
    """`start` is a region to take the place of the search, or a point for it to try as well."""
    if target.traceable and target.size > WIDEST_WITHOUT_GRADIENTS:
        return _sample_by_gradients(target, goal, rng, progress, start)
    wanted = min(np.clip(goal.ess // 32, 16, 128), target.batch_limit, goal.budget // 16)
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
            walkers.movers[0].scouted.append(np.unique(start.outskirts, axis=0))
        stretch = _walk(walkers, goal, rng, progress)
        confirmed = start.restarts is None or _confirmed(target, stretch, start.restarts)
    chains, log_posterior = stretch.chains()
    if stretch.shortfall > 1 and target.traceable and goal.max_draws is None:
        # Walkers can stick in a curved tail, which trajectories follow.
        return _sample_by_gradients(target, goal, rng, progress, chains[0, -1])
    proposals = tuple(mover.reserve.mixture for mover in walkers.movers)
    fitted = tuple(mover.proposal for mover in walkers.movers)
    figures = stretch.rhat, stretch.ess, stretch.shortfall <= 1
    return Posterior(chains, log_posterior, *figures, proposals, confirmed, fitted)


def _sample_by_gradients(
    target: Target, goal: Goal, rng: Generator, progress: Progress, start: Region | Floats | None
) -> Posterior:
    from calibrant.samplers.gradient import GradientWalkers

    walkers = GradientWalkers(target, CHAINS)
    stretch, budget = _Stretch(walkers, goal), max(goal.budget // CHAINS // DRAWS_PER_TRAJECTORY, 8)

    def report(_: int) -> None:
        progress.update(min(int(stretch.least_ess), goal.ess), "effective draws")

    with np.errstate(all="ignore"):
        walkers.warm_up(start, rng, progress)
        progress.start("Sampling", goal.ess)
        more = max(goal.ess // CHAINS, 8)
        while stretch.shortfall > 1 and stretch.sweeps < budget:
            stretch.extend(min(more, budget - stretch.sweeps), rng, report)
            stretch.diagnose()
            more = ceil(stretch.sweeps * np.clip(stretch.shortfall - 1, 0.15, 0.5))
    (chains, heights), mixed = stretch.chains(), stretch.shortfall <= 1
    return Posterior(
        chains, heights, stretch.rhat, stretch.ess, mixed, walkers.proposals, walkers.confirmed
    )


class _Stretch:
    """Sweeps made with the moves held fixed. Only the last stretch is kept."""

    def __init__(self, walkers: Walkers | GradientWalkers, goal: Goal) -> None:
        self.walkers, self.goal = walkers, goal
        self.points: list[Floats] = []
        self.heights: list[Floats] = []
        self.sweeps, self._thinning = 0, 1
        self.rhat = self.ess = np.empty(0)
        self.least_ess, self.shortfall = 0.0, np.inf

    def extend(self, sweeps: int, rng: Generator, report: Callable[[int], None]) -> None:
        for _ in range(sweeps):
            self.walkers.sweep(rng)
            self.sweeps += 1
            report(self.sweeps)
            if self.sweeps % self._thinning == 0:
                self.points.append(self.walkers.points.copy())
                self.heights.append(self.walkers.log_posterior)
            kept = len(self.points) * len(self.walkers.points)
            if kept > 3 * max(self.goal.ess, 1000) and len(self.points) % 2 == 0:
                self.points, self.heights = self.points[1::2], self.heights[1::2]
                self._thinning *= 2

    def chains(self) -> tuple[Floats, Floats]:
        """Each chain is the paths of a quarter of the walkers, end to end."""
        points, heights = np.stack(self.points, axis=1), np.stack(self.heights, axis=1)
        return points.reshape(CHAINS, -1, points.shape[-1]), heights.reshape(CHAINS, -1)

    def diagnose(self) -> None:
        """Sets `shortfall`, the factor by which the stretch seems too short."""
        chains = self.chains()[0]
        values = self.goal.values(chains.reshape(-1, chains.shape[-1]))
        self.rhat, self.ess = rhat_and_ess(values.reshape(*chains.shape[:2], -1))
        # A value that never varies is judged by the coordinates behind it.
        counted = self.ess[: self.goal.counted]
        self.least_ess = float(np.nanmin(counted, initial=np.inf))
        if np.isnan(counted).any():
            self.least_ess = min(self.least_ess, float(np.nan_to_num(bulk_ess(chains)).min()))
        excess = (np.nanmax(self.rhat, initial=1.0) - 1) / (self.goal.rhat - 1)
        self.shortfall = max(self.goal.ess / max(self.least_ess, 1), excess * (1 + 1e-9))


def _lacking(walkers: Walkers, stretch: _Stretch) -> float:
    """The factor by which the stretch seems too short, by all but R-hat."""
    goal = stretch.goal
    paths = np.stack(stretch.points)[..., : goal.counted]
    worth = min(stretch.least_ess, spread_ess(paths) / SPREAD_SHARE)
    if isinstance(walkers.target, WideTarget):
        return goal.ess / max(min(worth, tail_ess(paths) / SPREAD_SHARE), 1)
    lacking, reach = goal.ess / max(worth, 1), walkers.movers[0].reach
    if reach < LEAST_REACH:
        return max(lacking, TAIL_SWEEPS / stretch.sweeps / max(reach, 1e-6))
    return lacking


def _walk(walkers: Walkers, goal: Goal, rng: Generator, progress: Progress) -> _Stretch:
    count, shared = len(walkers.points), walkers.movers[0]
    budget = max(goal.budget // count, 2 * BURN_IN)
    hope = max(5 * goal.ess // count, 100)  # the sweeps that good proposals would need
    efficiency = 0.0  # effective draws a sweep, as last measured

    def report(sweeps: int) -> None:
        progress.update(min(int(efficiency * sweeps), goal.ess), "effective draws")

    stretch = _Stretch(walkers, goal)
    stretch.extend(BURN_IN, rng, report)
    spent, rounds = BURN_IN, 0
    while True:
        if rounds or shared.curved or min(mover.acceptance for mover in walkers.movers) < 0.6:
            _adapt(walkers, stretch, rng)
        rounds += 1
        patience = hope << (rounds // 3)
        stretch, more = _Stretch(walkers, goal), min(BURN_IN << rounds, patience, budget - spent)
        while True:
            stretch.extend(more, rng, report)
            spent += more
            can_restart = budget - spent > 3 * stretch.sweeps
            if can_restart and shared.curved and rounds < CURVED_ROUNDS:
                break
            stretch.diagnose()
            efficiency = stretch.least_ess / stretch.sweeps
            report(stretch.sweeps)
            lacking = _lacking(walkers, stretch)
            stretch.shortfall = max(stretch.shortfall, lacking)
            if stretch.shortfall <= 1 or spent >= budget:
                return stretch
            # Starting afresh costs all the draws so far, so it must promise a real gain.
            if can_restart and stretch.sweeps * (stretch.shortfall - 1) > patience:
                break
            # R-hat is too noisy to plan by, so it asks for modest extensions only.
            needed = max(lacking * 1.03, min(stretch.shortfall, 1.3))
            more = min(ceil(stretch.sweeps * np.clip(needed - 1, 0.08, 2)), budget - spent)


def _adapt(walkers: Walkers, stretch: _Stretch, rng: Generator) -> None:
    heights = np.mean(stretch.heights[len(stretch.heights) // 2 :], axis=0)
    # A walker this far below the best is in a false mode; a funnel's mouth lies less low.
    sound = heights >= heights.max() - 15 - 3 * walkers.target.size
    paths = np.stack(stretch.points, axis=1)[sound]
    points = paths.reshape(-1, paths.shape[-1])
    ess = np.nan_to_num(bulk_ess(points[None]), nan=1.0)
    shared = walkers.movers[0]
    stuck = stretch.sweeps > 2 * BURN_IN and shared.reach < 0.1 * LEAST_REACH
    if stuck or shared.thinness(points) > SCOUTED_THINNESS:
        shared.scouted.append(scout(walkers.target, points, rng))
    for mover in walkers.movers:
        worth = float(np.clip(np.median(ess[mover.block]), 2, len(points)))
        mover.adapt(points, worth, sound, rng)
    if not sound.all():
        moved = walkers.points.copy()
        moved[~sound] = points[rng.integers(len(points), size=np.sum(~sound))]
        walkers.place(moved)


def _confirmed(target: Target, stretch: _Stretch, restarts: Floats) -> bool:
    """Whether a second restart also ended as high as the posterior's own draws lie."""
    chains, heights = stretch.chains()
    draws = chains.reshape(-1, target.size)
    given = target.shared_given(draws[np.argmax(heights)])
    typical = draws[:: max(len(draws) // 40, 1), : target.shared]
    floor = given.posterior_misfit(typical).log_density.min()
    return bool(np.sum(given.posterior_misfit(restarts).log_density >= floor) >= 2)
