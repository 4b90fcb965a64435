"""Small synthetic calibrations of every shape, each made once."""

from functools import cache
from tempfile import TemporaryDirectory

import numpy as np

from calibrant import Study, calibrate

SCRIPT, FORMULA = "<script>", "a$b_c^"
X = np.linspace(0.5, 4, 16)
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, len(X)))
Y = 1 + 0.5 * X + NOISE[0]


def calibrated(function=lambda x, a, b: a + b * x, columns=None, data=(), **tables):
    defaults = {
        "parameters": {name: {"normal": [0, 2], "nominal": 0.3} for name in "ab"},
        "data": {"table": {"x": X, "y": Y} | (columns or {}), "inputs": ["x"], **dict(data)},
        "outputs": {"y": {"noise": 0.1}},
        "simulator": {"function": function, "calling": "numpy"},
        "model_error": "none",
        "sampler": {"ess": 300},
    }
    if "datasets" in tables:
        defaults = {key: defaults[key] for key in ("model_error", "sampler")}
    with TemporaryDirectory() as store:
        return calibrate(Study(**(defaults | tables)), store=store)


@cache
def plain():
    return calibrated()


@cache
def awkward():
    """Markup and formulas in every kind of name, tiny values, and an outlier for a finding."""

    def model(**given):
        line = 1e7 * given["</svg><img>"] + given["$x^$"] * given["流量"]
        return {SCRIPT: line, FORMULA: 1e9 + line}

    labels = [f"<img src=//t{i}>$" for i in range(len(X))]
    return calibrated(
        model,
        {"流量": X, SCRIPT: Y + 2 * (X[5] == X), FORMULA: 1e9 + Y + NOISE[1], "id": labels},
        {"inputs": ["流量"], "test": "id"},
        parameters={"</svg><img>": {"loguniform": [1e-9, 1e-5]}, "$x^$": {"uniform": [-9, 9]}},
        outputs={SCRIPT: {"noise": 0.1}, FORMULA: {"noise": 0.15}},
    )


@cache
def modular():
    return calibrated(
        lambda x, z, a, b: a + b * x * z,
        {"z": 1 + NOISE[1]},
        {"inputs": ["x", "z"]},
        model_error="modular",
        emulator={"kind": "gp", "design": "lhs", "runs": 32},
        validation={"holdout": [4, 9]},
    )


@cache
def hierarchical():
    offsets = np.tile([-0.6, -0.2, 0.2, 0.6], 4)
    return calibrated(
        lambda x, a, b: np.exp(a + b * x),
        {"y": np.exp(Y + offsets), "lab": list("PQRS" * 4)},
        outputs={"y": {"noise": 0.1, "transform": "log"}},
        model_error={"kind": "hierarchical", "group": "lab", "parameters": ["a"]},
    )


@cache
def embedded():
    return calibrated(
        lambda x, a, b: {"y": a + b * x, "unseen": b * x**2},
        {"y": Y + 0.3 * X * np.sin(5 * X)},
        outputs={"y": {"noise": 0.1}, "unseen": {"observed": False}},
        model_error={"kind": "embedded", "parameters": ["b"]},
    )


@cache
def two_sets():
    """Curves in one, a category in the other, and a discrete parameter."""
    curves = {"table": {"t": X, "y": Y, "run": [1, 2] * 8}, "along": "t", "test": "run"}
    points = {"table": {"fuel": ["oil", "gas", "coal"], "y": [1.1, 0.9, 1]}, "inputs": ["fuel"]}
    datasets = {
        name: {"data": data, "outputs": {"y": {"noise": 0.1}}, "simulator": function}
        for name, data, function in (
            ("curves", curves, lambda t, a, b: a + b * t),
            ("points", points, lambda fuel, a, b: a),
        )
    }
    return calibrated(
        parameters={"a": {"uniform": [0, 3]}, "b": {"discrete": [0.48, 0.5, 0.52]}},
        datasets=datasets,
    )


@cache
def single_test():
    """One parameter, and 20,000 measurements along one test."""
    t = np.linspace(0, 4, 20_000)
    y = np.exp(-t) + np.random.default_rng(0).normal(0, 0.1, len(t))
    return calibrated(
        lambda t, k: np.exp(-k * t),
        data={"table": {"t": t, "y": y}, "inputs": [], "along": "t"},
        parameters={"k": {"lognormal": [2, 1]}},
        sampler={"ess": 100},
    )
