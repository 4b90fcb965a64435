"""New tests, from a table of inputs, as a calibrated treatment takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from calibrant.analysis.extrapolation import PREDICTION_MARGIN, Outside, outside
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Column, Conditions
from calibrant.data.dataset import Series
from calibrant.data.features import is_category
from calibrant.data.group_names import group_names, near_miss, spelling
from calibrant.errors import InputError, SimulatorError, suggest
from calibrant.formats.cells import fold
from calibrant.formats.frames import scalars_repeated
from calibrant.formats.table import Table
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, Indices
from calibrant.study import Source, Study
from calibrant.study.data import as_table
from calibrant.study.measurements import read_conditions


@dataclass(frozen=True)
class NewTests:
    source: Source
    table: Table
    conditions: Conditions
    groups: Mapping[str, Column]  # by tag, for each row. Without its tag, every group is new.

    @classmethod
    def of(
        cls, source: Source, inputs: Any, known_groups: Mapping[str, Sequence[str]] | None = None
    ) -> Self:
        """With a treatment's `known_groups`, a row may name the group that it belongs to."""
        wanted = list(source.dataset.conditions.columns)
        table = as_table(scalars_repeated(inputs), Path(), wanted, "the inputs")
        if not len(table):
            raise InputError("There are no rows of inputs.", "Give one or more.", table.source)
        groups = {tag: _groups(source, table, tag, x) for tag, x in (known_groups or {}).items()}
        return cls(source, table, _conditions(source, table, groups), groups)

    def beyond(self, study: Study) -> Outside:
        """The rows that lie outside the inputs that were calibrated on."""
        datasets = study.data.only(study.training).datasets
        tested = next(each for each in datasets if each.name == self.source.name).conditions
        found = outside(tested.columns, self.conditions.columns, PREDICTION_MARGIN)
        return found if found.reasons else Outside(np.zeros(len(self.table), dtype=bool), {})

    def query(self, treatment: Treatment, rows: Indices) -> Problem:
        """Every output at these rows."""
        conditions = self.conditions.take(rows)
        first = rows[np.unique(conditions.test, return_index=True)[1]]
        tags = {tag: np.full(len(first), "") for tag in treatment.known_groups}
        tags |= {tag: names[first] for tag, names in self.groups.items()}
        dataset = replace(self.source.dataset.unmeasured(conditions), tags=tags)
        return replace(treatment.problem, data=Campaign((dataset,)))

    def require_finite(self, mean: Floats, series: Series, rows: Indices) -> None:
        """`mean` is [draws, rows]."""
        failed = ~np.isfinite(mean)
        if failed.any():
            cell = int(failed.any(axis=0).argmax())
            raise SimulatorError(
                f"The simulator gives no finite {series.output.name!r} here for "
                f"{failed[:, cell].sum()} of {len(mean)} posterior draws.",
                "Check that it can run at these inputs.",
                self.table.source,
                self.table.place(int(rows[cell])),
            )


def beside(inputs: Mapping[str, Any], figures: dict[str, Any]) -> dict[str, Any]:
    """The inputs, renamed where a figure has their name, then the figures."""
    return {f"{k}.input" if k in figures else k: v for k, v in inputs.items()} | figures


def _groups(source: Source, table: Table, tag: str, fitted: Sequence[str]) -> Column:
    """Each row's group as the treatment spells it; empty text for a new group."""
    dataset, column = source.dataset, tag or source.section.data.test
    if not (column and table.has(column)):
        return np.full(len(table), "")
    given = np.array(table.texts(column, blanks=True))
    # The source also has the groups that were held out: no slip, though they are new to the fit.
    known = dict.fromkeys([*fitted, *group_names(Campaign((dataset,)), tag)])
    spelt, names = {spelling(name): name for name in known}, {"": ""}
    for text in dict.fromkeys(filter(None, given.tolist())):
        name = text if tag else dataset.qualified(text)
        names[text] = name if name in known else spelt.get(spelling(name), "")
        if not names[text] and (near := near_miss(name, list(known))):
            remedy = f"Did you mean {near!r}? For a new group, leave the cell empty."
            raise table.error(
                int(np.argmax(given == text)), column, f"No group is {text!r}.", remedy
            )
    return np.array([names[text] for text in given.tolist()])


def _conditions(source: Source, table: Table, groups: dict[str, Column]) -> Conditions:
    inputs = {}
    for name, known in source.dataset.conditions.inputs.items():
        inputs[name] = _levels(table, name, known) if is_category(known) else table.numbers(name)
    data = source.section.data
    # Only histories need their labels; without one, equal inputs make a test.
    labelled = data.test and data.forcing and table.has(data.test)
    data = data if labelled else data.model_copy(update={"test": None})
    return read_conditions(table, data, inputs, apart=list(groups.values()))


def _levels(table: Table, name: str, known: Column) -> Column:
    """A category's column, spelt as in the data."""
    levels, texts = dict.fromkeys(known.tolist()), table.texts(name)
    folded = {fold(level): level for level in levels}
    for row, text in enumerate(texts):
        if text not in levels and fold(text) not in folded:
            raise table.error(row, name, f"No test has {text!r}.", suggest(text, levels))
    return np.array([text if text in levels else folded[fold(text)] for text in texts])
