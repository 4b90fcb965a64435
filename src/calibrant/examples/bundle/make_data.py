"""Makes raw.csv: 86 synthetic tests, with the flaws of the restricted BFBT data put in."""

from pathlib import Path

import numpy as np
import pandas as pd
from solver import VOIDS, simulate

TRUTH = {
    "liquid_htc": 0.6,
    "subcooled_htc": 1.2,
    "wall_drag": 1.4,
    "bundle_drag": 1.3,
    "vessel_drag": 1.2,
}
TESTS = 86
NOT_MONOTONE = [9, 27, 45, 63, 81]
OUTLIERS = [18, 36, 54]


def readings(rng):
    unit = (np.argsort(rng.random((TESTS, 4)), axis=0) + rng.random((TESTS, 4))) / TESTS
    low, high = np.array([[1, 10, 0.02, 25], [8.7, 70, 0.25, 110]])
    pressure, flow, exit_quality, subcooling = (low + unit * (high - low)).T
    power = flow / 3600 * (subcooling + exit_quality * (2210 - 195 * pressure**0.66))
    inputs = {"pressure": pressure, "flow": flow, "power": power, "subcooling": subcooling}
    tests = pd.DataFrame({"test": np.arange(1, TESTS + 1), **inputs}).round(3)

    # What the solver lacks: up to 2 percentage points, smooth in the inputs.
    model_error = 2 * np.sin(unit @ rng.normal(0, 2, (4, 4)) + rng.uniform(0, 2 * np.pi, 4))
    voids = simulate(tests, **TRUTH) + model_error
    voids += rng.normal(0, np.maximum(0.02 * np.abs(voids), 0.3))

    # Failed readings: one level above the next, or a whole test too high.
    failed = tests.test.isin(NOT_MONOTONE)
    voids[failed, 2] = voids[failed, 3] + 10
    voids[tests.test.isin(OUTLIERS)] += 16

    biased = 1.167 * voids[:, :3] / (1 + 0.001 * voids[:, :3])
    voids[:, :3] = np.where(biased >= 20, biased, voids[:, :3])
    tests[VOIDS] = voids.round(3)
    return tests


if __name__ == "__main__":
    readings(np.random.default_rng(0)).to_csv(Path(__file__).with_name("raw.csv"), index=False)
