"""Turns raw readings into measurements.csv by the steps of Wu et al. (2018), appendix B.

The paper gives the correction, and no limits for the other two steps: those are ours.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from solver import VOIDS, simulate

DENSITOMETERS = VOIDS[:3]  # the top level has a CT scanner, which needs no correction
LARGEST_FALL = 5  # percentage points from one level to the next one up
LARGEST_ERROR = 5  # robust standard deviations of the nominal simulator's error at that level


def clean(raw):
    """The corrected tests that are kept, and the labels of those dropped for each reason."""
    tests, read = raw.copy(), raw[DENSITOMETERS]
    corrected = (read / (1.167 - 0.001 * read)).round(3)
    tests[DENSITOMETERS] = read.mask((read >= 20) & (read <= 90), corrected)

    voids = tests[VOIDS].to_numpy()
    falling = (np.diff(voids) < -LARGEST_FALL).any(axis=1)
    errors = voids - simulate(tests)
    distance = np.abs(errors - np.median(errors, axis=0))
    robust_sd = 1.4826 * np.median(distance, axis=0)
    outlying = (distance > LARGEST_ERROR * robust_sd).any(axis=1) & ~falling
    dropped = {"not_monotone": tests.test[falling], "outliers": tests.test[outlying]}
    return tests[~falling & ~outlying], {why: labels.tolist() for why, labels in dropped.items()}


if __name__ == "__main__":
    here = Path(__file__).parent
    kept, dropped = clean(pd.read_csv(here / "raw.csv"))
    kept.to_csv(here / "measurements.csv", index=False)
    print(f"Kept {len(kept)} tests. Dropped: {dropped}")
