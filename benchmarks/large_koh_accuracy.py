"""The approximation of `koh` at its default settings: beside the exact process, and its coverage.

python benchmarks/large_koh_accuracy.py agree [--cells 1400] [--seed 0]
python benchmarks/large_koh_accuracy.py cover [--cells 2000] [--seed 0] [--sets 48]

The data are synthetic. The simulator is linear, so its parameters are integrated in closed form,
and importance sampling over the unknowns of the model error takes the place of chains.
"""

import argparse
import tempfile
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from large_koh import random_field
from scipy import optimize, stats

from calibrant import Study
from calibrant.progress import SILENT
from calibrant.workflow.setup import opened

NAMES, NOISE = ("gain", "drift", "offset"), 0.02
ROWS = {"one row": 1, "five rows": 5, "fifty rows": 50}
# The amplitude and the length
ERRORS = {"smooth": (0.1, 0.6), "middling": (0.1, 0.25), "rough": (0.1, 0.1), "faint": (0.01, 0.1)}
ROUNDS = (60, 60, 160)  # importance draws; each round fits the proposal of the next
PREDICTED_DRAWS = 12


def slopes(u, v, t):
    return np.stack([(1 + u) * np.exp(-t), t - 0.5, v * v], axis=-1)


def y(u, v, t, gain, drift, offset):
    return gain * (1 + u) * np.exp(-t) + drift * (t - 0.5) + offset * v * v


