"""What a skilled user would write for a plain scalar function: emcee, on both cores.

    python peer_emcee.py STUDY.toml

It prints what peer.py does. Walkers start close to the least-squares fit, and stop as soon as
emcee's own estimate of the ESS meets the study's.
"""

import csv
import json
import multiprocessing
import runpy
import sys
import tomllib
from pathlib import Path

import emcee
import numpy as np
from scipy.optimize import least_squares

WALKERS, BURN_IN, STEPS = 32, 100, 250

folder, study = Path(sys.argv[1]).parent, tomllib.loads(Path(sys.argv[1]).read_text())
function = runpy.run_path(str(folder / "model.py"))["void_fraction"]
rows = list(csv.DictReader((folder / study["data"]["file"]).read_text().splitlines()))
tests = [[float(row[name]) for name in study["data"]["inputs"]] for row in rows]
measured = np.array([[float(row[name]) for name in study["outputs"]] for row in rows])
noise = np.maximum(0.02 * abs(measured), 0.3)


def residuals(theta):
    theta = theta.tolist()
    outputs = [list(function(*test, *theta).values()) for test in tests]
    return ((measured - outputs) / noise).ravel()


def log_density(theta):
    return -np.sum(residuals(theta) ** 2) / 2 if theta.min() > 0 and theta.max() < 5 else -np.inf


if __name__ == "__main__":
    np.random.seed(0)  # noqa: NPY002 (emcee starts from the global state)
    best = least_squares(residuals, np.ones(5), bounds=(0.01, 4.99)).x
    state = np.random.default_rng(0).normal(best, 0.002, (WALKERS, 5))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        # A pool costs more than it gives where the tests are few.
        sampler = emcee.EnsembleSampler(
            WALKERS, 5, log_density, pool=pool if len(tests) > 50 else None
        )
        ess = 0
        while ess < study["sampler"]["ess"]:
            state = sampler.run_mcmc(state, STEPS)
            draws = sampler.get_chain(discard=BURN_IN, flat=True)
            ess = len(draws) / sampler.get_autocorr_time(discard=BURN_IN, tol=0).max()
    columns = zip(study["parameters"], draws.T, strict=True)
    moments = {name: {"mean": each.mean(), "sd": each.std()} for name, each in columns}
    print(json.dumps({"ess": round(ess), "parameters": moments}))
