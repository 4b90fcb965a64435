"""Each parameter's effect on all the measurements of many tests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, Indices, chunks
from calibrant.screening.estimates import Estimate, deviation, filled, pooled, positive_mean
from calibrant.screening.plan import Plan
from calibrant.screening.slopes import slopes, star
from calibrant.screening.space import Space
from calibrant.screening.trajectories import elementary_effects, walks
from calibrant.screening.variance import SobolIndices, sequence_length, trades, variance_terms

UNIFORM_VARIANCE = 1 / 12
HELD_NUMBERS = 2**21


@dataclass(frozen=True)
class Rig:
    """A simulator and its tests, as screening sees them."""

    space: Space
    # From each run's test [runs] and values [runs, parameters] to outputs [runs, width], in
    # standard deviations of their noise. A failed run is NaN throughout.
    respond: Callable[[Indices, Floats], Floats]
    width: int
    inputs: Floats  # [tests, axes], in the unit box


class Survey(NamedTuple):
    """`effect` is the root sum of squares, over all measurements, of the sd due to a parameter."""

    effect: Estimate
    measures: dict[str, Estimate | Floats]  # the method's own


def survey(rig: Rig, plan: Plan, rng: Generator) -> Survey:
    count = len(rig.inputs)
    order = _far_apart(rig.inputs, 0 if plan.everywhere else plan.blocks, rng)
    design = _design(rig.space, plan, rng)
    if plan.everywhere:
        blocks, tests = np.divmod(np.arange(plan.blocks * count), count)
        terms = _terms(rig, plan, design, blocks, tests)
        samples = _over_tests(terms.reshape(plan.blocks, count, *terms.shape[1:]))
    else:
        tests = np.resize(order, plan.blocks)
        stands_for = count / len(order) * plan.blocks / np.bincount(tests)[tests]
        terms = _terms(rig, plan, design, np.arange(plan.blocks), tests)
        samples = terms * stands_for[:, None, None]
    if plan.method == "sobol":
        samples = pooled(samples, sequence_length(plan.blocks))
        return Survey(positive_mean(samples[:, 0]).root(), {**SobolIndices.of(samples)._asdict()})
    squares = samples[:, 0]
    effect = positive_mean(squares * UNIFORM_VARIANCE).root()
    if plan.method == "morris":
        sizes = np.sqrt(np.maximum(squares, 0))
        return Survey(effect, {"mu_star": positive_mean(sizes), "sigma_star": deviation(sizes)})
    return Survey(Estimate._make(np.tile(effect.value, (3, 1))) if plan.everywhere else effect, {})


def _design(space: Space, plan: Plan, rng: Generator) -> Floats:
    if plan.method == "local":
        return np.repeat(star(space.nominal, space.local_steps), plan.blocks, axis=0)
    if plan.method == "morris":
        return walks(plan.blocks, len(space.nominal), rng)
    return space.weighted(trades(plan.blocks, len(space.nominal), rng))


def _terms(rig: Rig, plan: Plan, design: Floats, blocks: Indices, tests: Indices) -> Floats:
    """[pairs of a block and a test, terms, parameters], summed over the test's measurements."""
    _, size, parameters = design.shape
    theta = rig.space.theta(design)
    sums = np.empty((len(blocks), 3 if plan.method == "sobol" else 1, parameters))
    for part in chunks(len(blocks), HELD_NUMBERS // (size * (rig.width + parameters))):
        own = blocks[part]
        values = rig.respond(np.repeat(tests[part], size), theta[own].reshape(-1, parameters))
        values = values.reshape(len(own), size, -1)
        if plan.method == "sobol":
            terms = variance_terms(values)
        else:
            effects = slopes if plan.method == "local" else elementary_effects
            terms = effects(design[own], values)[:, None] ** 2
        sums[part] = terms.sum(axis=-1)
    return sums


def _over_tests(terms: Floats) -> Floats:
    """Sums [blocks, tests, ...] over the tests. A failure at one test costs the others nothing."""
    if not len(working := np.flatnonzero(np.isfinite(terms).any(axis=(0, 2, 3)))):
        return terms[:, 0]
    parts = chunks(len(working), HELD_NUMBERS // 8 // terms[:, 0].size)
    return np.asarray(sum(filled(terms[:, working[part]]).sum(axis=1) for part in parts))


def _far_apart(inputs: Floats, count: int, rng: Generator) -> Indices:
    """Up to `count` tests, each the farthest from those before it, so that regimes are met soon."""
    room, order = 1e9 + rng.random(len(inputs)), []
    for _ in range(min(count, len(inputs))):
        order.append(chosen := room.argmax())
        room = np.minimum(room, ((inputs - inputs[chosen]) ** 2).sum(axis=1))
        room[chosen] = -1
    return np.array(order, dtype=np.intp)
