"""The runs to make elsewhere, for a simulator that we do not launch."""

from pathlib import Path
from typing import Any

import numpy as np

from calibrant.adaptive import sizes
from calibrant.errors import InputError
from calibrant.formats.limits import MOST_RUNS
from calibrant.progress import SILENT, Progress
from calibrant.runs import Run
from calibrant.simulators.table import runs_as_columns
from calibrant.study import Study
from calibrant.workflow.outlook import NEGLIGIBLE, Outlook
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.setup import Setup, opened
from calibrant.workflow.supply import Supply
from calibrant.workflow.training import Schedule, budget_of, spread_runs
from calibrant.workflow.waves import make_runs


def design(
    study: Study,
    count: int | None = None,
    *,
    dataset: str | None = None,
    store: StoreFolder = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Columns of a table of runs with its outputs blank: a first design, or else the next wave."""
    if count is not None and not 0 < count <= MOST_RUNS:
        raise InputError(f"There is no design of {count} runs.", f"Ask for 1 to {MOST_RUNS:,}.")
    with opened(study, store, progress) as setup:
        supply = setup.supplies[study.sources.index(study.source(dataset))]
        runs = (_next_wave if _has_runs(supply) else _first_design)(setup, supply, count)
    columns = runs_as_columns([(run, None) for run in runs])
    blank = np.full(len(columns["test"]), np.nan)
    return columns | {output.name: blank for output in supply.source.dataset.outputs}


def _has_runs(supply: Supply) -> bool:
    given = supply.source.section.simulator.runs
    if not isinstance(given, str | Path):
        return given is not None
    # `calibrant design > runs.csv` makes the file, empty, before we look.
    return (file := supply.source.folder / given).is_file() and file.stat().st_size > 0


def _first_design(setup: Setup, supply: Supply, count: int | None) -> list[Run]:
    budget = count or budget_of(setup.study, supply.source)
    if budget < supply.least_runs:
        problem = f"An emulator of {len(supply.parameters)} parameters needs more runs."
        raise InputError(problem, f"Ask for at least {supply.least_runs}.")
    supply.emulated = True
    setup.cut_priors()
    schedule = Schedule(setup.study, supply.source, supply.parameters, setup.plan, budget, False)
    runs = [*schedule.first_wave(), *schedule.held_out_wave(), *schedule.for_treatment]
    others = f", {len(runs) - budget:,} of them at the other tests" if len(runs) > budget else ""
    supply.say(f"{len(runs):,} runs to make{others}. Fill in the outputs' columns.")
    return runs


def _next_wave(setup: Setup, supply: Supply, count: int | None) -> list[Run]:
    setup.prepare()
    if not supply.runs:
        remedy = "Fill in their outputs, or delete the table for a new design."
        raise InputError(
            "None of the table's runs has outputs yet.", remedy, place="simulator.runs"
        )
    made = len(supply.spent)
    left = (supply.source.emulator.runs or 0) - made
    wave = sizes.next_wave(made, MOST_RUNS, 1)
    count = count or (min(wave, left) if left > 0 else wave)
    supply.say(f"The table has {made:,} runs. Add these {count:,} to it.")
    if supply.source.emulator.design == "lhs" or len(supply.runs) < supply.least_runs:
        schedule = Schedule(setup.study, supply.source, supply.parameters, setup.plan, count, False)
        rng = schedule.rng(f"more {made}")
        return spread_runs(schedule.calibrating, supply.parameters, count, rng)
    make_runs(setup)
    outlook = Outlook.rough(setup)
    if outlook.errors(supply).max() <= NEGLIGIBLE:
        supply.say("Emulator error no longer matters, so they would hardly change the posterior.")
    if not (runs := outlook.wave(supply, count)):
        raise InputError("No run of this simulator would change the posterior.")
    return runs
