"""Draws images/cooling.png, beside this script: the cooling example's held-out tests."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import calibrant
from calibrant.examples.cooling.model import temperature
from calibrant.report.drawing import styled
from calibrant.report.plot import BLUE, GREY, INK, PALE_BLUE

study = calibrant.Study.from_file(Path(calibrant.__file__).parent / "examples/cooling/study.toml")
with TemporaryDirectory() as store:
    result = calibrant.calibrate(study, store=store)
nominal = study.parameters.named(study.parameters.nominal)
tests = [study.data.datasets[0].conditions.tests[position] for position in study.holdout]
tests.sort(key=lambda test: test.inputs["start"])

with styled():
    figure = Figure((8, 3.7), layout="constrained")
    grid = figure.subplots(2, len(tests), sharex=True, sharey="row", height_ratios=[2.3, 1])
    for test, (curve, error) in zip(tests, grid.T, strict=True):
        time = np.linspace(test.along[0], test.along[-1], 80)
        inputs = {name: np.full(len(time), value) for name, value in test.inputs.items()}
        # `predictions` gives no warning where a held-out test lies beyond the others.
        predicted = result.predictions(inputs | {"time": time}).columns
        mean, low, high = (predicted[key] for key in ("mean", "q025", "q975"))
        scored = result.validation.query("test == @label", local_dict={"label": str(test.label)})
        before = temperature(**test.inputs, time=time, **nominal)
        curve.plot(time, before, "--", color=GREY, label="before calibration")
        curve.plot(time, mean, color=BLUE, linewidth=1.6, label="after")
        curve.fill_between(time, low, high, color=PALE_BLUE, linewidth=0, label="95% interval")
        curve.plot(test.along, scored["measured"], "o", color=INK, ms=4, label="held-out data")
        curve.set_title("from {start:g} °C, air at {air_speed:g} m/s".format(**test.inputs), size=9)
        error.fill_between(time, low - mean, high - mean, color=PALE_BLUE, linewidth=0)
        error.plot(time, 0 * time, color=BLUE)
        error.plot(test.along, scored["measured"] - scored["mean"], "o", color=INK, ms=4)
        error.set_xlabel("time (s)")
    grid[0, 0].set_ylabel("temperature (°C)")
    grid[1, 0].set_ylabel("error (°C)")
    grid[1, 0].set_ylim(-2.6, 2.6)
    grid[0, 0].legend(frameon=False)
    figure.align_ylabels()
    figure.suptitle("Three tests that the calibration never saw (synthetic data)", weight="bold")
    figure.savefig(stream := BytesIO(), dpi=200)

image = Image.open(stream).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
image.save(Path(__file__).parent / "images/cooling.png", optimize=True)
