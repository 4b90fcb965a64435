"""Small studies with answers in closed form, and the command as a user runs it."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from calibrant import Study

WORKLOADS = Path(__file__).parents[1] / "workloads"


def line(x, a, b):
    return a + b * x


def line_data(count=12, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 2, count)
    return {"x": x, "y": rng.normal(line(x, 1.0, -0.5), noise)}


def line_study(table=None, **tables):
    """Standard normal priors and a noise of 0.3, unless `tables` say otherwise."""
    defaults = {
        "parameters": {"a": {"normal": [0, 1]}, "b": {"normal": [0, 1]}},
        "data": {"table": line_data() if table is None else table, "inputs": ["x"]},
        "outputs": {"y": {"noise": 0.3}},
        "simulator": {"function": line, "calling": "numpy"},
        "model_error": "none",
    }
    return Study(**(defaults | tables))


def design(x):
    return np.column_stack([np.ones(len(x)), x])


def conjugate(matrix, y, covariance):
    """Mean and covariance of coefficients with standard normal priors."""
    weighted = np.linalg.solve(covariance, matrix)
    posterior = np.linalg.inv(matrix.T @ weighted + np.eye(matrix.shape[1]))
    return posterior @ weighted.T @ y, posterior


def figures(result, key):
    return np.array([each[key] for each in result.summary["parameters"].values()])


def codes(result):
    return [finding["code"] for finding in result.summary["findings"]]


def command(*arguments):
    words = [sys.executable, "-m", "calibrant", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


LINE_STUDY = """
[parameters]
a = { normal = [0, 1] }
b = { normal = [0, 1] }

[data]
file = "data.csv"
inputs = ["x"]

[outputs]
y = { noise = 0.3 }

[simulator]
function = "model.py:line"

[model_error]
kind = "none"
"""


def write_line_study(folder, text=LINE_STUDY, model="def line(x, a, b):\n    return a + b * x\n"):
    folder.mkdir(parents=True, exist_ok=True)
    rows = [f"{x},{y}" for x, y in zip(*line_data().values(), strict=True)]
    (folder / "data.csv").write_text("\n".join(["x,y", *rows]) + "\n")
    (folder / "model.py").write_text(model)
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"
