import os

import numpy as np
import pytest
from studies import line, line_data, line_study

from calibrant.progress import SILENT
from calibrant.workflow.setup import opened


def bent_line(x, a, b, u=0.0, v=0.0):
    return line(x, a, b) + 0.1 * u * v


@pytest.mark.parametrize("inputs", ["x", "xuv"])
def test_no_digit_depends_on_the_number_of_cores(inputs, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = line_data(150) | {name: rng.random(150) for name in inputs[1:]}
    study = line_study(
        data={"table": table, "inputs": list(inputs)},
        simulator={"function": bent_line, "calling": "numpy"},
        model_error="koh",
    )
    with opened(study, tmp_path, SILENT) as setup:
        setup.prepare()
        treatment = setup.treatment()
    z = rng.normal(0, 0.5, (26, len(treatment.names)))

    def numbers(cores):
        monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
        values = treatment.values(z)
        predictive = treatment.predict(values, treatment.problem)
        return treatment.target().misfit(z), treatment.pointwise(values), predictive

    alone = numbers(1)
    for cores in (2, 4):
        np.testing.assert_equal(numbers(cores), alone)
