"""A small synthetic study on disk, whose simulator notes every run that it starts."""

import numpy as np

from calibrant import Study

MODEL = """
import math, pathlib, time

def model(x, a, b):
    with (pathlib.Path(__file__).parent / "starts").open("a") as stream:
        stream.write(f"{{x!r}} {{a!r}} {{b!r}}\\n")
    {extra}
    return a * math.exp(-b * x)
"""
STUDY = """
[parameters]
a = { uniform = [0, 4], nominal = 1 }
b = { uniform = [0, 3], nominal = 1 }
[data]
file = "data.csv"
inputs = ["x"]
[outputs]
y = { noise = 0.02 }
[simulator]
function = "model.py:model"
[model_error]
kind = "none"
[sampler]
ess = 200
"""
X = np.linspace(0.2, 2, 4)


def decay(x, a, b):
    return a * np.exp(-b * x)


def written(folder, extra="pass", tail="", x=X, **tables):
    """`extra` is a line of the simulator, and `tail` the end of the study file."""
    folder.mkdir(exist_ok=True)
    y = decay(x, 2.5, 0.8) + np.random.default_rng(0).normal(0, 0.02, len(x))
    np.savetxt(folder / "data.csv", np.column_stack([x, y]), "%.6g", ",", header="x,y", comments="")
    (folder / "model.py").write_text(MODEL.format(extra=extra))
    (folder / "study.toml").write_text(STUDY + tail)
    return Study.from_file(folder / "study.toml").changed(**tables)


def starts(folder):
    """(x, a, b) of each run started since the last call."""
    file = folder / "starts"
    lines = file.read_text().splitlines() if file.exists() else []
    file.unlink(missing_ok=True)
    return [tuple(map(float, line.split())) for line in lines]


def findings(result, code):
    return {f["subject"]: f["message"] for f in result.summary["findings"] if f["code"] == code}


def worst_gap(result, reference):
    """Between the posterior means, in the reference's sds."""
    pairs = zip(*(each.summary["parameters"].values() for each in (result, reference)), strict=True)
    return max(abs(own["mean"] - other["mean"]) / other["sd"] for own, other in pairs)
