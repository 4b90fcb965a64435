"""Ranks a study's parameters, and fixes those that do not matter."""

from collections.abc import Collection, Iterator, Sequence
from math import isfinite, sqrt
from typing import Any

import numpy as np

from calibrant.data.conditions import first_seen
from calibrant.data.features import is_category
from calibrant.errors import InputError, suggest
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Floats
from calibrant.progress import SILENT, Progress
from calibrant.screening import Estimate
from calibrant.screening.plan import Method, Plan
from calibrant.simulators.table import columns_needed
from calibrant.study import Source, Study
from calibrant.study.screening import ScreeningSection
from calibrant.study.simulator import RunsSection, SimulatorSection
from calibrant.study.source import key
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.screening.source import SourceScreening, Verdict
from calibrant.workflow.setup import Setup, opened
from calibrant.workflow.supply import Supply

type Row = dict[str, Any]


def screen(
    study: Study,
    *,
    method: Method | None = None,
    runs: int | None = None,
    store: StoreFolder = None,
    progress: Progress = SILENT,
) -> list[Row]:
    """A row for each parameter, the strongest first. `method` and `runs` override the study's."""
    settings = study.settings.screening or ScreeningSection()
    if given := {k: v for k, v in {"method": method, "runs": runs}.items() if v is not None}:
        changed = study.changed(screening=settings.model_dump() | given)
        return screen(changed, store=store, progress=progress)
    with opened(study, store, progress) as setup:
        spared, screenings = _named(study, settings), _screenings(setup, settings)
        for each in screenings:
            each.check()
        prepared = [each.prepare() for each in screenings]
        verdicts = {
            each.supply.source.name: each.verdict(*ready, spared)
            for each, ready in zip(screenings, prepared, strict=True)
        }
    return _ranked(study.parameters.names, verdicts)


def screened(study: Study, store: StoreFolder, progress: Progress) -> tuple[Study, list[Row]]:
    """The study without the parameters that do not matter, if it has a `[screening]` table."""
    if study.settings.screening is None:
        return study, []
    rows = screen(study, store=store, progress=progress)
    faint = {row["parameter"] for row in rows if not row["keep"]}
    kept = ", ".join(row["parameter"] for row in rows if row["keep"])
    progress.say(f"Calibrating {kept}; {len(faint)} others are fixed at their nominal values.")
    return _fixing(study, faint), rows


def screening_runs(setup: Setup) -> dict[str, int]:
    """By source, the most that `screened` will make. It spends none, and refuses bad settings."""
    if (settings := setup.study.settings.screening) is None:
        return {}
    _named(setup.study, settings)
    return {each.supply.source.name: each.most_runs for each in _screenings(setup, settings)}


def _screenings(setup: Setup, settings: ScreeningSection) -> list[SourceScreening]:
    supplies = [supply for supply in setup.supplies if len(supply.parameters)]
    return list(map(SourceScreening, supplies, _shared_out(settings, supplies), strict=True))


def _named(study: Study, settings: ScreeningSection) -> set[str]:
    """The parameters that the study asks for by name, which stay whatever their effect."""
    names = study.parameters.names
    for name in settings.keep:
        if name not in names:
            problem = f"{name!r} is not a calibrated parameter."
            raise InputError(problem, suggest(name, names), place="screening.keep")
    return {*settings.keep, *(getattr(study.method, "parameters", None) or ())}


def _shared_out(
    settings: ScreeningSection, supplies: Sequence[Supply]
) -> Iterator[ScreeningSection]:
    """Each source's part of the threshold, and of the runs. A table of runs takes none."""
    sizes = [
        Plan.of(len(x.parameters), len(x.source.dataset.conditions.labels)).runs if x.runner else 0
        for x in supplies
    ]
    threshold = settings.threshold / sqrt(len(supplies))
    for size in sizes:
        runs = max(settings.runs * size // sum(sizes), 1) if settings.runs and size else None
        yield settings.model_copy(update={"threshold": threshold, "runs": runs})


def _ranked(names: Sequence[str], verdicts: dict[str, Verdict]) -> list[Row]:
    squares, reasons = np.zeros((3, len(names))), dict[str, str]()
    measures: dict[str, Floats] = {}
    for source, verdict in verdicts.items():
        own, prefix = [names.index(name) for name in verdict.names], f"{source}." if source else ""
        squares[:, own] += np.square(verdict.effect)
        reasons |= {k: v for k, v in verdict.reasons.items() if reasons.get(k) != "matters"}
        for name, measure in verdict.measures.items():
            for column, values in _columns(prefix + name, measure).items():
                measures.setdefault(column, np.full(len(names), np.nan))[own] = values
    effect = Estimate._make(np.sqrt(squares))
    share = squares[0] / (np.nansum(squares[0]) or 1)
    columns = {**_columns("effect", effect), "share": share, **measures}
    return [
        {
            "rank": rank,
            "parameter": names[j],
            "keep": names[j] in reasons,
            "reason": reasons.get(names[j], "faint"),
            **{k: float(v[j]) if isfinite(v[j]) else None for k, v in columns.items()},
        }
        for rank, j in enumerate(np.argsort(-effect.value, kind="stable").tolist(), 1)
    ]


def _columns(name: str, measure: Estimate | Floats) -> dict[str, Floats]:
    if not isinstance(measure, Estimate):
        return {name: measure}
    return {name: measure.value, f"{name}_low": measure.low, f"{name}_high": measure.high}


def _fixing(study: Study, faint: Collection[str]) -> Study:
    settings = study.settings
    values = {p.name: {"value": p.nominal} for p in study.parameters.calibrated if p.name in faint}
    # Leaving a parameter out of a Gaussian copula leaves the others' joint prior as it was.
    correlations = {
        first: {second: value for second, value in others.items() if second not in faint}
        for first, others in settings.correlations.items()
        if first not in faint
    }
    tables: dict[str, Any] = {"parameters": settings.parameters | values, "screening": None}
    if settings.correlations:
        tables["correlations"] = correlations
    for source in study.sources:
        if source.simulator is None and faint:
            simulator = _without_columns(study, source, faint)
            if source.name:
                section = settings.datasets[source.name].model_copy(update={"simulator": simulator})
                tables.setdefault("datasets", dict(settings.datasets))[source.name] = section
            else:
                tables["simulator"] = simulator
    return study.changed(**tables)


def _without_columns(study: Study, source: Source, faint: Collection[str]) -> SimulatorSection:
    """A table of runs may not vary a fixed parameter. What little those do becomes its noise."""
    conditions, section = source.dataset.conditions, source.section.simulator
    needed = columns_needed(source.dataset, study.parameters.only(source.parameter_names))
    assert isinstance(section, RunsSection)
    table = section.read(source.folder, needed, key(source.name, "simulator.runs"))
    texts = [name for name, values in conditions.inputs.items() if is_category(values)]
    if len(conditions.profile) > 1:
        needed.append("test")
    columns = {
        name: np.array(table.texts(name))
        if name in (*texts, "test")
        else table.numbers(name, finite=False)
        for name in needed
    }
    # Of runs that differ in the fixed parameters alone, the first stands for all.
    varying = {*conditions.profile, *(output.name for output in source.dataset.outputs)}
    keys = [name for name in needed if name not in varying]
    run = first_seen([columns[name] for name in keys], len(table))
    merged = first_seen([columns[name] for name in keys if name not in faint], len(table))
    rows = run == run[np.unique(merged, return_index=True)[1]][merged]
    kept = {name: values[rows] for name, values in columns.items() if name not in faint}
    return section.model_copy(update={"runs": Table.from_columns(kept, table.source)})
