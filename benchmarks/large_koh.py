"""Large synthetic studies: the time and memory of `calibrant run`.

python benchmarks/large_koh.py run [--cells 20000] [--tests 40] [--rough]
python benchmarks/large_koh.py table [--runs 5000] [--parameters 20] [--kind koh]

Without `--tests`, each measurement is a test of its own.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TRUTH, NOISE = {"gain": 1.2, "rate": 0.8, "offset": 0.3}, 0.02
MODEL = """import numpy as np
def y(u, v, t, gain, rate, offset):
    return gain * (1 + u) * np.exp(-rate * t) + offset * v * v
"""
STUDY = """
[parameters]
{priors}
[data]
file = "data.csv"
{data}
[outputs]
y = {{ noise = {noise} }}
[simulator]
{simulator}
[model_error]
kind = "{kind}"
"""


def random_field(points, length, rng):
    """A Matérn 5/2 field of unit variance, from random Fourier features."""
    frequencies = rng.standard_normal((points.shape[1], 400)) * np.sqrt(5 / rng.chisquare(5, 400))
    return np.cos(points @ frequencies / length + rng.uniform(0, 6.3, 400)).sum(axis=1) / 200**0.5


def write_table(file, columns):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(file, rows, delimiter=",", header=",".join(columns), comments="")


def write_measured(folder, options, rng):
    tests = options.tests or options.cells
    rows = options.cells // tests
    u, v, t = np.repeat(rng.random((3, tests)), rows, axis=1)
    t = np.tile(np.linspace(0, 1, rows), tests) if options.tests else t
    points, test = np.column_stack([u, v, t]), np.repeat(np.arange(tests), rows)
    exec(MODEL, model := {})
    y = model["y"](u, v, t, **TRUTH) + 0.1 * random_field(
        points, 0.1 if options.rough else 0.6, rng
    )
    if options.tests:
        y += 0.03 * random_field(
            np.column_stack([10 * test, t]), 0.02 if options.rough else 0.3, rng
        )
    write_table(folder / "data.csv", {"u": u, "v": v, "t": t, "y": rng.normal(y, NOISE)})
    (folder / "model.py").write_text(MODEL)
    return write_study(
        folder,
        options,
        priors="\n".join(f"{name} = {{ uniform = [-1, 3] }}" for name in TRUTH),
        data='inputs = ["u", "v"]\nalong = "t"' if options.tests else 'inputs = ["u", "v", "t"]',
        simulator='function = "model.py:y"\ncalling = "numpy"',
    )


def write_runs(folder, options, rng):
    """Every parameter matters, in its own way at each of 25 tests."""
    order = np.arange(1, options.parameters + 1)
    names, x = [f"p{each}" for each in order], np.linspace(0, 1, 25)

    def simulator(x, theta):
        return np.sum(np.sin(1.5 * theta) * np.cos(order * x[:, None] * 3) / order, axis=1)

    theta, at = rng.random((options.runs, len(names))), np.resize(x, options.runs)
    runs = {"x": at, **dict(zip(names, theta.T, strict=True)), "y": simulator(at, theta)}
    write_table(folder / "runs.csv", runs)
    truth = rng.uniform(0.2, 0.8, len(names))
    write_table(folder / "data.csv", {"x": x, "y": rng.normal(simulator(x, truth), NOISE)})
    priors = "\n".join(f"{name} = {{ uniform = [0, 1] }}" for name in names)
    keys = {"priors": priors, "data": 'inputs = ["x"]', "simulator": 'runs = "runs.csv"'}
    return write_study(folder, options, **keys), dict(zip(names, truth, strict=True))


def write_study(folder, options, **keys):
    (folder / "study.toml").write_text(STUDY.format(noise=NOISE, kind=options.kind, **keys))
    return folder / "study.toml"


def run(study, truth):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "calibrant", "run", study], check=False)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    summary = json.loads((study.parent / "results/summary.json").read_text())
    errors = [(x["mean"] - truth[name]) / x["sd"] for name, x in summary["parameters"].items()]
    print(
        f"{time.perf_counter() - began:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, "
        f"{used.ru_maxrss / 2**20:.2f} GB; converged: {summary['converged']}; "
        f"in sds: {np.round(errors, 1)}; coverage {summary['validation']['y']['coverage']:.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["run", "table"])
    for name, default in {"cells": 20_000, "tests": 0, "runs": 5000, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--parameters", type=int, default=20)
    parser.add_argument("--kind", default="koh")
    parser.add_argument("--rough", action="store_true")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as name:
        if options.job == "table":
            run(*write_runs(Path(name), options, rng))
        else:
            run(write_measured(Path(name), options, rng), TRUTH)


if __name__ == "__main__":
    main()
