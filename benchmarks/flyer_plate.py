"""Coverage on the Al 5083 flyer-plate ensemble: 1,000 hydrocode runs of 11 parameters.

    python benchmarks/flyer_plate.py FOLDER [--left-out 20] [--runs N] [--draws N] [--seed 0]

FOLDER holds runs.csv and measurements.csv (Walters et al., J. Appl. Phys. 124, 205105, 2018; from
SEPIA's examples). Some runs are left out of the table. Each in turn, with noise added, stands for
the measurements, and its own parameters are the truth. The emulator is trained once.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant import Study
from calibrant.progress import SILENT
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.workflow.setup import opened

INFORMED = 0.5  # an interval under this share of the prior's is well inside it


def study_of(runs, priors, measured):
    return Study(
        parameters=priors,
        data={"table": {name: [value] for name, value in measured.items()}},
        # SEPIA's choice: a variance of 0.01 times the velocity in m/s.
        outputs={name: {"noise": float(noise(runs[name]))} for name in measured.index},
        simulator={"runs": runs},
    )


def noise(velocities):
    return 0.1 * np.sqrt(velocities.mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--left-out", type=int, default=20)
    parser.add_argument("--runs", type=int, help="train on only this many")
    parser.add_argument("--draws", type=int, help="the most that each posterior may take")
    parser.add_argument("--seed", type=int, default=0, help="picks the runs and their noise")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    runs = pd.read_csv(options.folder / "runs.csv")
    points = pd.read_csv(options.folder / "measurements.csv").query("used_in_sepia_example == 1")
    names, outputs = list(runs.columns[1:12]), list(points.run_column)
    priors = {name: {"uniform": [runs[name].min(), runs[name].max()]} for name in names}
    left_out = runs.iloc[rng.choice(len(runs), options.left_out, replace=False)]
    table = runs.drop(left_out.index).sample(frac=1, random_state=0)[: options.runs]
    real = study_of(table, priors, points.set_index("run_column").velocity_m_s)
    goal = Goal(400, len(names), rhat=1.02, max_draws=options.draws)
    inside, widths, sizes, started = [], [], [], time.process_time()
    with opened(real, None, SILENT) as setup:
        setup.prepare()
        q2 = [checks["q2"] for checks in setup.supplies[0].emulator.checks.values()]
        print(f"Q2 {min(q2):.3f} to {max(q2):.3f}, after {time.process_time() - started:.0f} s")
        for _, truth in left_out.iterrows():
            study = study_of(table, priors, truth[outputs] + rng.normal(0, noise(table[outputs])))
            treatment = replace(setup, study=study).treatment()
            posterior = sample(treatment.target(), goal, rng, start=treatment.hint)
            low, high = np.quantile(treatment.values(posterior.draws), [0.025, 0.975], axis=0)
            inside.append(truth[names].between(low, high))
            widths.append((high - low) / (0.95 * runs[names].agg(np.ptp)))
            sizes.append(np.median(posterior.ess))
            print(
                f"{inside[-1].sum()} of {len(names)} held, median ESS {sizes[-1]:.0f}", flush=True
            )
    inside, width = pd.DataFrame(inside), pd.DataFrame(widths).median()
    print(pd.DataFrame({"coverage": inside.mean(), "width / prior's": width}).round(2))
    print(f"95% intervals hold the truth {inside.mean(axis=None):.1%} of the time,")
    print(f"and {inside.loc[:, width < INFORMED].mean(axis=None):.1%} for informed parameters.")
    print(f"Median ESS {np.median(sizes):.0f}; {time.process_time() - started:.0f} CPU s in all.")


if __name__ == "__main__":
    main()
