"""Small synthetic studies with embedded model error."""

import numpy as np

from calibrant import Study
from calibrant.model_error.problem import Problem
from calibrant.simulators.direct import DirectPredictor

X = np.linspace(-1, 1, 24)
Y = np.tanh(3 * (X - 0.3)) + 0.1 * np.random.default_rng(0).standard_normal(len(X))


def exponential(x, scale, rate):
    return scale * np.exp(rate * x) - 2


def study(function=exponential, model_error=(), **tables):
    return Study(
        **{
            "parameters": {"scale": {"normal": [1.5, 1]}, "rate": {"normal": [1, 1]}},
            "data": {"table": {"x": X, "y": Y}, "inputs": ["x"]},
            "outputs": {"y": {"noise": 0.1}},
            "simulator": {"function": function, "calling": "numpy"},
            "emulator": "none",
            "model_error": {"kind": "embedded", **dict(model_error)},
            "sampler": {"ess": 400},
        }
        | tables
    )


def treatment(given, rung=0, **state):
    """With the simulator called directly, and no first fit."""
    (source,) = given.sources
    direct = DirectPredictor(source.simulator, given.parameters, source.dataset.outputs)
    problem = Problem(given.parameters, given.data, {"": direct})
    return given.method.treatment(problem, {"rung": np.array([rung]), **state})
