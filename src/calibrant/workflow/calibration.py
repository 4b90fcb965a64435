"""From a study to a result."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calibrant.analysis import findings
from calibrant.analysis.marginals import joint_maximum
from calibrant.analysis.validation import Scored, held_out, left_out, score
from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.progress import SILENT, Progress
from calibrant.results import Result
from calibrant.results.fit import Fit
from calibrant.results.identity import identify
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import Posterior, sample
from calibrant.study import Study
from calibrant.workflow.diagnosis import diagnose
from calibrant.workflow.exhibits import exhibits
from calibrant.workflow.failures import failure_findings
from calibrant.workflow.outlook import Outlook
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.screening import screened
from calibrant.workflow.setup import Setup, opened
from calibrant.workflow.summary import evidence, plain, summarise
from calibrant.workflow.waves import make_runs


def calibrate(study: Study, *, store: StoreFolder = None, progress: Progress = SILENT) -> Result:
    """Calibrates a study. `store` keeps its runs; by default, a folder beside the study."""
    study, ranking = screened(study, store, progress)
    with opened(study, store, progress) as setup:
        setup.prepare()
        make_runs(setup)
        result = infer(setup)
    return replace(result, summary=result.summary | {"screening": ranking}) if ranking else result


def infer(setup: Setup) -> Result:
    """All that follows the runs. Another `study` and `plan` give another answer from the same."""
    study, progress, treatment = setup.study, setup.progress, setup.treatment()
    goal = _goal(study, treatment)
    target = replace(treatment.fastest_target, on_device=treatment.on_device)
    posterior = sample(target, goal, study.rng("sampler"), progress, treatment.hints)
    values = treatment.values(posterior.draws)
    scored = _validate(setup, treatment, posterior)
    progress.start("Summing up")
    fit = _fit(setup, treatment, posterior, values)
    diagnosed, figures = diagnose(study, treatment, posterior, scored)
    figures = {**evidence(study, treatment, posterior), **treatment.details(values), **figures}
    shown = exhibits(setup, treatment, values)
    found = [
        *findings.unconverged(posterior, treatment.names, goal),
        *treatment.findings(values, study.rng("self-test")),
        *_run_findings(setup, treatment, values),  # they count the runs, so none may follow
        *diagnosed,
    ]
    summary = summarise(study, treatment, posterior, fit, setup.supplies, scored, found)
    summary |= plain(figures)
    draws = treatment.handover(values, study.rng("handover"))
    return Result(study, summary, fit, draws, scored, shown)


def _goal(study: Study, treatment: Treatment) -> Goal:
    settings = study.settings.sampler
    return Goal(settings.ess, len(study.parameters), treatment.values, max_draws=settings.max_draws)


def _validate(setup: Setup, treatment: Treatment, posterior: Posterior) -> Scored:
    study, real = setup.study, setup.real
    if len(study.holdout):
        tests, real = setup.problem.only(study.holdout), real.only(study.holdout)
        forecasts = held_out(treatment, treatment.values(posterior.draws), tests)
    elif len(study.data.labels) > 1:
        forecasts = left_out(treatment, posterior, study.rng("validation"), setup.progress)
    else:
        return {}
    return score(real.data, forecasts, real.marginals(study.parameters.nominal[None], "none")[0][0])


def _fit(setup: Setup, treatment: Treatment, posterior: Posterior, values: Floats) -> Fit:
    parameters, shape = setup.parameters, (*posterior.chains.shape[:2], -1)
    moved = np.append(True, (values[1:] != values[:-1]).any(axis=1))
    return Fit(
        treatment.names,
        values.reshape(shape),
        treatment.log_posterior(posterior.draws, posterior.log_posterior),
        treatment.pointwise(values[moved])[np.cumsum(moved) - 1].reshape(shape),
        joint_maximum(treatment, posterior),
        treatment.state,
        parameters.bounds,
        {each.source.name: each.emulation for each in setup.emulated},
        {
            each.source.name: identify(each.source, parameters, treatment.theta(values)[0])
            for each in setup.supplies
            if not each.emulated
        },
    )


def _run_findings(setup: Setup, treatment: Treatment, values: Floats) -> Iterator[Finding]:
    outlook = Outlook(setup, treatment, values, setup.study.rng("outlook"))
    yield from outlook.emulator_dominates()
    for supply in setup.supplies:
        yield from failure_findings(supply, outlook)
