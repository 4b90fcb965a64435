"""A study's tests with the role that Wu's allocation gives each."""

from typing import Any

import numpy as np

from calibrant.errors import located
from calibrant.model_error.modular import ModularMethod
from calibrant.study.study import Study


def allocation_table(study: Study) -> tuple[dict[str, Any], list[str]]:
    """A row for each test, and notes on where the split is not the one asked for."""
    training, count = study.data.only(study.training), len(study.data.labels)
    with located(study.file):
        allocations = study.method.allocations(training) or ModularMethod().allocations(training)
    roles, order = np.full(count, "holdout", dtype=object), np.full(count, None)
    for allocation, own in zip(allocations, training.tests, strict=True):
        tests = study.training[own]
        roles[tests] = "discrepancy"
        roles[tests[allocation.calibration]] = "calibration"
        order[tests[allocation.calibration]] = range(1, len(allocation.calibration) + 1)
    columns: dict[str, Any] = {"test": study.data.labels, "role": roles, "order": order}
    inputs: dict[str, Any] = {}
    for dataset, own in zip(study.data.datasets, study.data.tests, strict=True):
        for name, values in dataset.conditions.inputs.items():
            column = f"{name}.input" if name in columns else name
            inputs.setdefault(column, np.full(count, None))[own] = values
    return columns | inputs, [note for allocation in allocations for note in allocation.notes]
