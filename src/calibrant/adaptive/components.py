"""More principal components for curves whose runs crowd near the posterior.

An emulator keeps as many as its mean error warrants. The runs far off set that error, so near the
posterior the components left out would dominate, and no further run could help.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from calibrant.data.dataset import Dataset
from calibrant.emulators import Emulator, GaussianProcess
from calibrant.emulators.emulator import MINOR, MOST_COMPONENTS
from calibrant.emulators.training import Training
from calibrant.runs import Completed

# Runs that are spread evenly have a mean squared error of up to about this many times the median.
SKEW = 10.0
UNSEEN = 0.03  # of the noise: a truncation error that no posterior would show


def with_finer_curves(
    emulator: Emulator, runs: Sequence[Completed], dataset: Dataset, rng: Generator
) -> Emulator:
    """`emulator` has Gaussian processes, trained on these runs."""
    outputs = dict(emulator.outputs)
    for series in dataset.series:
        output = outputs[series.output.name]
        if (curves := output.curves) is None:
            continue
        noise = np.median(np.nan_to_num(series.noise, nan=0.03 * series.scale))
        unseen, models = len(curves.grid) * (UNSEEN * noise) ** 2, list(output.models)
        training = Training.of(runs, emulator.parameters)
        for y in training.targets(series.output)[0].T[len(models) : MOST_COMPONENTS]:
            squares = sum((each.left_out.actual - each.left_out.predicted) ** 2 for each in models)
            if curves.truncation(len(models)) <= max(MINOR * SKEW * np.median(squares), unseen):
                break
            models.append(GaussianProcess.learn(training.sample(y), rng))
        outputs[series.output.name] = replace(output, models=tuple(models))
    return replace(emulator, outputs=outputs)
