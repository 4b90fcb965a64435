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
from calibrant.model_error.treatment import Predictive, Scatter, Treatment
from calibrant.numerics.arrays import Floats, Indices, Mask, chunks, spaced
from calibrant.numerics.machine import Job, in_background, tuned_for
from calibrant.results.queries import NewTests, beside
from calibrant.study import Study
from calibrant.study.measurements import noise_column

if TYPE_CHECKING:
    from pandas import DataFrame

CELLS_AT_ONCE = 2000
CACHED_CELLS = 128  # whose draws stay in the processor's cache while they are summed up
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
    figures = np.empty((len(FIGURES), len(table), len(outputs)))

    def jobs(rows: Indices) -> list[Job]:
        """The runs are made here, and what is left is arithmetic."""
        data, made = (query := new.query(treatment, rows)).data, list[Job]()
        predictive = treatment.predict(values, query)
        # A function that raises for one row fails all those that it was called with.
        if np.isnan(predictive.mean[:, 0]).any() and len(halves := _halves(new, rows)) > 1:
            return [job for half in halves for job in jobs(half)]
        scatter = treatment.scatter_by_cells(values, query)

        def sum_up(j: int, output: Output, noise: _Noise, own: Indices, start: int) -> None:
            cells = slice(start, start + len(own))
            figures[:, own, j] = _summed_up(output, predictive, scatter, cells, noise.at(own))

        for j, (name, series) in enumerate(data.series.items()):
            new.require_finite(predictive.mean[:, data.cells[name]], series, rows)
            noise = _Noise(forms[j], listed[j], treatment.noise_level(values, name))
            for part in chunks(len(rows), CACHED_CELLS):
                start = data.cells[name].start + part.start
                made.append(partial(sum_up, j, series.output, noise, rows[part], start))
        return made

    with tuned_for(treatment.problem.data.longest):
        in_background(map(jobs, _whole_tests(new.conditions, CELLS_AT_ONCE // len(outputs))))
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
    listed: Floats | None  # for each row
    inferred: Floats  # [draws, 1]

    def at(self, rows: Indices) -> _Noise:
        return self if self.listed is None else self._replace(listed=self.listed[rows])

    def variance(self, output: Output, mean: Floats) -> Floats:
        """[draws or 1, cells]"""
        if not self.form:
            return np.zeros_like(mean[:1])
        fixed = self.form.sd is not None or self.form.infer
        values = output.natural(mean[:1] if fixed else mean)
        sd = self.form.modelled_sd(output, values, self.listed)
        unstated = np.isnan(sd)
        return (np.where(unstated, self.inferred, sd) if unstated.any() else sd) ** 2


def _summed_up(
    output: Output, predictive: Predictive, scatter: Scatter | None, cells: slice, noise: _Noise
) -> Floats:
    """[figures, cells]"""
    mean = predictive.mean[:, cells].copy()
    parts = {
        "model_error": _unrepeated(predictive.model_error)[:, cells].copy(),
        "emulator": _unrepeated(predictive.emulator)[:, cells].copy(),
        "noise": noise.variance(output, mean),
    }
    forecast = Forecast(output, mean, parts, scatter and scatter(cells))
    band = forecast.quantile(0.025), forecast.quantile(0.975)
    return np.array([forecast.mean, forecast.sd, *forecast.parts.values(), *band])


def _unrepeated(variance: Floats) -> Floats:
    """One row, if `for_every_draw` made it."""
    return variance if variance.strides[0] else variance[:1]


def _shown_inputs(new: NewTests) -> dict[str, Column]:
    """With the columns that name groups."""
    shown = dict(new.conditions.columns)
    for tag in new.groups:
        if (heading := tag or new.source.section.data.test) and new.table.has(heading):
            shown.setdefault(heading, np.array(new.table.texts(heading, blanks=True)))
    return shown


def _halves(new: NewTests, rows: Indices) -> list[Indices]:
    """Of whole tests; only one if the rows are a single test's."""
    tests = new.conditions.test[rows]
    later = tests > np.unique(tests).mean()
    return [rows[~later], rows[later]] if later.any() else [rows]


def _whole_tests(conditions: Conditions, size: int) -> Iterator[Indices]:
    """Rows in batches of about this size. A test with a profile is never split."""
    order = np.argsort(conditions.test, kind="stable")
    cuts = np.arange(max(size, 1), len(order), max(size, 1))
    if conditions.along is not None:
        cuts = np.unique(np.searchsorted(conditions.test[order], conditions.test[order][cuts]))
    yield from (rows for rows in np.split(order, cuts) if len(rows))
