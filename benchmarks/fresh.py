"""Writes the workloads anew with fresh synthetic data, and a few more studies to time.

Usage: python benchmarks/fresh.py FOLDER SEED
"""

import runpy
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import synthetic

from calibrant.designs import latin_hypercube

WIDE_MODEL = '''
def spectrum(x, **theta):
    """Ten overlapping lines, each with a height, a shift and a width."""
    total = 0
    for j in range(10):
        gap = (x - j - theta[f"shift{j}"]) / theta[f"width{j}"]
        total = total + theta[f"height{j}"] / (1 + gap * gap)
    return total
'''
WIDE_PRIORS = {"height": (0.2, 3), "shift": (-0.4, 0.4), "width": (0.1, 0.6)}
WIDE_STUDY = """
data = {{ file = "wide-{rows}.csv", inputs = ["x"] }}
outputs.y = {{ noise = 0.1 }}
simulator = {{ function = "model.py:spectrum", calling = "numpy" }}
model_error.kind = "none"

[parameters]
"""


def save(table, file):
    pd.DataFrame(table).to_csv(file, index=False)


def bundle(folder, rng):
    kinds = {"measurements": (1, 78), "measurements-190": (0, 190), "measurements-19": (0, 19)}
    for name, (wrong, tests) in kinds.items():
        inputs, measured, _ = synthetic.bundle_data(rng, wrong, tests)
        save({"test": range(1, tests + 1), **inputs, **measured}, folder / f"{name}.csv")
    theta = np.vstack([5 * latin_hypercube(20, 5, rng) for _ in range(19)])
    runs = {name: np.repeat(values, 20) for name, values in inputs.items()}
    runs |= dict(zip(synthetic.MULTIPLIERS, theta.T, strict=True))
    save(runs | synthetic.BUNDLE["void_fraction"](**runs), folder / "runs.csv")
    scalar = (folder / "exact.toml").read_text().replace('"numpy"', '"scalar"')
    (folder / "scalar-19.toml").write_text(scalar)
    (folder / "scalar-190.toml").write_text(scalar.replace("-19.csv", "-190.csv"))


def toy(folder, truth, rng):
    x = rng.uniform(-1, 1, 50)
    save({"x": x, "y": rng.normal(truth(x), 0.1)}, folder / "measurements.csv")


def boiling(folder, rng):
    shutil.copytree(str(files("calibrant.examples") / "boiling"), folder)
    model = folder / "model.py"  # the peer needs one that JAX can trace
    model.write_text(model.read_text().replace("np.exp(-beyond)", "np.e**-beyond"))
    sys.path.insert(0, str(folder))
    profiles = runpy.run_path(str(folder / "make_data.py"))["profiles"]
    save(profiles(rng, points=16), folder / "void_profiles.csv")


def wide(folder, rng):
    folder.mkdir()
    (folder / "model.py").write_text(WIDE_MODEL)
    priors = {f"{name}{j}": ends for j in range(10) for name, ends in WIDE_PRIORS.items()}
    truth = {name: np.interp(rng.uniform(0.2, 0.8), (0, 1), x) for name, x in priors.items()}
    lines = "".join(f"{name} = {{ uniform = {list(x)} }}\n" for name, x in priors.items())
    spectrum = runpy.run_path(str(folder / "model.py"))["spectrum"]
    for rows in (300, 3000):
        x = rng.uniform(-1, 10, rows)
        save({"x": x, "y": rng.normal(spectrum(x, **truth), 0.1)}, folder / f"wide-{rows}.csv")
        (folder / f"wide-{rows}.toml").write_text(WIDE_STUDY.format(rows=rows) + lines)


if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(int(sys.argv[2]))
    shutil.copytree(Path(__file__).parents[1] / "workloads", folder)
    bundle(folder / "bundle", rng)
    toy(folder / "quadratic", lambda x: 6 + x**2 - 0.5 * (x + 1) ** 3.5, rng)
    toy(folder / "exponential", lambda x: np.tanh(3 * (x - 0.3)), rng)
    boiling(folder / "boiling", rng)
    wide(folder / "wide", rng)
