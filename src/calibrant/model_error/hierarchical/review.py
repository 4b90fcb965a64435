"""Checks on the finished posterior."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from calibrant.finding import Finding
from calibrant.model_error.hierarchical import stacks
from calibrant.model_error.hierarchical.integral import Rule
from calibrant.model_error.hierarchical.likelihood import Likelihood
from calibrant.model_error.hierarchical.population import Varying
from calibrant.model_error.hierarchical.tuning import CONVERGED_STEPS, TOLERANCE
from calibrant.numerics.arrays import Floats, Mask

MOST_CUT = 0.01  # of the population, before the bound is reported
RESTARTS = 12
NOTABLE = 0.1  # another peak's mass, relative to that of the one integrated over


def integration_error(likelihood: Likelihood, values: Floats) -> float:
    """Over these posterior draws, the sd of the sampled log likelihood's error."""
    exact = likelihood.by_group(values, likelihood.rule("reference"))
    error = (likelihood.evaluate(values)[1] - exact).sum(axis=1)
    return float(np.hypot(error.std(), likelihood.state["doubt"][0]))


def inaccuracy(likelihood: Likelihood, values: Floats) -> Iterator[Finding]:
    if not (error := integration_error(likelihood, values)) <= 4 * TOLERANCE:
        yield Finding(
            "unconverged",
            "groups",
            "The groups' own parameters could not be integrated out accurately: the log likelihood "
            f"is off by about {error:.2g}, and a mean may be off by as many sds. Let fewer "
            "parameters vary, or have the simulator take ones in which it is closer to linear.",
        )


def other_fits(likelihood: Likelihood, values: Floats, rng: Generator) -> Iterator[Finding]:
    """Some group has a second fit in the population, or all have one within the priors' reach."""
    varying, wide = likelihood.varying, values.copy()
    spreads = slice(len(varying.parameters), len(varying.parameters) + len(varying))
    wide[:, spreads] = np.maximum(values[:, spreads], varying.widths)
    twofold = _has_second_peak(likelihood, values, rng)
    if not twofold.any() and (everywhere := _has_second_peak(likelihood, wide, rng)).all():
        twofold = everywhere
    if twofold.any():
        first = list(likelihood.groups.names)[twofold.argmax()]
        yield Finding(
            "multimodal",
            "groups",
            f"{twofold.sum()} of {len(twofold)} groups, such as {first!r}, also fit at quite other "
            f"values of {', '.join(varying.names)}, and the posterior counts one fit for each. Do "
            "not rely on these figures: narrow the priors so that they allow only one.",
        )
        yield Finding("unconverged", "groups", "The posterior leaves out those other fits.")


def _has_second_peak(likelihood: Likelihood, values: Floats, rng: Generator) -> Mask:
    integrand, known = likelihood.solve(values, Rule(2 * CONVERGED_STEPS))
    found = np.zeros(known.log_likelihood.shape, dtype=bool)
    for _ in range(RESTARTS):
        other = integrand.descend(1.5 * rng.standard_normal(known.peak.shape), 2 * CONVERGED_STEPS)
        settled = _distance(other.root, other.peak - other.germ) < 0.1
        apart = _distance(known.root, other.peak - known.peak) > 4
        found |= settled & apart & (other.log_likelihood > known.log_likelihood + np.log(NOTABLE))
    often: Mask = found[0].mean(axis=0) >= 0.5
    return often


def _distance(root: Floats, move: Floats) -> Floats:
    standard = stacks.dot(root, move[:, None])
    return np.sqrt(stacks.dot(standard, standard))


def truncated(varying: Varying, values: Floats) -> dict[str, float]:
    """The share of each untruncated spread that lies beyond the bounds, at its median."""
    shares = np.median(varying.population(values).cut.sum(axis=0), axis=(1, 2, 3))
    return dict(zip(varying.names, shares.tolist(), strict=True))


def at_bounds(varying: Varying, values: Floats) -> Iterator[Finding]:
    for name, share in truncated(varying, values).items():
        if share > MOST_CUT:
            yield Finding(
                "at_bound",
                name,
                f"The range of {name} cuts off {share:.0%} of its spread between groups, so new "
                "groups are drawn from a truncated distribution. Widen its prior if values beyond "
                "are possible.",
            )
