"""Predictions at new inputs, with their variance in four parts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from calibrant.analysis.extrapolation import PREDICTION_MARGIN, outside, predicted_beyond
from calibrant.analysis.forecast import Forecast
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Column, Conditions
from calibrant.data.dataset import Series
from calibrant.data.features import is_category
from calibrant.data.noise import Noise
from calibrant.data.outputs import Output
from calibrant.errors import SimulatorError, suggest
from calibrant.finding import Finding
from calibrant.formats.cells import fold
from calibrant.formats.table import Table
from calibrant.model_error.hierarchical.groups import group_names, near_miss, spelling
from calibrant.model_error.treatment import Predictive, Treatment
from calibrant.numerics.arrays import Floats, Indices, Mask, in_chunks, spaced
from calibrant.numerics.machine import in_threads, retain_freed_memory
from calibrant.study import Source
from calibrant.study.measurements import noise_column, read_conditions

CELLS_AT_ONCE = 2000
CACHED_CELLS = 64  # whose draws stay in the processor's cache while they are summed up
FIGURES = (
    "mean",
    "sd",
    "sd_posterior",
    "sd_model_error",
    "sd_emulator",
    "sd_noise",
    "q025",
    "q975",
)


class Predictions(NamedTuple):
    columns: dict[str, Any]
    extrapolated: Mask  # for each row of the columns
    findings: list[Finding]


def predict(
    treatment: Treatment, values: Floats, source: Source, table: Table, noise: bool
) -> Predictions:
    """One row for each row of the table and each output."""
    retain_freed_memory()
    groups = {tag: _groups(source, table, tag, x) for tag, x in treatment.known_groups.items()}
    conditions, outputs = new_conditions(source, table, groups), source.dataset.outputs
    forms = [source.section.outputs[output.name].noise if noise else None for output in outputs]
    everywhere = np.ones(len(table), dtype=bool)
    listed = [noise_column(table, form, everywhere) if form else None for form in forms]
    values = values[spaced(len(values))]
    figures = np.empty((len(FIGURES), len(table), len(outputs)))
    for rows in _whole_tests(conditions, CELLS_AT_ONCE // len(outputs)):
        part = conditions.take(rows)
        first = rows[np.unique(part.test, return_index=True)[1]]
        tags = {tag: names[first] for tag, names in groups.items()}
        data = Campaign((replace(source.dataset.unmeasured(part), tags=tags),))
        query = replace(treatment.problem, data=data)
        predictive, scatter = treatment.predict(values, query), treatment.scatter(values, query)
        for j, (name, series) in enumerate(data.series.items()):
            cells, stated = data.cells[name], None if (whole := listed[j]) is None else whole[rows]
            require_finite(predictive.mean[:, cells], series, table, rows)
            figures[:, rows, j] = _summed_up(
                series.output,
                Predictive._make(each[:, cells] for each in predictive),
                None if scatter is None else scatter[..., cells],
                _Noise(forms[j], stated, treatment.noise_level(values, name)),
            ).T
        del predictive, scatter  # before the next batch's are made
    shown = dict(conditions.columns)
    for tag in groups:
        if (heading := tag or source.section.data.test) and table.has(heading):
            shown.setdefault(heading, np.array(table.texts(heading, blanks=True)))
    clashing = {name: f"{name}.input" for name in shown if name in ("output", *FIGURES)}
    inputs = {clashing.get(k, k): np.repeat(v, len(outputs)) for k, v in shown.items()}
    named = dict(zip(FIGURES, figures.reshape(len(FIGURES), -1), strict=True))
    columns = inputs | {"output": np.tile([output.name for output in outputs], len(table))} | named
    beyond, findings = _extrapolation(treatment, source, conditions, table)
    return Predictions(columns, np.repeat(beyond, len(outputs)), findings)


class _Noise(NamedTuple):
    form: Noise | None
    listed: Floats | None  # for each cell
    inferred: Floats  # [draws, 1]

    def variance(self, output: Output, mean: Floats, cells: slice) -> Floats:
        if not self.form:
            return np.zeros_like(mean)
        column = None if self.listed is None else self.listed[cells]
        sd = self.form.modelled_sd(output, output.natural(mean), column)
        return np.where(np.isnan(sd), self.inferred, sd) ** 2


def _summed_up(
    output: Output, predictive: Predictive, scatter: Floats | None, noise: _Noise
) -> Floats:
    """[cells, figures]"""

    def figures(adjacent: Indices) -> Floats:
        cells = slice(adjacent[0], adjacent[-1] + 1)
        mean, model_error, emulator = (each[:, cells].copy() for each in predictive)
        parts = {"model_error": model_error, "emulator": emulator}
        parts["noise"] = noise.variance(output, mean, cells)
        forecast = Forecast(output, mean, parts, None if scatter is None else scatter[..., cells])
        band = forecast.quantile(0.025), forecast.quantile(0.975)
        return np.column_stack([forecast.mean, forecast.sd, *forecast.parts.values(), *band])

    draws, cells = predictive.mean.shape
    cached = partial(in_chunks, figures, size=CACHED_CELLS)
    return in_threads(cached, np.arange(cells), numbers=draws)


def _extrapolation(
    treatment: Treatment, source: Source, conditions: Conditions, table: Table
) -> tuple[Mask, list[Finding]]:
    tested = next(each for each in treatment.problem.data.datasets if each.name == source.name)
    beyond = outside(tested.conditions.columns, conditions.columns, PREDICTION_MARGIN)
    if not beyond.reasons:
        return np.zeros(len(table), dtype=bool), []
    places = list(map(table.place, np.flatnonzero(beyond.rows).tolist()))
    return beyond.rows, [predicted_beyond(beyond, places)]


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


def new_conditions(source: Source, table: Table, groups: dict[str, Column]) -> Conditions:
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


def _whole_tests(conditions: Conditions, size: int) -> Iterator[Indices]:
    """Rows in batches of about this size. A test with a profile is never split."""
    order = np.argsort(conditions.test, kind="stable")
    cuts = np.arange(max(size, 1), len(order), max(size, 1))
    if conditions.along is not None:
        cuts = np.unique(np.searchsorted(conditions.test[order], conditions.test[order][cuts]))
    yield from (rows for rows in np.split(order, cuts) if len(rows))


def require_finite(mean: Floats, series: Series, table: Table, rows: Indices) -> None:
    failed = ~np.isfinite(mean)
    if failed.any():
        cell = int(failed.any(axis=0).argmax())
        raise SimulatorError(
            f"The simulator gives no finite {series.output.name!r} here for "
            f"{failed[:, cell].sum()} of {len(mean)} posterior draws.",
            "Check that it can run at these inputs.",
            table.source,
            table.place(int(rows[cell])),
        )
