import numpy as np

from calibrant import Study
from calibrant.adaptive.start import best_start
from calibrant.model_error.problem import Problem
from calibrant.runs import Run
from calibrant.simulators.direct import DirectPredictor

X = np.linspace(0.2, 2, 5)


def line(x, a, b):
    return np.where(a < 3.5, a * x + b, np.nan)


def start_among(*vectors):
    study = Study(
        parameters={name: {"uniform": [0, 4], "nominal": 1} for name in "ab"},
        data={"table": {"x": X, "y": line(X, 2, 1)}, "inputs": ["x"]},
        outputs={"y": {"noise": 0.1}},
        simulator={"function": line, "calling": "numpy"},
    )
    (source,), parameters = study.sources, study.parameters
    predictor = DirectPredictor(source.simulator, parameters, source.dataset.outputs)
    runs = [Run(source.dataset.conditions.tests[0], {"a": a, "b": b}) for a, b in vectors]
    z = best_start(Problem(parameters, study.data, {"": predictor}), [runs])
    return parameters.from_normal(z[None])[0]


def test_it_is_the_run_that_fits_best():
    np.testing.assert_allclose(start_among((3.9, 1), (0.5, 3), (2.1, 0.9), (3, 1)), [2.1, 0.9])


def test_the_nominal_values_stay_if_no_run_fits_better():
    np.testing.assert_allclose(start_among((3.9, 1), (3.4, 3.9)), [1, 1])
