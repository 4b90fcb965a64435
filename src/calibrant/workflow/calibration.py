"""From a study to a result."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from calibrant.analysis import findings
from calibrant.analysis.marginals import joint_maximum
from calibrant.analysis.validation import Scored, held_out, left_out, score
from calibrant.errors import SimulatorError, located
from calibrant.execution.wave import describe
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Plan, Treatment
from calibrant.parameters import Parameters, quantiles
from calibrant.progress import SILENT, Progress
from calibrant.results import Result
from calibrant.results.fit import Fit
from calibrant.results.identity import identify
from calibrant.samplers.policy import Goal, Posterior, sample
from calibrant.study import Study
from calibrant.workflow.running import StoreFolder, runner_for
from calibrant.workflow.summary import summarise
from calibrant.workflow.supply import Supply

THREADED_SIDE = 1000  # smaller matrices factorise faster on one thread than on several


def calibrate(study: Study, *, store: StoreFolder = None, progress: Progress = SILENT) -> Result:
    """Calibrates a study. `store` keeps its runs; by default, a folder beside the study."""
    with _supplies(study, store, progress) as supplies:
        training = study.data.only(study.training)
        plan = study.method.plan(study.parameters, training)
        parameters = _prepare(study, supplies, plan, progress)
        whole = Problem(parameters, study.data, {s.source.name: s.predictor for s in supplies})
        real = Problem(parameters, study.data, {s.source.name: s.real for s in supplies})
        problem = whole.only(study.training)

        progress.start("Fitting the model error")
        state = study.method.fit(problem, real.only(study.training), plan, study.rng("treatment"))
        treatment = study.method.treatment(problem, state)
        settings = study.settings.sampler
        goal = Goal(settings.ess, len(parameters), treatment.values, max_draws=settings.max_draws)
        posterior = sample(treatment.target(), goal, study.rng("sampler"), progress, treatment.hint)
        values = treatment.values(posterior.draws)

        scored = _validate(study, treatment, posterior, whole, real, progress)
        progress.start("Summing up")
        fit = Fit(
            treatment.names,
            values.reshape(*posterior.chains.shape[:2], -1),
            treatment.log_posterior(posterior.draws, posterior.log_posterior),
            treatment.pointwise(values).reshape(*posterior.chains.shape[:2], -1),
            joint_maximum(treatment, posterior),
            state,
            parameters.bounds,
            {s.source.name: emulation for s in supplies if (emulation := s.emulation)},
            {
                s.source.name: identify(s.source, parameters, treatment.theta(values)[0])
                for s in supplies
                if not s.emulated
            },
        )
        found = [
            *findings.unconverged(posterior, treatment.names, goal),
            *treatment.findings(values, study.rng("self-test")),
            *(finding for supply in supplies for finding in supply.findings()),
        ]
        summary = summarise(study, treatment, posterior, fit, supplies, scored, found)
        return Result(
            study, summary, fit, treatment.handover(values, study.rng("handover")), scored
        )


@contextmanager
def _supplies(study: Study, store: StoreFolder, progress: Progress) -> Iterator[list[Supply]]:
    """One for each source, all checked before any of them spends a run."""
    small = max(map(len, study.data.series.values())) < THREADED_SIDE
    with ExitStack() as stack, located(study.file), threadpool_limits(1 if small else None, "blas"):
        supplies = []
        for source in study.sources:
            if runner := runner_for(study, source, store, progress):
                stack.enter_context(runner)
            supplies.append(Supply(study, source, runner, progress))
            supplies[-1].check()
        try:
            yield supplies
        except SimulatorError as error:
            failures = [pair for each in supplies if not each.emulated for pair in each.failures()]
            if not failures:
                raise
            raise SimulatorError(f"{error}\n{describe(*failures[0])}") from None


def _prepare(
    study: Study, supplies: Sequence[Supply], plan: Plan, progress: Progress
) -> Parameters:
    """Makes the predictors, and returns the parameters with the range in which those hold."""
    parameters = study.parameters
    for each in parameters.calibrated:
        low, high = quantiles(each.prior, 0.025, 0.975)
        progress.say(f"Prior of {each.name}: 95% between {low:.4g} and {high:.4g}.")
    bounds = parameters.bounds
    for supply in supplies:
        supply.choose()
        if supply.emulated:
            own = supply.source.positions(parameters)
            bounds[:, own] = parameters.box[:, own]
    parameters = parameters.within(bounds)
    for supply in supplies:
        supply.prepare(parameters, plan)
    return parameters


def _validate(
    study: Study,
    treatment: Treatment,
    posterior: Posterior,
    whole: Problem,
    real: Problem,
    progress: Progress,
) -> Scored:
    if len(study.holdout):
        tests, real = whole.only(study.holdout), real.only(study.holdout)
        forecasts = held_out(treatment, treatment.values(posterior.draws), tests)
    elif len(study.data.labels) > 1:
        forecasts = left_out(treatment, posterior, study.rng("validation"), progress)
    else:
        return {}
    return score(real.data, forecasts, real.marginals(study.parameters.nominal[None], "none")[0][0])
