"""New tests, from a table of inputs, as a calibrated treatment takes them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from calibrant.analysis.extrapolation import PREDICTION_MARGIN, outside
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Conditions
from calibrant.errors import InputError
from calibrant.formats.table import Table
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Indices, Mask
from calibrant.results.prediction import new_conditions
from calibrant.results.result import Result
from calibrant.study import Source, Study
from calibrant.study.data import as_table


@dataclass(frozen=True)
class NewTests:
    source: Source
    table: Table
    conditions: Conditions

    @classmethod
    def read(cls, result: Result, inputs: Any, dataset: str | None) -> Self:
        return cls.of(result.study.source(dataset), inputs)

    @classmethod
    def of(cls, source: Source, inputs: Any) -> Self:
        table = as_table(inputs, Path(), list(source.dataset.conditions.columns), "the inputs")
        if not len(table):
            raise InputError("There are no rows of inputs.", "Give one or more.", table.source)
        return cls(source, table, new_conditions(source, table, {}))

    def extrapolated(self, study: Study) -> Mask:
        """For each row, whether it lies outside the inputs that were calibrated on."""
        datasets = study.data.only(study.training).datasets
        tested = next(each for each in datasets if each.name == self.source.name).conditions
        beyond = outside(tested.columns, self.conditions.columns, PREDICTION_MARGIN)
        return beyond.rows if beyond.reasons else np.zeros(len(self.table), dtype=bool)

    def query(self, treatment: Treatment, rows: Indices) -> Problem:
        """Every output at these rows. Each test is of a group that has not been seen."""
        conditions = self.conditions.take(rows)
        tags = {tag: np.full(len(conditions.labels), "") for tag in treatment.known_groups}
        dataset = replace(self.source.dataset.unmeasured(conditions), tags=tags)
        return replace(treatment.problem, data=Campaign((dataset,)))


def beside(inputs: dict[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
    """The inputs, renamed where a figure has their name, then the figures."""
    return {f"{k}.input" if k in figures else k: v for k, v in inputs.items()} | figures
