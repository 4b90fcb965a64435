import numpy as np

from calibrant import Study
from calibrant.adaptive.start import best_starts
from calibrant.model_error.problem import Problem
from calibrant.runs import Run
from calibrant.simulators.direct import DirectPredictor

X = np.linspace(0.2, 2, 5)


def line(x, a, b):
    return np.where(a < 3.5, a * x + b, np.nan)


def starts_among(*vectors, function=line):
    study = Study(
        parameters={name: {"uniform": [0, 4], "nominal": 1} for name in "ab"},
        data={"table": {"x": X, "y": function(X, 2, 1)}, "inputs": ["x"]},
        outputs={"y": {"noise": 0.1}},
        simulator={"function": function, "calling": "numpy"},
    )
    (source,), parameters = study.sources, study.parameters
    predictor = DirectPredictor(source.simulator, parameters, source.dataset.outputs)
    runs = [Run(source.dataset.conditions.tests[0], {"a": a, "b": b}) for a, b in vectors]
    z = best_starts(Problem(parameters, study.data, {"": predictor}), [runs])
    return parameters.from_normal(z)


def test_it_is_the_run_that_fits_best():
    np.testing.assert_allclose(starts_among((3.9, 1), (0.5, 3), (2.1, 0.9), (3, 1)), [[2.1, 0.9]])


def test_the_nominal_values_stay_if_no_run_fits_better():
    np.testing.assert_allclose(starts_among((3.9, 1), (3.4, 3.9)), [[1, 1]])


def test_each_peak_with_runs_on_it_has_a_start():
    def either_way(x, a, b):
        return np.exp(a * x) + np.exp(b * x)

    near, far = [(2, 1), (2.01, 1), (1, 2.001), (1.01, 2.01)], [(4, 4), (0, 0), (3, 3), (0, 4)]
    starts = starts_among(*near, *far, function=either_way)
    np.testing.assert_allclose(starts, [[2, 1], [1, 2.001]])
