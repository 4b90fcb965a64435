"""Predictions at new inputs, with their variance in four parts."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from calibrant.analysis.extrapolation import predicted_beyond
from calibrant.analysis.forecast import Forecast
from calibrant.data.conditions import Column, Conditions
from calibrant.data.noise import Noise
from calibrant.data.outputs import Output
from calibrant.errors import ExtrapolationWarning
from calibrant.finding import Finding
from calibrant.model_error.treatment import Predictive, Treatment
from calibrant.numerics.arrays import Floats, Indices, Mask, in_chunks, spaced
from calibrant.numerics.machine import in_threads, tuned_for
from calibrant.results.queries import NewTests, beside
from calibrant.study import Study
from calibrant.study.measurements import noise_column

if TYPE_CHECKING:
    from pandas import DataFrame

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

    def warn(self) -> None:
        """For a method that the user calls: the warning points at that call."""
        for finding in self.findings:
            warnings.warn(finding.message, ExtrapolationWarning, stacklevel=3)

    def frame(self) -> DataFrame:
        from pandas import DataFrame

        frame = DataFrame(self.columns)
        frame.attrs["extrapolated"] = self.extrapolated.nonzero()[0].tolist()
        frame.attrs["findings"] = [finding._asdict() for finding in self.findings]
        return frame


def predict(
    study: Study, treatment: Treatment, values: Floats, new: NewTests, noise: bool
) -> Predictions:
    """One row for each row of the table and each output."""
    source, table, outputs = new.source, new.table, new.source.dataset.outputs
    forms = [source.section.outputs[output.name].noise if noise else None for output in outputs]
    everywhere = np.ones(len(table), dtype=bool)
    listed = [noise_column(table, form, everywhere) if form else None for form in forms]
    values = values[spaced(len(values))]
    longest = max(map(len, treatment.problem.data.series.values()))
    figures = np.empty((len(FIGURES), len(table), len(outputs)))
    for rows in _whole_tests(new.conditions, CELLS_AT_ONCE // len(outputs)):
        data = (query := new.query(treatment, rows)).data
        with tuned_for(longest):
            predictive, scatter = treatment.predict(values, query), treatment.scatter(values, query)
        for j, (name, series) in enumerate(data.series.items()):
            cells, stated = data.cells[name], None if (whole := listed[j]) is None else whole[rows]
            new.require_finite(predictive.mean[:, cells], series, rows)
            figures[:, rows, j] = _summed_up(
                series.output,
                Predictive._make(each[:, cells] for each in predictive),
                None if scatter is None else scatter[..., cells],
                _Noise(forms[j], stated, treatment.noise_level(values, name)),
            ).T
        del predictive, scatter  # before the next batch's are made
    columns = beside(
        {name: np.repeat(column, len(outputs)) for name, column in _shown_inputs(new).items()},
        {"output": np.tile([output.name for output in outputs], len(table))}
        | dict(zip(FIGURES, figures.reshape(len(FIGURES), -1), strict=True)),
    )
    beyond = new.beyond(study)
    places = list(map(table.place, np.flatnonzero(beyond.rows).tolist()))
    findings = [predicted_beyond(beyond, places)] if beyond.reasons else []
    return Predictions(columns, np.repeat(beyond.rows, len(outputs)), findings)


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


def _shown_inputs(new: NewTests) -> dict[str, Column]:
    """With the columns that name groups."""
    shown = dict(new.conditions.columns)
    for tag in new.groups:
        if (heading := tag or new.source.section.data.test) and new.table.has(heading):
            shown.setdefault(heading, np.array(new.table.texts(heading, blanks=True)))
    return shown


def _whole_tests(conditions: Conditions, size: int) -> Iterator[Indices]:
    """Rows in batches of about this size. A test with a profile is never split."""
    order = np.argsort(conditions.test, kind="stable")
    cuts = np.arange(max(size, 1), len(order), max(size, 1))
    if conditions.along is not None:
        cuts = np.unique(np.searchsorted(conditions.test[order], conditions.test[order][cuts]))
    yield from (rows for rows in np.split(order, cuts) if len(rows))