def synthetic(cells, rows, error, rng):
    """The error takes the parameters' shapes too, as `koh` assumes, so 95% is the right figure."""
    tests, (amplitude, length) = int(1.1 * cells / rows), ERRORS[error]
    u, v, t = np.repeat(rng.random((3, tests)), rows, axis=1)
    t = np.tile(np.linspace(0, 1, rows), tests) if rows > 1 else t
    test, truth, effects = np.repeat(np.arange(tests), rows), rng.normal(size=3), slopes(u, v, t)
    shapes = effects / np.sqrt(3 * np.mean(effects**2, axis=0))
    field = random_field(np.column_stack([u, v, t]), length, rng) + shapes @ rng.normal(size=3)
    if rows > 1:
        field += 0.3 * random_field(np.column_stack([10 * test, t]), length / 3, rng)
    measured = rng.normal(effects @ truth + amplitude * field, NOISE)
    table = {"u": u, "v": v, "t": t, "y": measured}
    layout = {"inputs": ["u", "v"], "along": "t"} if rows > 1 else {"inputs": ["u", "v", "t"]}
    study = Study(
        parameters={name: {"normal": [0, 1]} for name in NAMES},
        data={"table": table, **layout},
        outputs={"y": {"noise": NOISE}},
        simulator={"function": y, "calling": "numpy"},
        validation={"holdout": list(range(cells // rows + 1, tests + 1))},
    )
    return study, truth


class Posterior(NamedTuple):
    """Weighted draws of the error's coordinates, and the parameters' Gaussian given each."""

    weights: np.ndarray
    z: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @property
    def sds(self):
        return np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))

    def moments(self):
        mean = self.weights @ self.means
        return mean, np.sqrt(self.weights @ ((self.means - mean) ** 2 + self.sds**2))

    def probability_below(self, theta):
        return self.weights @ stats.norm.cdf(theta, self.means, self.sds)


def integrated(treatment):
    """From the error's coordinates to their log posterior, and the parameters' Gaussian."""
    target = treatment.target()
    (term,), (response,) = target.terms, target.respond(np.eye(4, 3, -1))

    def evaluate(z):
        white, offset = term.misfit(response, term.prepare(z[None]))
        jacobian = white[1:] - white[0]
        covariance, pull = np.linalg.inv(np.eye(3) + jacobian @ jacobian.T), -jacobian @ white[0]
        squares = white[0] @ white[0] - pull @ covariance @ pull + z @ z
        height = np.ravel(offset)[0] + (np.linalg.slogdet(covariance)[1] - squares) / 2
        return height, covariance @ pull, covariance

    return evaluate


def posterior(treatment, start, rng):
    evaluate = integrated(treatment)
    peak = optimize.minimize(lambda z: -evaluate(z)[0], start, options={"gtol": 0.1, "eps": 1e-5})
    centre, spread = peak.x, peak.hess_inv
    for count in ROUNDS:
        proposal = stats.multivariate_t(centre, spread, df=6, seed=rng)
        z = proposal.rvs(count)
        heights, means, covariances = map(np.array, zip(*map(evaluate, z), strict=True))
        ratios = np.nan_to_num(heights, nan=-np.inf) - proposal.logpdf(z)
        weights = np.exp(ratios - ratios.max())
        weights /= weights.sum()
        trust = 1 / (1 + 2 * len(centre) * weights @ weights)
        spread += trust * ((z - centre).T * weights @ (z - centre) - spread)
        centre += trust * (weights @ z - centre)
    return Posterior(weights, z, means, covariances)


def predicted(treatment, found, query, rng):
    """Of the true values in the held-out tests."""
    marks = (np.arange(PREDICTED_DRAWS) + 0.5) / PREDICTED_DRAWS
    picks = np.searchsorted(np.cumsum(found.weights), marks)
    theta = [rng.multivariate_normal(found.means[i], found.covariances[i]) for i in picks]
    values = treatment.values(np.hstack([theta, found.z[picks]]))
    mean, variance, _ = treatment.predict(values, query)
    return mean.mean(axis=0), np.sqrt(mean.var(axis=0) + variance.mean(axis=0))


def fitted(study):
    """The approximate treatment, the coordinates of its reference, and the held-out tests."""
    with tempfile.TemporaryDirectory() as name, opened(study, Path(name), SILENT) as setup:
        setup.prepare()
        treatment, grid = setup.treatment(), np.linspace(-7, 7, 2001)
        pairs = zip(treatment.extras, treatment.state["reference.0"], strict=True)
        start = [np.interp(value, each.prior.from_normal(grid), grid) for each, value in pairs]
        return treatment, np.array(start), setup.problem.only(study.holdout)


def exact_of(study, sparse):
    state = {key: x for key, x in sparse.state.items() if not key.startswith("reference")}
    return study.method.treatment(sparse.problem, state)


def gaps(near, exact):
    shift = np.sqrt(np.mean(((near[0] - exact[0]) / exact[1]) ** 2))
    low, high = np.quantile(near[1] / exact[1], [0.05, 0.95])
    return f"shift {shift:.2f}, sd {low:.2f} to {high:.2f}"


def agree(options):
    for case, (layout, error) in enumerate(product(ROWS, ERRORS)):
        rng = np.random.default_rng([options.seed, case])
        study, _ = synthetic(options.cells, ROWS[layout], error, rng)
        sparse, start, query = fitted(study)
        both = [(x, posterior(x, start, rng)) for x in (sparse, exact_of(study, sparse))]
        print(
            f"{layout}, {error}: parameters {gaps(*(found.moments() for _, found in both))}; "
            f"predictions {gaps(*(predicted(*pair, query, rng) for pair in both))}"
        )


def cover(options):
    held = {case: [] for case in product(ROWS, ERRORS)}
    for number, (layout, error) in enumerate(islice(cycle(held), options.sets)):
        rng = np.random.default_rng([options.seed, 1, number])
        study, truth = synthetic(options.cells, ROWS[layout], error, rng)
        sparse, start, _ = fitted(study)
        held[layout, error].extend(posterior(sparse, start, rng).probability_below(truth))
    for case, below in (held | {("all",): np.concatenate(list(held.values()))}).items():
        sds = np.abs(stats.norm.ppf(below))
        print(
            f"{', '.join(case)}: {np.sum(sds < 1.96)} of {len(sds)} 95% intervals hold the truth; "
            f"root mean square error {np.sqrt(np.mean(sds**2)):.2f} sd"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["agree", "cover"])
    for name, default in {"cells": 0, "seed": 0, "sets": 48}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    options.cells = options.cells or (1400 if options.job == "agree" else 2000)
    {"agree": agree, "cover": cover}[options.job](options)


if __name__ == "__main__":
    main()
