"""Do the default 95% parameter intervals hold the truth?

Each data set is synthetic, with a truth, tests, noise and model error of its own.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import synthetic

from calibrant.progress import SILENT
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.workflow.setup import opened

SIMULATORS = {"bundle": synthetic.bundle, "reactor": synthetic.reactor}


def intervals(study):
    """The posterior that `calibrate` samples, from shorter chains and with no validation."""
    count = len(study.parameters)
    with opened(study, None, SILENT) as setup:
        setup.prepare()
        treatment = setup.treatment()
        goal = Goal(300, count, treatment.values, rhat=1.05)
        posterior = sample(treatment.target(), goal, study.rng("sampler"), start=treatment.hint)
    ends = np.quantile(treatment.values(posterior.draws)[:, :count], [0.025, 0.975], axis=0)
    return *ends, posterior.converged


def trial(simulator, error, seed):
    """Per parameter: held by default, held under `none`, the ratio of the widths, converged."""
    study, truth = SIMULATORS[simulator](np.random.default_rng(seed), error)
    true = np.array(list(truth.values()))
    low, high, converged = intervals(study)
    plain_low, plain_high, _ = intervals(study.changed(model_error="none"))
    return (
        (low <= true) & (true <= high),
        (plain_low <= true) & (true <= plain_high),
        (high - low) / (plain_high - plain_low),
        np.full(len(true), converged),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=100)
    parser.add_argument("--errors", type=float, nargs="+", default=[1, 0], help="their sizes")
    parser.add_argument("--simulators", nargs="+", default=list(SIMULATORS), choices=SIMULATORS)
    parser.add_argument("--workers", type=int)
    given, met = parser.parse_args(), True
    print("| Simulator | Error | Held | Worst parameter | Held by none | Width ratio | Converged |")
    print("| --- " * 7 + "|")
    with ProcessPoolExecutor(given.workers) as pool:
        for simulator in given.simulators:
            for error in given.errors:
                trials = pool.map(partial(trial, simulator, error), range(given.sets))
                held, plain, ratios, converged = np.moveaxis(list(trials), 1, 0)
                worst, ratio = held.mean(axis=0).min(), np.median(ratios)
                print(
                    f"| {simulator} | {error:g} | {held.mean():.1%} | {worst:.0%} "
                    f"| {plain.mean():.1%} | {ratio:.2f} | {converged.mean():.0%} |",
                    flush=True,
                )
                met &= held.mean() >= 0.92 and worst >= 0.85 and (error > 0 or ratio <= 2)
    sys.exit(0 if met else "A target was missed: 92% in all, 85% each, and twice the width.")


if __name__ == "__main__":
    main()
