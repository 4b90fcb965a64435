"""Drives the walkers until the goal holds or the budget ends, and lets them learn on the way."""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from calibrant.progress import Progress
from calibrant.samplers.diagnostics import bulk_ess
from calibrant.samplers.drift import EARLY, drifts
from calibrant.samplers.goal import Goal
from calibrant.samplers.mover import Mover
from calibrant.samplers.record import Record, Stretch
from calibrant.samplers.scouting import scout
from calibrant.samplers.tails import spread_ess, tail_ess
from calibrant.samplers.walkers import Walkers
from calibrant.target import Target

BURN_IN = 8  # sweeps
SPREAD_SHARE = 0.4  # of the effective sample size, asked also of the variances and the tails
GOOD_ACCEPTANCE = 0.6
LEAST_REACH = 0.55  # with less, the walkers must make up for it by their number of moves
TAIL_MOVES = 60  # over the reach, for an effective sample size of 1,000 or more
TRUSTED_REACH = 0.15
STUCK_REACH = 0.055
WIDEST_BY_REACH = 12  # shared coordinates
SCOUTED_THINNESS = 0.6  # nats


class Verdict(NamedTuple):
    stretch: Stretch
    lacking: float  # the factor by which it seems too short, by all but R-hat

    @property
    def shortfall(self) -> float:
        return max(self.stretch.shortfall, self.lacking)

    @property
    def remaining(self) -> float:
        """The sweeps that it seems to need still."""
        return self.stretch.sweeps * (self.shortfall - 1)


