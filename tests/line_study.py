"""A study of y = a x + b as a user would lay it out, with a shell script as its simulator."""

import json
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
from running import python

from calibrant import Study, calibrate

X, Y, NOISE = np.array([1.0, 2.0, 3.0, 4.0]), np.array([1.35, 2.15, 3.32, 4.18]), 0.1
PRIORS = "a = { uniform = [0, 2] }\nb = { uniform = [-1, 1] }"
COMMAND = 'command = ["./model.sh"]\ntemplates = { deck = "deck.j2" }'
STUDY = """
[parameters]
{priors}
[data]
file = "data.csv"
inputs = ["x"]
[outputs]
y = {{ noise = {noise} }}
[model_error]
kind = "{kind}"
[sampler]
ess = 400
[simulator]
{simulator}
"""
MODEL = """#!/bin/sh
study=$(dirname "$0"); . ./deck; echo $x $a $b $$ >> "$study/starts"
{first}
awk "BEGIN {{ printf \\"y = %.17g\\n\\", $a * $x + ($b) }}"
"""


def write(folder, first="", more="", simulator=COMMAND, priors=PRIORS, noise=NOISE, kind="none"):
    """The script runs `first` before it answers; `more` ends the study file."""
    folder.mkdir(exist_ok=True)
    (folder / "data.csv").write_text("x,y\n" + "".join(map("{},{}\n".format, X, Y, strict=True)))
    (folder / "deck.j2").write_text("x={{ x }} a={{ a }} b={{ b }}\n")
    (folder / "model.sh").write_text(MODEL.format(first=first))
    (folder / "model.sh").chmod(0o755)
    text = STUDY.format(priors=priors, noise=noise, kind=kind, simulator=f"{simulator}\n{more}")
    (folder / "study.toml").write_text(text)
    return folder


def calibrated(folder):
    return calibrate(Study.from_file(folder / "study.toml"))


def start(folder):
    """`calibrant run`, with Ctrl-C in force even where the tests run in the background."""
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from calibrant.cli import main; main()"
    )
    return python("-c", code, "run", folder / "study.toml", stderr=subprocess.PIPE)


def run(folder):
    """The exit status and the messages."""
    with start(folder) as process:
        messages = process.communicate()[1]
    return process.returncode, messages


def summary(folder):
    return json.loads((folder / "results/summary.json").read_text())


def starts(folder):
    """(x, a, b, process) of each start so far."""
    file = folder / "starts"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [(*map(float, words[:3]), int(words[3])) for words in map(str.split, lines)]


def stored(folder):
    """(a, b) of each stored run."""
    if not (file := folder / "calibrant-runs/runs.sqlite").exists():
        return []
    with closing(sqlite3.connect(file, timeout=60)) as database:
        if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            return []
        rows = database.execute("SELECT parameters FROM runs").fetchall()
    return [tuple(json.loads(text).values()) for (text,) in rows]


def assert_least_squares(found, design=None, y=Y, noise=NOISE, names="ab"):
    """Under wide flat priors, the posterior of a linear model is that of least squares."""
    design = np.column_stack([X, np.ones(len(X))]) if design is None else design
    weighted = design / np.reshape(noise, (-1, 1))
    covariance = np.linalg.inv(weighted.T @ weighted)
    means = covariance @ weighted.T @ (y / noise)
    for name, mean, sd in zip(names, means, np.sqrt(np.diag(covariance)), strict=True):
        # Five standard errors of 400 effective draws.
        assert abs(found["parameters"][name]["mean"] - mean) < 0.25 * sd
        assert abs(found["parameters"][name]["sd"] / sd - 1) < 0.18
