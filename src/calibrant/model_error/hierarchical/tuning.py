"""Finds the cheapest rule that is accurate where the posterior lies.

Nodes are added until the answer stops changing. A cheaper rule then stands in for that reference
if its error, less a smooth trend that is added back, is too small to move the posterior.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from calibrant.errors import SimulatorError
from calibrant.model_error.hierarchical.integral import Rule
from calibrant.model_error.hierarchical.likelihood import Likelihood, trend
from calibrant.numerics.arrays import Floats
from calibrant.numerics.optimise import Peaks, climb
from calibrant.samplers.search import highest_peak

# The sd, over the posterior, of the error in the log likelihood. No mean moves by more sds.
TOLERANCE = 0.1
STEPS = (0, 1, 2, 4)
CONVERGED_STEPS = 8
ORDERS = (2, 3, 5, 8, 12)
PROBES = 12  # draws on which the reference is chosen
PILOT_SWEEPS = 50
MANY_GROUPS = 50
MOST_PILOT = 250


def tune(likelihood: Likelihood, rng: Generator) -> Likelihood:
    start = np.zeros(likelihood.size)
    start[: len(likelihood.problem.parameters)] = likelihood.problem.start
    values = likelihood.values(start[None])
    centred = np.zeros((len(likelihood.varying), 1, 1, len(likelihood.groups)))
    anchor = likelihood.integrand(values).anchor_at(centred)
    likelihood = likelihood.changed(**anchor._asdict(), rule=np.array(Rule(2), float))
    peak = highest_peak(_anchored(likelihood, start).target(), rng, start)
    # The first choice may move the posterior, so a second is made where it then lies.
    for _ in range(2):
        likelihood = _anchored(likelihood, peak)
        peaks = climb(likelihood.target().posterior_misfit, peak[None], steps=20)
        likelihood = _anchored(likelihood, peak := peaks.points[0])
        pilot = _pilot(likelihood, peaks, 3 * likelihood.size + 16, rng)
        before = likelihood.target().log_likelihood(pilot)
        likelihood = _cheapest(likelihood, likelihood.values(pilot))
        if np.std(likelihood.target().log_likelihood(pilot) - before) < 0.7:
            break
    # Nodes for many groups cost more than the larger pilot that a quadratic trend needs.
    costly = len(likelihood.groups) >= MANY_GROUPS and likelihood.rule("rule").order > 1
    if costly and (count := (likelihood.size + 1) * (likelihood.size + 2)) <= MOST_PILOT:
        rough = likelihood.changed(
            rule=np.array(Rule(1), float), correction=np.zeros((1, len(likelihood.groups)))
        )
        pilot = _pilot(_trended(rough, likelihood, likelihood.values(pilot)), peaks, count, rng)
        likelihood = _cheapest(likelihood, likelihood.values(pilot), quadratic=True)
    return likelihood.changed(peak=peak)


def _trended(rough: Likelihood, accurate: Likelihood, values: Floats) -> Likelihood:
    """`rough`, with the linear trend that brings it closest to `accurate`."""
    errors = accurate.evaluate(values)[1] - rough.evaluate(values)[1]
    terms = trend(values, rough.state["range"], quadratic=False)
    return rough.changed(correction=_regress(terms, errors)[0])


def _anchored(likelihood: Likelihood, z: Floats) -> Likelihood:
    integrand, linear = likelihood.solve(likelihood.values(z[None]), Rule(CONVERGED_STEPS))
    return likelihood.changed(**integrand.anchor_at(np.nan_to_num(linear.peak))._asdict())


def _pilot(likelihood: Likelihood, peaks: Peaks, count: int, rng: Generator) -> Floats:
    """Rough posterior draws: Laplace's, moved on by differential evolution."""
    density = likelihood.target().posterior_misfit
    points = (
        peaks.points
        + rng.standard_normal((4 * count, likelihood.size)) / peaks.sharpness @ peaks.axes[0]
    )
    heights = density(points).log_density
    best = np.argsort(-heights)[:count]
    points, heights = points[best], heights[best]
    for _ in range(PILOT_SWEEPS):
        stride = rng.uniform(0.3, 2, (count, 1)) / np.sqrt(likelihood.size)
        trials = points + stride * (rng.permutation(points) - rng.permutation(points))
        reached = density(trials).log_density
        taken = reached - heights > -rng.standard_exponential(count)
        points[taken], heights[taken] = trials[taken], reached[taken]
    usable: Floats = points[np.isfinite(heights)]
    return usable


def _cheapest(likelihood: Likelihood, values: Floats, quadratic: bool = False) -> Likelihood:
    probe = cache(lambda rule: likelihood.by_group(values[:PROBES], rule).sum(axis=1))
    reference, doubt = _reference(probe)
    exact = likelihood.by_group(values, reference)
    limits = values.mean(axis=0) + np.array([[-4], [4]]) * values.std(axis=0)
    terms, size = trend(values, limits, quadratic), len(likelihood.varying)
    rules = {reference} | {
        Rule(steps, order, bent)
        for steps in STEPS
        for order in (1, *ORDERS)
        for bent in {False, reference.bent and order > 1}
        if order <= reference.order
    }
    # What a trend leaves hardly moves a mean, but few groups give tails that the pilot misses.
    left_by_trend = TOLERANCE * (2 if len(likelihood.groups) >= MANY_GROUPS else 0.7)
    for rule in sorted(rules, key=lambda each: (each.runs(size), each)):
        errors = exact - (exact if rule == reference else likelihood.by_group(values, rule))
        # A constant is safer outside the pilot's range, so it is tried first.
        for used, allowed in ((1, TOLERANCE / 2), (terms.shape[1], left_by_trend)):
            correction, left = _regress(terms[:, :used], errors)
            if left <= allowed:
                return likelihood.changed(
                    rule=np.array(rule, float),
                    reference=np.array(reference, float),
                    doubt=np.array([doubt]),
                    range=limits,
                    correction=correction,
                )
    raise SimulatorError(
        "The simulator fails for most values that some group's parameters could take.",
        "Narrow the priors to where it works.",
    )


def _regress(terms: Floats, errors: Floats) -> tuple[Floats, float]:
    """Each group's coefficients, and the leave-one-out error of the sum over the groups."""
    solver = np.linalg.pinv(terms)
    coefficients, leverage = solver @ errors, np.vecdot(terms, solver.T)
    left = (errors - terms @ coefficients).sum(axis=1) / np.maximum(1 - leverage, 1e-3)
    return coefficients, float(np.sqrt(np.mean(left**2)))


def _reference(probe: Callable[[Rule], Floats]) -> tuple[Rule, float]:
    """The first rule that more nodes do not change, or else the steadiest; and that change."""
    doubts = {}
    for order, more in pairwise(ORDERS):
        for bent in (False, True):
            rule = Rule(CONVERGED_STEPS, more, bent)
            change = probe(rule) - probe(rule._replace(order=order))
            # A constant error moves no draw, but it does move the evidence.
            doubts[rule] = float(
                np.nan_to_num(np.hypot(change.std(), change.mean() / 5), nan=np.inf)
            )
            if doubts[rule] <= TOLERANCE:
                return rule, doubts[rule]
    return min(doubts.items(), key=lambda pair: pair[1])
