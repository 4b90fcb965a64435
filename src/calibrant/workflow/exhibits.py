"""What the report shows and only a live simulator or emulator can tell, kept with the results."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibrant.analysis.forecast import Forecast
from calibrant.data.campaign import Campaign
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, Indices, spaced, thinned
from calibrant.workflow.provenance import provenance
from calibrant.workflow.setup import Setup

DRAWS, BUDGET_DRAWS = 200, 50
ROWS = 300  # of each data set, unless its tests are long
FEWEST_TESTS = 5
MOST_POINTS = 600  # of each output
MOST_SCATTERED, SCATTER_POINTS = 2000, 4  # cells, and points of a draw
EMULATOR_POINTS = 200


def exhibits(setup: Setup, treatment: Treatment, values: Floats) -> dict[str, Any]:
    """It spends no run of an emulated simulator. A part that fails is left out, and said so."""
    shown = setup.problem.only(_shown_tests(setup.study.data, setup.study.holdout))
    parts = {
        "predictions": partial(_predictions, treatment, values, shown),
        "budget": partial(_budget, treatment, values, shown),
        "emulator": partial(_emulator_errors, setup),
        "provenance": partial(provenance, setup),
    }
    made = {}
    for name, make in parts.items():
        try:
            with np.errstate(all="ignore"):
                made[name] = make()
        except Exception as error:  # the calibration is finished, and worth more than a figure
            setup.progress.say(f"The report will lack its {name}: {error!r}")
    return made


def _shown_tests(data: Campaign, holdout: Indices) -> Indices:
    """An even choice from each data set's held-out tests, and from its others."""
    chosen = []
    for dataset, own in zip(data.datasets, data.tests, strict=True):
        tests = np.arange(own.start, own.stop)
        room = max(ROWS * len(tests) // len(dataset.conditions), FEWEST_TESTS)
        held, fitted = np.intersect1d(tests, holdout), np.setdiff1d(tests, holdout)
        held = _evenly(held, max(room // 2, room - len(fitted)))
        chosen += [held, _evenly(fitted, room - len(held))]
    shown = np.concatenate(chosen)
    for cells in data.cells.values():
        if not np.isin(measured := data.cell_tests[cells], shown).any():
            shown = np.append(shown, _evenly(np.unique(measured), FEWEST_TESTS))
    return np.unique(shown)


def _evenly(items: Indices, most: int) -> Indices:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _predictions(treatment: Treatment, values: Floats, shown: Problem) -> dict[str, Any]:
    """By series, in the output's own unit; the band is that of a new measurement."""
    data, values = shown.data, thinned(values, DRAWS)
    nominal = shown.marginals(shown.parameters.nominal[None], "none")[0][0]
    alone = shown.marginals(treatment.theta(values), "none")[0].mean(axis=0)
    mean, model_error, emulator = treatment.predict(values, shown)
    scatter = treatment.scatter(values, shown) if len(data.values) <= MOST_SCATTERED else None
    if scatter is not None:
        scatter = scatter[:, spaced(scatter.shape[1], SCATTER_POINTS)]
    labels, made = np.array(list(map(str, data.labels))), {}
    for name, series in data.series.items():
        kept = _evenly(np.arange(len(series)), MOST_POINTS)
        cells, natural = data.cells[name].start + kept, series.output.natural
        rest = emulator[:, cells] + treatment.noise(values, series)[:, kept] ** 2
        parts = {"model_error": model_error[:, cells], "rest": rest}
        points = None if scatter is None else scatter[..., cells]
        forecast = Forecast(series.output, mean[:, cells], parts, points)
        made[name] = {
            "log": series.output.log,
            "along": next(iter(data.dataset_of(name).conditions.profile), None),
            "inputs": {key: column[kept] for key, column in data.columns_of(name).items()},
            "test": labels[data.cell_tests[cells]],
            "measured": natural(series.values[kept]),
            "nominal": natural(nominal[cells]),
            "simulator": natural(alone[cells]),
            "median": forecast.quantile(0.5),
            "q025": forecast.quantile(0.025),
            "q975": forecast.quantile(0.975),
        }
    return made


def _budget(treatment: Treatment, values: Floats, shown: Problem) -> dict[str, dict[str, float]]:
    """For every output, on the modelled scale: the mean variance from each source in a new test."""
    values, datasets = thinned(values, BUDGET_DRAWS), []
    for dataset in shown.data.datasets:
        # With no label, a test belongs to no group that a treatment knows.
        unnamed = replace(dataset.conditions, labels=("",) * len(dataset.conditions.labels))
        datasets.append(dataset.unmeasured(unnamed))
    query = replace(shown, data=Campaign(tuple(datasets)))
    mean, model_error, emulator = treatment.predict(values, query)
    budget = {}
    for name, cells in query.data.cells.items():
        series = shown.data.series.get(name)
        parts = {
            "posterior": mean[:, cells].var(axis=0),
            "model_error": model_error[:, cells],
            "emulator": emulator[:, cells],
            "noise": np.zeros(1) if series is None else treatment.noise(values, series) ** 2,
        }
        budget[name] = {key: _finite_mean(each) for key, each in parts.items()}
    return budget


def _finite_mean(values: Floats) -> float:
    return float(np.nansum(values) / np.isfinite(values).sum())


def _emulator_errors(setup: Setup) -> dict[str, Any]:
    """Some runs beside what an emulator predicts without them, on the modelled scale."""
    errors = {}
    for supply in setup.emulated:
        dataset, left_out = supply.source.dataset, supply.emulator.left_out
        for output in dataset.outputs:
            own = left_out[output.name]
            kept = _evenly(np.arange(len(own.actual)), EMULATOR_POINTS)
            columns = {key: column[kept] for key, column in own._asdict().items()}
            errors[dataset.qualified(output.name)] = columns | {"log": output.log}
    return errors