def walk(walkers: Walkers, goal: Goal, rng: Generator, progress: Progress) -> Verdict:
    """Draws made before the moves last learnt are kept, unless they hold the others back."""
    record, efficiency = Record(walkers, goal), 0.0  # effective draws a sweep, as last measured
    budget = max(goal.budget // len(walkers.points), 2 * BURN_IN)
    starts = [0]  # the sweeps after which the moves changed, and a stretch may begin

    def extend(sweeps: int) -> None:
        for _ in range(min(sweeps, budget - record.sweeps)):
            record.sweep(rng)
            done = int(efficiency * (record.sweeps - starts[0]))
            progress.update(min(done, goal.ess), "effective draws")

    shared, more = walkers.movers[0], 2 * BURN_IN
    extend(BURN_IN)
    if shared.curved or min(mover.acceptance for mover in walkers.movers) < GOOD_ACCEPTANCE:
        _adapt(walkers, walkers.movers, record, 0, rng)
    if shared.curved and budget > 9 * BURN_IN:
        # The tails of a curved posterior are not trusted before a second lesson.
        extend(more)
        _adapt(walkers, walkers.movers, record, BURN_IN, rng)
        more *= 2
    starts = [last_lesson := record.sweeps]
    while True:
        extend(more)
        starts = _settled(record, starts)
        verdict = _judge(walkers, record.stretch(starts[0]))
        if len(starts) > 1 and verdict.shortfall > 1.1:
            later = _judge(walkers, record.stretch(starts[1]))
            if later.remaining < verdict.remaining:
                verdict, starts = later, starts[1:]
        if verdict.shortfall <= 1 or record.sweeps >= budget:
            return verdict
        efficiency = verdict.stretch.least_ess / verdict.stretch.sweeps
        # R-hat is too noisy to plan by, so it asks for modest extensions only.
        needed = max(verdict.lacking * 1.03, min(verdict.shortfall, 1.5))
        more = ceil(verdict.stretch.sweeps * np.clip(needed - 1, 0.08, 1))
        due = _time_to_learn(verdict, record.sweeps, last_lesson, budget)
        if poor := [mover for mover in walkers.movers if due and _poor(mover, goal)]:
            # Moves that hardly leave the tails hardly enter them, so their draws are too narrow.
            narrow = verdict.lacking > 2 and _reach_below(TRUSTED_REACH, walkers, goal)
            # Unless there is no ridge to creep along, and the draws are many: a walker stuck.
            short = goal.ess / max(verdict.stretch.least_ess, 1)
            if narrow and not shared.ridged and short < 2:
                narrow, more = False, ceil(verdict.stretch.sweeps * max(short - 1, 0.2))
            earlier = [] if narrow else starts
            _adapt(walkers, poor, record, starts[0], rng)
            starts = [*earlier, last_lesson := record.sweeps]
            more = max(2 * BURN_IN, min(record.sweeps // 2, more if earlier else budget))


def _settled(record: Record, starts: list[int]) -> list[int]:
    """With the first moved on until the walkers no longer drift after it."""
    first = starts[0]
    while drifts(np.dstack(record.since(first))):
        first += ceil(EARLY * (record.sweeps - first))
    return [first, *(start for start in starts if start > first)]


def _time_to_learn(verdict: Verdict, sweeps: int, last_lesson: int, budget: int) -> bool:
    """Lessons come ever more rarely, and only while enough work remains to repay them."""
    if sweeps < last_lesson / 0.6 or sweeps > 0.6 * budget:
        return False
    overdue = sweeps > 2 * last_lesson + 16 * BURN_IN and verdict.shortfall > 1.1
    return overdue or verdict.remaining > max(sweeps / 2, 5 * BURN_IN)


def _poor(mover: Mover, goal: Goal) -> bool:
    return mover.acceptance < GOOD_ACCEPTANCE or mover.reach(goal.tail) < LEAST_REACH


def _wide(target: Target) -> bool:
    """Among so many tails, independent draws always leave one slowly, so reach tells little."""
    return target.many_tails or target.shared > WIDEST_BY_REACH


def _reach_below(limit: float, walkers: Walkers, goal: Goal) -> bool:
    return not _wide(walkers.target) and walkers.movers[0].reach(goal.tail) < limit


def _judge(walkers: Walkers, stretch: Stretch) -> Verdict:
    goal = stretch.goal
    paths = stretch.paths[..., : goal.counted]
    worth = min(stretch.least_ess, spread_ess(paths) / SPREAD_SHARE)
    if _wide(walkers.target):
        return Verdict(stretch, goal.ess / max(min(worth, tail_ess(paths) / SPREAD_SHARE), 1))
    lacking, reach = goal.ess / max(worth, 1), walkers.movers[0].reach(goal.tail)
    if reach < LEAST_REACH:
        wanted = TAIL_MOVES * sqrt(min(goal.ess / 1000, 1)) / max(reach, 1e-6)
        lacking = max(lacking, wanted / (stretch.sweeps * walkers.shared_moves))
    return Verdict(stretch, lacking)


def _adapt(
    walkers: Walkers, movers: list[Mover], record: Record, start: int, rng: Generator
) -> None:
    """These movers learn from the sweeps after `start`."""
    paths, heights = record.since(start)
    heights = heights[len(heights) // 2 :].mean(axis=0)
    # A walker this far below the best is in a false mode; a funnel's mouth lies less low.
    sound = heights >= heights.max() - 15 - 3 * walkers.target.size
    points = paths.swapaxes(0, 1)[sound].reshape(-1, paths.shape[-1])
    ess = np.nan_to_num(bulk_ess(points[None]), nan=1.0)
    if (shared := walkers.movers[0]) in movers:
        stuck = record.sweeps - start > 2 * BURN_IN and _reach_below(
            STUCK_REACH, walkers, record.goal
        )
        if stuck or shared.thinness(points) > SCOUTED_THINNESS:
            shared.scouted.append(scout(walkers.target, points, rng))
    for mover in movers:
        worth = float(np.clip(np.median(ess[mover.block]), 2, len(points)))
        mover.adapt(points, worth, sound, rng)
    if not sound.all():
        moved = walkers.points.copy()
        moved[~sound] = points[rng.integers(len(points), size=np.sum(~sound))]
        walkers.place(moved)
    elif shared in movers:
        walkers.linearise()
