"""Ranks candidate experiments by what they are expected to tell about the parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from calibrant.analysis.expected_gain import Gain, expected_gain
from calibrant.analysis.fitted import thinning
from calibrant.errors import InputError
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, Indices, chunks
from calibrant.results.queries import NewTests, beside
from calibrant.results.result import Result
from calibrant.study.measurements import noise_column

DRAWS = 2000
CELLS_AT_ONCE = 400
MOST_CELLS = 3000  # of one candidate


def rank_experiments(
    result: Result, candidates: Any, *, dataset: str | None = None
) -> dict[str, Any]:
    """A row for each test in the table of `candidates`, the most informative first."""
    new, treatment = NewTests.of(result.study.source(dataset), candidates), result.treatment
    conditions, values = new.conditions, result.fit.values
    sizes = np.bincount(conditions.test) * len(new.source.dataset.outputs)
    if sizes.max() > MOST_CELLS:
        problem = f"A candidate has {sizes.max():,} values, and {MOST_CELLS:,} can be ranked."
        raise InputError(problem, "List fewer of its points.", new.table.source)
    values = values[:: max(thinning(treatment.theta(values)), -(-len(values) // DRAWS))]
    gains = [
        gain
        for part in chunks(len(sizes), CELLS_AT_ONCE // int(sizes.max()))
        for gain in _gains(result, new, values, conditions.rows_of(np.arange(len(sizes))[part]))
    ]
    nats, ratios = map(np.array, zip(*gains, strict=True))
    order = np.argsort(-nats, kind="stable")
    first = np.unique(conditions.test, return_index=True)[1]
    figures = {"row": first + 1, "rows": np.bincount(conditions.test), "gain": nats}
    figures |= {
        f"sd_ratio.{name}": ratios[:, j] for j, name in enumerate(result.study.parameters.names)
    }
    figures["extrapolated"] = np.bincount(conditions.test, new.beyond(result.study).rows) > 0
    return {name: each[order] for name, each in beside(conditions.inputs, figures).items()}


def _gains(result: Result, new: NewTests, values: Floats, rows: Indices) -> Iterator[Gain]:
    treatment, source = result.treatment, new.source
    query, theta = new.query(treatment, rows), treatment.theta(values)
    data, outputs = query.data, query.marginals(theta, "none")[0]
    means, model_error, emulator = treatment.predict(values, query)
    noise = np.full(len(data.values), np.nan)  # stays so for an output that is never measured
    for name, series in data.series.items():
        if form := source.section.outputs[series.output.name].noise:
            own = means[:, data.cells[name]]
            new.require_finite(own + outputs[:, data.cells[name]], series, rows)
            listed = noise_column(new.table, form, np.isin(np.arange(len(new.table)), rows))
            sd = form.modelled_sd(series.output, series.output.natural(own), listed)
            sd = np.where(np.isnan(sd), treatment.noise_level(values, name), sd)
            noise[data.cells[name]] = np.mean(sd**2, axis=0)
    sd = np.sqrt(model_error.mean(axis=0))
    errors = np.diag(sd**2)
    if sd.any() and len(data.labels) < len(sd):
        shape = _model_error_covariance(treatment, values, query, means)
        scale = sd / np.sqrt(np.maximum(np.diag(shape), 1e-200))
        errors = shape * scale * scale[:, None]
    errors += np.diag(noise + emulator.mean(axis=0))
    for test in range(len(data.labels)):
        cells = np.flatnonzero((data.cell_tests == test) & ~np.isnan(noise))
        # The same stream for each, so that chance does not decide between close candidates.
        rng = result.study.rng("next experiment")
        yield expected_gain(
            theta, outputs[:, cells], means[:, cells], errors[np.ix_(cells, cells)], rng
        )


def _model_error_covariance(
    treatment: Treatment, values: Floats, query: Problem, means: Floats
) -> Floats:
    """[cells, cells]. Points of one test share their model error, so more of them tell little."""
    if (scatter := treatment.scatter(values, query)) is not None:
        deviations = np.nan_to_num(scatter - means[:, None]).reshape(-1, means.shape[1])
        return deviations.T @ deviations / len(deviations)
    return treatment.discrepancy_covariance(values, query)
