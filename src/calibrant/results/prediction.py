"""Predictions at new inputs, with their variance in four parts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.analysis.forecast import Forecast, spaced
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Conditions
from calibrant.data.dataset import Series
from calibrant.data.features import is_category
from calibrant.errors import SimulatorError, suggest
from calibrant.formats.table import Table
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, Indices
from calibrant.study import Source
from calibrant.study.measurements import noise_column, read_conditions

CELLS_AT_ONCE = 2000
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


def predict(
    treatment: Treatment, values: Floats, source: Source, table: Table, noise: bool
) -> dict[str, Any]:
    """One row for each row of the table and each output."""
    conditions, outputs = _conditions(source, table), source.dataset.outputs
    forms = [source.section.outputs[output.name].noise if noise else None for output in outputs]
    everywhere = np.ones(len(table), dtype=bool)
    listed = [noise_column(table, form, everywhere) if form else None for form in forms]
    values = values[spaced(len(values))]
    figures = np.empty((len(FIGURES), len(table), len(outputs)))
    for rows in _whole_tests(conditions, CELLS_AT_ONCE // len(outputs)):
        data = Campaign((source.dataset.unmeasured(conditions.take(rows)),))
        predictive = treatment.predict(values, replace(treatment.problem, data=data))
        for j, (name, series) in enumerate(data.series.items()):
            mean, model_error, emulator = (each[:, data.cells[name]] for each in predictive)
            _require_finite(mean, series, table, rows)
            sd = np.zeros_like(mean)
            if form := forms[j]:
                column = None if (whole := listed[j]) is None else whole[rows]
                sd = form.modelled_sd(series.output, series.output.natural(mean), column)
                sd = np.where(np.isnan(sd), treatment.noise_level(values, name), sd)
            parts = {"model_error": model_error, "emulator": emulator, "noise": sd**2}
            forecast = Forecast(series.output, mean, parts)
            band = forecast.quantile(0.025), forecast.quantile(0.975)
            figures[:, rows, j] = forecast.mean, forecast.sd, *forecast.parts.values(), *band
    clashing = {
        name: f"{name}.input" for name in conditions.columns if name in ("output", *FIGURES)
    }
    inputs = {clashing.get(k, k): np.repeat(v, len(outputs)) for k, v in conditions.columns.items()}
    named = dict(zip(FIGURES, figures.reshape(len(FIGURES), -1), strict=True))
    return inputs | {"output": np.tile([output.name for output in outputs], len(table))} | named


def _conditions(source: Source, table: Table) -> Conditions:
    inputs = {}
    for name, known in source.dataset.conditions.inputs.items():
        inputs[name] = np.array(table.texts(name)) if is_category(known) else table.numbers(name)
        if is_category(known) and (new := ~np.isin(inputs[name], known)).any():
            row = int(new.argmax())
            level = str(inputs[name][row])
            raise table.error(row, name, f"No test has {level!r}.", suggest(level, known.tolist()))
    data = source.section.data
    # Only histories need their labels; without one, equal inputs make a test.
    labelled = data.test and data.forcing and table.has(data.test)
    return read_conditions(
        table, data if labelled else data.model_copy(update={"test": None}), inputs
    )


def _whole_tests(conditions: Conditions, size: int) -> Iterator[Indices]:
    """Rows in batches of about this size. A test with a profile is never split."""
    order = np.argsort(conditions.test, kind="stable")
    cuts = np.arange(max(size, 1), len(order), max(size, 1))
    if conditions.along is not None:
        cuts = np.unique(np.searchsorted(conditions.test[order], conditions.test[order][cuts]))
    yield from (rows for rows in np.split(order, cuts) if len(rows))


def _require_finite(mean: Floats, series: Series, table: Table, rows: Indices) -> None:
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
