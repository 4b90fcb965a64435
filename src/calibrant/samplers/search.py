"""Finds where the posterior lies, by two methods that are fooled in different ways.

Annealing follows mass, and misses a narrow mode that the broad view hides. Least squares from
many starts follows height, and misses mass that lies away from a peak. Both feed one pool.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from calibrant.errors import SimulatorError
from calibrant.numerics.arrays import Floats, log_sum_exp
from calibrant.numerics.optimise import LONGEST_CLIMB, Peaks, climb
from calibrant.samplers.annealing import Pool
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.scouting import around
from calibrant.target import Target, log_prior

STARTS = 12  # in each round of restarts
MOST_RESTART_ROUNDS = 12
AGREEING = 3  # restarts that must reach the highest peak before the search may end
NEGLIGIBLE = 12.0  # a peak with less mass than the greatest by this many nats is left out
MOST_PEAKS = 32
MOST_LEVELS = 7  # of low peaks that may ask for more restarts
OUTSKIRTS = 96  # points
VALLEY = 5.0  # nats
WIDEST_ANNEALED = 20  # importance sampling from the prior stalls in more dimensions


@dataclass(frozen=True)
class Region:
    """What a search found."""

    points: Floats  # roughly posterior draws, to start the walkers from
    proposals: tuple[Mixture, ...]  # for the shared coordinates, then each term that has any
    # Where each independent restart ended, in the shared coordinates; None if there were none.
    restarts: Floats | None = None
    # Rough draws from where walkers are few: broad, low regions, and each of several modes.
    outskirts: Floats | None = None


def search(target: Target, count: int, rng: Generator, hints: Floats | None = None) -> Region:
    """`hints` are one or more points of the shared coordinates, worth restarts; the best first."""
    rows = np.empty((0, target.shared)) if hints is None else np.atleast_2d(hints)
    hint, others = next(iter(rows), None), rows[1:]
    if target.size == target.shared:
        pool, restarts, outskirts = _explore(target, rng, hint, others)
        return Region(pool.pick(count), (pool.proposal,), restarts, outskirts)
    # Block by block: fit the terms at a first answer, then search anew with the terms fitted.
    point = np.zeros(target.size)
    point[: target.shared] = highest_peak(target.shared_given(point), rng, hint)
    pools = []
    for index, own in enumerate(target.own):
        if target.terms[index].size:
            pools.append(_fit_term(target.term_given(index, point), rng))
            point[own] = np.median(pools[-1].pick(100), axis=0)
    given = target.shared_given(point)
    shared, restarts, outskirts = _explore(given, rng, point[: target.shared], others)
    pools.insert(0, shared)
    points = np.hstack([pool.pick(count) for pool in pools])
    outskirts = np.hstack([outskirts, np.tile(point[target.shared :], (len(outskirts), 1))])
    return Region(points, tuple(pool.proposal for pool in pools), restarts, outskirts)


def widened(target: Target, region: Region) -> Region:
    """A region found for a like posterior, with this one's own peak and curvature on offer too."""
    given = target.shared_given(region.points[0])
    peaks = _climb(given, region.points[:1, : target.shared], steps=10)
    shared = Mixture.blend([region.proposals[0], _laplace(peaks)], [0.5, 0.5])
    return replace(region, proposals=(shared, *region.proposals[1:]))


