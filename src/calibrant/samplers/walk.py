"""Drives the walkers until the goal holds or the budget ends, and lets them learn on the way."""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from calibrant.progress import Progress
from calibrant.samplers.diagnostics import bulk_ess
from calibrant.samplers.goal import Goal
from calibrant.samplers.mover import Mover
from calibrant.samplers.record import Record, Stretch
from calibrant.samplers.scouting import scout
from calibrant.samplers.tails import spread_ess, tail_ess
from calibrant.samplers.walkers import Walkers

BURN_IN = 8  # sweeps
SPREAD_SHARE = 0.4  # of the effective sample size, asked also of the variances and the tails
GOOD_ACCEPTANCE = 0.6
LEAST_REACH = 0.55  # with less, the walkers must make up for it by their number of sweeps
TAIL_SWEEPS = 60  # over the reach
STUCK_REACH = 0.1 * LEAST_REACH
SCOUTED_THINNESS = 0.6  # nats
import os
E_=lambda k,d: float(os.environ.get(k,d))
DEBUG=E_("DEBUG",0)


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
    record, shared = Record(walkers, goal), walkers.movers[0]
    budget = max(goal.budget // len(walkers.points), 2 * BURN_IN)
    starts = [0]  # the sweeps after which the moves changed, and a stretch may begin
    efficiency = 0.0  # effective draws a sweep, as last measured

    def report() -> None:
        done = int(efficiency * (record.sweeps - starts[0]))
        progress.update(min(done, goal.ess), "effective draws")

    record.extend(BURN_IN, rng, report)
    if shared.curved or min(mover.acceptance for mover in walkers.movers) < GOOD_ACCEPTANCE:
        _adapt(walkers, walkers.movers, record, 0, rng)
    more = 2 * BURN_IN
    if shared.curved and budget > 9 * BURN_IN:
        # The tails of a curved posterior are not trusted before a second lesson.
        record.extend(more, rng, report)
        _adapt(walkers, walkers.movers, record, BURN_IN, rng)
        more *= 2
    starts, lessons = [record.sweeps], 0
    while True:
        record.extend(min(more, budget - record.sweeps), rng, report)
        verdicts = [_judge(walkers, record.stretch(start)) for start in starts[:2]]
        if verdicts[-1].remaining < verdicts[0].remaining:
            del starts[0], verdicts[0]
        verdict, stretch = verdicts[0], verdicts[0].stretch
        efficiency = stretch.least_ess / stretch.sweeps
        report()
        if DEBUG: print(f"   n={record.sweeps} starts={starts} ess={stretch.least_ess:.0f}/{np.nanmin(stretch.ess):.0f} rh={np.nanmax(stretch.rhat):.3f} lack={verdict.lacking:.2f} acc={[round(m.acceptance,2) for m in walkers.movers]} reach={[round(m.reach,2) for m in walkers.movers]}")
        if verdict.shortfall <= 1 or record.sweeps >= budget:
            return verdict
        # R-hat is too noisy to plan by, so it asks for modest extensions only.
        needed = max(verdict.lacking * 1.03, min(verdict.shortfall, 1.5))
        more = ceil(stretch.sweeps * np.clip(needed - 1, 0.08, 1))
        poor = [mover for mover in walkers.movers if _poor(mover)]
        due = record.sweeps - starts[-1] >= record.sweeps * E_("DUE",0.4)
        if poor and due and verdict.remaining > max(E_("REM",0.5) * record.sweeps, E_("MINREM",40)):
            stuck = shared.reach < E_("DROP",0.15)
            _adapt(walkers, poor, record, starts[0], rng)
            starts = [record.sweeps] if stuck else [*starts, record.sweeps]
            more = max(more, record.sweeps // 2)


def _poor(mover: Mover) -> bool:
    return mover.acceptance < GOOD_ACCEPTANCE or mover.reach < LEAST_REACH


def _judge(walkers: Walkers, stretch: Stretch) -> Verdict:
    goal = stretch.goal
    paths = stretch.paths[..., : goal.counted]
    worth = min(stretch.least_ess, spread_ess(paths) / SPREAD_SHARE)
    if walkers.target.many_tails:
        return Verdict(stretch, goal.ess / max(min(worth, tail_ess(paths) / SPREAD_SHARE), 1))
    lacking, reach = goal.ess / max(worth, 1), walkers.movers[0].reach
    if reach < LEAST_REACH:
        lacking = max(lacking, TAIL_SWEEPS / stretch.sweeps / max(reach, 1e-6))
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
        stuck = record.sweeps - start > 2 * BURN_IN and shared.reach < STUCK_REACH
        if stuck or shared.thinness(points) > SCOUTED_THINNESS:
            shared.scouted.append(scout(walkers.target, points, rng))
    for mover in movers:
        worth = float(np.clip(np.median(ess[mover.block]), 2, len(points)))
        mover.adapt(points, worth, sound, rng)
    if not sound.all():
        moved = walkers.points.copy()
        moved[~sound] = points[rng.integers(len(points), size=np.sum(~sound))]
        walkers.place(moved)
