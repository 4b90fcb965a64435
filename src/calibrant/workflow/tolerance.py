"""Wilks' tolerance limits at new inputs, from real runs at posterior draws."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from calibrant.analysis.wilks import Wilks
from calibrant.errors import InputError, located
from calibrant.execution import Runner
from calibrant.execution.predictor import RunPredictor
from calibrant.execution.wave import describe
from calibrant.formats.manifest import MANIFEST
from calibrant.model_error.embedded.treatment import Embedded
from calibrant.numerics.arrays import Floats, Indices, chunks
from calibrant.numerics.quadrature import from_shares
from calibrant.progress import SILENT, Progress
from calibrant.results import Result
from calibrant.results.handover import generator, handed_over, wilks_rows
from calibrant.results.identity import REMEDY, recover
from calibrant.results.queries import NewTests, beside
from calibrant.runs import Completed, Success
from calibrant.study import Source, Study
from calibrant.workflow.running import StoreFolder, check_simulator, runner_for, store_of

UPPER_95_95 = Wilks()
ROWS_AT_ONCE = 1000
AGREEMENT = 1e-4  # of an output's size; a table of runs may hold only a few digits

ADDED, IN_PARAMETERS, LEFT_OUT = "added", "in the parameters", "not included"
_INCLUDED = {
    "koh": ADDED,
    "modular": ADDED,
    "embedded": IN_PARAMETERS,
    "hierarchical": IN_PARAMETERS,
}


def tolerance_limits(
    result: Result,
    inputs: Any,
    wilks: Wilks = UPPER_95_95,
    *,
    model_error: bool = True,
    study: Study | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    store: StoreFolder = None,
    progress: Progress = SILENT,
) -> dict[str, Any]:
    """Limits on the true value, for each row of `inputs` and each output on its own.

    `study` supplies the simulator, which saved results of an emulated one cannot find.
    """
    new, rng = NewTests.of(result.study.source(dataset), inputs), generator(result, seed)
    draws, outputs = wilks_rows(result, wilks, rng), new.source.dataset.outputs
    how = _INCLUDED.get(result.study.method.kind, LEFT_OUT) if model_error else LEFT_OUT
    parameters, source = result.study.parameters, _runnable(result, new.source, study)
    study = study or result.study
    runner = runner_for(study, source, store_of(study, store), progress)
    assert runner is not None
    theta = result.fit.values[draws, None, : len(parameters)]
    if how == IN_PARAMETERS:
        theta = _spread_parameters(result, new, draws, rng)
    own = parameters.only(source.parameter_names)
    with runner, located(study.file):
        check_simulator(result.study, source, new.conditions)
        if emulation := result.fit.emulations.get(source.name):
            _require_same(runner, emulation.runs[-1])
        tests = len(new.conditions.labels)
        progress.say(f"Real runs: {wilks.size:,} at each of {tests:,} sets of inputs.")
        plain = tuple(replace(output, log=False) for output in outputs)
        made = source.taking(RunPredictor(runner, own, plain), parameters).at(new.conditions)(theta)
        if failures := runner.tally.failures:
            progress.say(f"Failed runs count as the most extreme. {describe(*failures[0])}")
    values = np.stack([made[output.name].mean for output in outputs], axis=-1)
    included = np.full(len(outputs), how, dtype=object)
    if how == ADDED:
        errors = _discrepancies(result, new, draws, rng)
        for j, output in enumerate(outputs):
            if source.section.outputs[output.name].observed:
                values[..., j] = output.natural(output.modelled(values[..., j]) + errors[..., j])
            else:
                included[j] = LEFT_OUT
    rows = len(new.table)
    figures = {
        "output": np.tile([output.name for output in outputs], rows),
        **{side: limit.ravel() for side, limit in wilks.limits(values).items()},
        "runs": np.full(rows * len(outputs), wilks.size),
        "failed": np.sum(~np.isfinite(values), axis=0).ravel(),
        "model_error": np.tile(included, rows),
        "extrapolated": np.repeat(new.beyond(result.study).rows, len(outputs)),
    }
    return beside(
        {k: np.repeat(v, len(outputs)) for k, v in new.conditions.columns.items()}, figures
    )


def _runnable(result: Result, calibrated: Source, study: Study | None) -> Source:
    """The source, with a simulator that can be run."""
    if identity := result.fit.identities.get(calibrated.name):
        parameters = result.study.parameters
        theta = result.fit.values[0, : len(parameters)]
        return replace(calibrated, simulator=recover(calibrated, identity, parameters, theta))
    source = next((x for x in (study or result.study).sources if x.name == calibrated.name), None)
    if source is None or source.dataset.outputs != calibrated.dataset.outputs:
        problem = "Its data sets or outputs are not those of these results."
        raise InputError(
            problem, "Name the study that was calibrated.", (study or result.study).file
        )
    if source.simulator is None:
        raise InputError(
            "Tolerance limits need real runs, and this study has only a table of them.",
            "Make the runs of `calibrant sample --wilks` elsewhere.",
        )
    if study is None and (result.study.folder / MANIFEST).exists():
        problem = "These results hold an emulator, and tolerance limits need the simulator."
        raise InputError(problem, "Name the study too: --study FILE, or `study=` in Python.")
    return replace(calibrated, simulator=source.simulator)


def _require_same(runner: Runner, known: Completed) -> None:
    """One of the emulator's runs again. It is free if stored and the simulator is unchanged."""
    (run, then), (now,) = known, runner.run([known[0]])
    for name in then.values:
        wanted = then.at(run.test, name)
        if not isinstance(now, Success) or not np.allclose(
            now.at(run.test, name), wanted, 0, AGREEMENT * np.abs(wanted).max()
        ):
            raise InputError("The simulator gives other outputs than when calibrated.", REMEDY)


def _spread_parameters(result: Result, new: NewTests, draws: Indices, rng: Generator) -> Floats:
    """[draws, 1 or tests, parameters], with the spread that holds the model error."""
    if not getattr(result.study.method, "varies_with", None):
        return handed_over(result)[draws, None]
    treatment, values = result.treatment, result.fit.values[draws]
    assert isinstance(treatment, Embedded)
    expansion = treatment.expansion
    shares = rng.random((len(draws), 1, len(expansion.names)))
    shapes = expansion.shapes(new.query(treatment, np.arange(len(new.table))).data)
    offsets = expansion.truncated(
        values, from_shares(treatment.settings.family, shares), shapes, rng
    )
    theta: Floats = expansion.shifted(values, offsets)[:, 0]
    return theta


def _discrepancies(result: Result, new: NewTests, draws: Indices, rng: Generator) -> Floats:
    """[draws, rows, outputs]: a draw of the model error to go with each draw of the parameters."""
    treatment, values = result.treatment, result.fit.values[draws]
    conditions = new.conditions
    errors = np.empty((len(draws), len(conditions), len(new.source.dataset.outputs)))
    # One for all the cells, so that a row's limits do not depend on the other rows.
    normals = rng.standard_normal((len(draws), 1))
    tests = np.arange(len(conditions.labels))
    for part in chunks(len(tests), ROWS_AT_ONCE * len(tests) // len(conditions)):
        query = new.query(treatment, rows := conditions.rows_of(tests[part]))
        mean, variance, _ = treatment.predict(values, query)
        drawn = mean + np.sqrt(variance) * normals
        drawn -= query.marginals(treatment.theta(values), "none")[0]
        errors[:, rows] = drawn.reshape(len(draws), -1, len(rows)).mT
    return errors