def highest_peak(
    target: Target, rng: Generator, hint: Floats | None = None, steps: int = LONGEST_CLIMB
) -> Floats:
    """A quick first fit: the best of a few restarts."""
    pool = _from_prior(target, rng, hint)
    starts = pool.points[np.argsort(-pool.log_likelihood)[: STARTS // 2]]
    peaks = _climb(target, starts if hint is None else np.vstack([hint, starts]), steps)
    best: Floats = peaks.points[np.argmax(peaks.heights)]
    return best


def _climb(target: Target, starts: Floats, steps: int = LONGEST_CLIMB) -> Peaks:
    peaks = climb(target.posterior_misfit, starts, steps=steps)
    # Beside a region where runs fail, some curvature cannot be measured. The prior's remains.
    return peaks._replace(sharpness=np.maximum(peaks.sharpness, 1))


def _outskirts(pool: Pool, peaks: Peaks) -> Floats:
    """A fit to the few walkers in a lesser mode shrinks onto them, until the mode is lost."""
    weakened, mass = np.unique(pool.pick(OUTSKIRTS, power=0.45), axis=0), _log_mass(peaks)
    peaks = peaks.take(np.flatnonzero(mass > mass.max() - NEGLIGIBLE / 2))
    if _in_sight(pool.target, peaks):
        return weakened
    return np.vstack([weakened, around(pool.target, _laplace(peaks), pool.rng)])


def _in_sight(target: Target, peaks: Peaks) -> bool:
    """Whether no valley lies half-way from the highest peak to another."""
    if len(peaks.points) == 1:
        return True
    middles = (peaks.points + peaks.points[np.argmax(peaks.heights)]) / 2
    return bool(np.all(target.posterior_misfit(middles).log_density > peaks.heights - VALLEY))


def _fit_term(target: Target, rng: Generator) -> Pool:
    pool = _from_prior(target, rng, None)
    starts = pool.points[np.argsort(-pool.log_likelihood)[:2]]
    _absorb(pool, _distinct(_climb(target, starts, steps=30))[0])
    return pool


def _from_prior(target: Target, rng: Generator, hint: Floats | None) -> Pool:
    pool = Pool(target, rng)
    for _ in range(10):
        pool.extend(pool.proposal)
        if pool.usable:
            return pool
    if hint is not None and np.isfinite(target.log_likelihood(hint[None])[0]):
        pool.proposal = _laplace(_climb(target, hint[None]))
        pool.extend(pool.proposal)
    if not pool.usable:
        raise SimulatorError(
            f"None of {len(pool.points)} draws from the priors gave finite outputs for every test.",
            "Narrow the priors to where the simulator works, or give `nominal` values that do.",
        )
    return pool


def _explore(
    target: Target, rng: Generator, hint: Floats | None, others: Floats
) -> tuple[Pool, Floats, Floats]:
    """With where the restarts ended, and the outskirts."""
    pool = _from_prior(target, rng, hint)
    powers = pool.anneal() if target.size <= WIDEST_ANNEALED else []
    best = pool.points[np.argmax(pool.log_likelihood + log_prior(pool.points))]
    guesses = [best] if hint is None else [best, hint]
    peaks = _climb(target, np.vstack([guesses, _scattered_starts(pool, powers)]))
    for turn in range(MOST_RESTART_ROUNDS):
        if turn:
            peaks = _joined(peaks, _climb(target, _scattered_starts(pool, powers)))
        known = len(peaks.heights) - STARTS
        distinct, owners = _distinct(peaks)
        nothing_new = set(owners[known:]) <= {-1, *owners[:known]}
        agreeing = np.sum(peaks.heights > peaks.heights.max() - 1)
        # Every further peak is a sign of more, even one too low to matter.
        levels = min(len(set(np.round(peaks.heights))), MOST_LEVELS)
        thorough = len(peaks.heights) > STARTS * max(len(distinct.heights), levels - 1) ** 0.7
        if nothing_new and thorough and agreeing >= AGREEING:
            break
    varied = _climb(target, np.vstack([_variations(distinct.points[0], rng), others]), steps=30)
    distinct = _distinct(_joined(peaks, varied))[0]
    _absorb(pool, distinct)
    return pool, peaks.points, _outskirts(pool, distinct)


def _joined(first: Peaks, second: Peaks) -> Peaks:
    return Peaks(*map(np.concatenate, zip(first, second, strict=True)))


def _variations(peak: Floats, rng: Generator) -> Floats:
    """The peak with one coordinate at a time drawn anew: a mirror mode differs in only a few."""
    count = min(8 * len(peak), 2 * STARTS)
    starts, order = np.tile(peak, (count, 1)), np.resize(rng.permutation(len(peak)), count)
    starts[np.arange(count), order] = ndtri((np.arange(count) + rng.uniform(0.01, 0.99)) / count)
    return starts


def _scattered_starts(pool: Pool, powers: list[float]) -> Floats:
    """Most from all over the prior, the rest from the early, broad stages of the annealing."""
    rng = pool.rng
    early = rng.choice(powers[: len(powers) // 2 + 1], STARTS // 3 if powers else 0)
    shape = STARTS - len(early), pool.target.size
    strata = rng.random(shape).argsort(axis=0) + rng.uniform(0.01, 0.99, shape)
    fresh = ndtri(strata / len(strata))
    return np.vstack([fresh, *(pool.pick(1, power) for power in early)])


def _log_mass(peaks: Peaks) -> Floats:
    mass: Floats = peaks.heights - np.log(peaks.sharpness).sum(axis=1)
    return mass


def _distinct(peaks: Peaks) -> tuple[Peaks, list[int]]:
    """The peaks that matter, each once; and for every restart, which it reached (or -1)."""
    mass = _log_mass(peaks)
    # Where a climb stopped short its curvature misleads, so a great height counts as well.
    matters = (mass > mass.max() - NEGLIGIBLE) | (peaks.heights > peaks.heights.max() - 1)
    kept: list[int] = []
    owners = [-1] * len(mass)
    for index in np.argsort(-peaks.heights).tolist():
        if not matters[index]:
            continue
        gaps = np.matvec(peaks.axes[kept], peaks.points[index] - peaks.points[kept])
        near = np.flatnonzero(np.linalg.norm(gaps * peaks.sharpness[kept], axis=1) < 2)
        if len(near):
            owners[index] = kept[near[0]]
        elif len(kept) < MOST_PEAKS:
            owners[index] = index
            kept.append(index)
    return peaks.take(np.array(kept)), owners


def _laplace(peaks: Peaks) -> Mixture:
    mass = _log_mass(peaks)
    # Half the weight is shared equally, since these masses are rough.
    weights = (np.exp(mass - log_sum_exp(mass)) + 1 / len(mass)) / 2
    return Mixture(
        weights,
        peaks.points,
        peaks.axes.mT / peaks.sharpness[:, None],
        peaks.axes * peaks.sharpness[..., None],
        -np.log(peaks.sharpness).sum(axis=1),
    )


def _absorb(pool: Pool, peaks: Peaks) -> None:
    at_peaks = _laplace(peaks)
    for _ in range(1 + len(at_peaks) // 4):
        pool.extend(at_peaks)
    pool.proposal = Mixture.blend([pool.proposal, at_peaks], [0.5, 0.5])
    pool.settle()
