"""The Gaussian process on thousands of runs: time, memory, and agreement with the exact one.

python benchmarks/emulator_scale.py [--runs 5000] [--parameters 20] [--tests 1] [--exact]
"""

import argparse
import resource
import time

import numpy as np

from calibrant.emulators import GaussianProcess, gp_solve, likelihood

INPUTS = 2
EVALUATIONS = 2000


def simulator(x):
    """Synthetic: every axis matters, the first few most, and neighbours interact."""
    weights = 1 / np.sqrt(1 + np.arange(x.shape[1]))
    pairs = (x[:, :-1] * x[:, 1:]) @ weights[1:]
    return np.sin(2 * x) @ weights + pairs + np.exp(-((x - 0.4) ** 2) @ weights**2)


def report(label, x, fresh, tests):
    began = time.process_time()
    model = GaussianProcess.fit(x, simulator(x), inputs=INPUTS)
    trained = time.process_time() - began
    section, began = model.at(tests), time.process_time()
    section(fresh[:, None, INPUTS:], "covariance")
    each = (time.process_time() - began) / len(fresh)
    mean, sd = model.predict(fresh)
    truth = simulator(fresh)
    print(
        f"{label}: trained in {trained:.1f} s, {1e5 * each:.0f} s per 100,000 evaluations, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB, "
        f"error {np.std(mean - truth) / truth.std():.3%} of the output's sd, "
        f"coverage {np.mean(abs(mean - truth) < 1.96 * sd):.3f}"
    )
    return mean, sd


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--parameters", type=int, default=20)
    parser.add_argument("--tests", type=int, default=1)
    parser.add_argument("--exact", action="store_true", help="compare with the exact process")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    tests = rng.random((options.tests, INPUTS))
    x, fresh = (
        np.hstack([tests[np.arange(count) % len(tests)], rng.random((count, options.parameters))])
        for count in (options.runs, EVALUATIONS)
    )
    mean, sd = report("automatic", x, fresh, tests)
    if options.exact:
        gp_solve.EXACT_VARIANCE = likelihood.MOST_POINTS = options.runs
        exact_mean, exact_sd = report("exact", x, fresh, tests)
        gap, ratio = np.std((mean - exact_mean) / exact_sd), np.percentile(sd / exact_sd, [5, 95])
        print(f"means differ by {gap:.2f} sd; sds by a factor of {ratio[0]:.2f} to {ratio[1]:.2f}")


if __name__ == "__main__":
    main()
