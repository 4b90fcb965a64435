"""The sampler on ridges, funnels, rings and separated modes whose moments are known.

Usage: python benchmarks/hard_posteriors.py [--seeds N] [NAME ...]

Over the runs that converged, `error` is the root mean square error of the worst coordinate's
mean, in the standard errors that the ESS implies, and `sd` the range over the coordinates of
the mean ratio to the exact sd. `worst` is the single ratio furthest from one.
"""

import argparse
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant.numerics.arrays import end_to_end
from calibrant.numerics.gaussian import combine, independent
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.target import Target

LINE = np.linspace(-6, 6, 2401)


class Case(NamedTuple):
    misfit: object
    mean: np.ndarray
    sd: np.ndarray

    def target(self):
        return Target.whole(len(self.mean), self.misfit)


def measured(model, sd):
    return lambda z: independent(model(z), np.full_like(model(z[:1]), sd**2))


def moments(log_weights, means, variances=0.0):
    """Of a mixture; `means` and `variances` are [coordinates, nodes]."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    mean = np.array(means) @ weights
    return mean, np.sqrt((np.square(means) + variances) @ weights - mean**2)


def gaussian(size, sd=0.01):
    return Case(measured(lambda z: z, sd), np.zeros(size), np.full(size, sd / np.hypot(1, sd)))


def banana(sd):
    curve, total = LINE**2 - 0.5, 1 + sd**2
    exact = moments(
        -(LINE**2 + curve**2 / total) / 2, [LINE, curve / total], [[0], [sd**2 / total]]
    )
    return Case(measured(lambda z: z[:, 1:] - z[:, :1] ** 2 + 0.5, sd), *exact)


def slanted(sd=1e-4, bend=0.01):
    """A ridge that is straight to the eye, but far thinner than it is bent."""
    curve = LINE + bend * LINE**3
    exact = moments(-(LINE**2 + curve**2) / 2, [LINE, curve])
    return Case(measured(lambda z: z[:, 1:] - z[:, :1] - bend * z[:, :1] ** 3, sd), *exact)


def product(size, sd, value=0.08):
    """Of factors that are uniform on [0, 1]. The last is solved for, in a large sample."""
    rng = np.random.default_rng(0)
    free = rng.random((size - 1, 400_000))
    last = rng.normal(value, sd, free.shape[1]) / free.prod(axis=0)
    free = free[:, (last > 0) & (last < 1)]
    mean, spread = moments(-np.log(free).sum(axis=0), ndtri(free[:1]))
    misfit = measured(lambda z: ndtr(z).prod(axis=1, keepdims=True) - value, sd)
    return Case(misfit, np.repeat(mean, size), np.repeat(spread, size))


def funnel(size, slope):
    def misfit(z):
        return independent(z[:, 1:], 1e-4 * np.exp(2 * slope * z[:, :1]) + 0 * z[:, 1:])

    variance, rest = 1e-4 * np.exp(2 * slope * LINE), size - 1
    log_weights = -(LINE**2 + rest * np.log1p(variance)) / 2
    variances = [0 * LINE, *[variance / (1 + variance)] * rest]
    return Case(misfit, *moments(log_weights, [LINE, *[0 * LINE] * rest], variances))


def ring(sd, centre=0.5):
    radius, angle = np.meshgrid(1 + sd * LINE[::40], np.linspace(0, 2 * np.pi, 200, endpoint=False))
    z = np.array([centre + radius * np.cos(angle), radius * np.sin(angle)]).reshape(2, -1)
    log_weights = (np.log(radius) - ((radius - 1) / sd) ** 2 / 2).ravel() - (z**2).sum(axis=0) / 2
    misfit = measured(lambda z: np.hypot(z[:, :1] - centre, z[:, 1:]) - 1, sd)
    return Case(misfit, *moments(log_weights, z))


def modes(sd=0.01):
    z = np.linspace(-3, 3, 20_001)
    exact = moments(-(z**2 + (((z - 0.6) ** 2 - 1) / sd) ** 2) / 2, [z])
    return Case(measured(lambda z: (z - 0.6) ** 2 - 1, sd), *exact)


def beside(*cases):
    """Independent posteriors as one."""
    pairs = list(zip(cases, end_to_end(len(case.mean) for case in cases), strict=True))
    _, means, sds = zip(*cases, strict=True)
    return Case(
        lambda z: combine([case.misfit(z[:, own]) for case, own in pairs]),
        np.concatenate(means),
        np.concatenate(sds),
    )


CASES = {
    "gaussian5": lambda: gaussian(5),
    "gaussian30": lambda: gaussian(30),
    "banana2": lambda: banana(0.05),
    "thin_banana2": lambda: banana(0.003),
    "bananas10": lambda: beside(banana(0.05), banana(0.1), banana(0.1), gaussian(4)),
    "slanted6": lambda: beside(slanted(), gaussian(4)),
    "product2": lambda: product(2, 0.002),
    "product3": lambda: product(3, 0.004),
    "products8": lambda: beside(product(2, 0.002), product(2, 0.01, 0.3), gaussian(4)),
    "funnel5": lambda: funnel(5, 1.0),
    "funnel10": lambda: funnel(10, 0.5),
    "ring2": lambda: ring(0.03),
    "ring6": lambda: beside(ring(0.05), gaussian(4)),
    "modes10": lambda: beside(modes(), modes(), gaussian(8)),
    "curved_modes4": lambda: beside(modes(), banana(0.05), gaussian(1)),
}


def report(name, seeds):
    case, evaluations, errors, ratios = CASES[name](), [], [], []
    target, began = case.target(), time.process_time()

    def respond(z):
        evaluations[-1] += len(z)
        return target.respond(z)

    for seed in range(seeds):
        evaluations.append(0)
        goal = Goal(1000, target.size, max_draws=150_000)
        posterior = sample(replace(target, respond=respond), goal, np.random.default_rng(seed))
        if posterior.converged:
            error = posterior.draws.mean(axis=0) - case.mean
            errors.append(error / case.sd * np.sqrt(posterior.ess))
            ratios.append(posterior.draws.std(axis=0) / case.sd)
    line = f"{name:14} converged {len(errors)}/{seeds}"
    line += f"  evaluations {np.median(evaluations):6.0f} (most {max(evaluations):6})"
    line += f"  {(time.process_time() - began) / seeds:.2f} s"
    if errors:
        mean, each = np.mean(ratios, axis=0), np.ravel(ratios)
        line += f"  error {np.sqrt(np.mean(np.square(errors), axis=0)).max():.1f}"
        line += f"  sd {mean.min():.2f}-{mean.max():.2f}  worst {each[abs(each - 1).argmax()]:.2f}"
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=CASES)
    parser.add_argument("--seeds", type=int, default=8)
    arguments = parser.parse_args()
    for name in arguments.names or CASES:
        report(name, arguments.seeds)
