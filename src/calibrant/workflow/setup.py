"""A study with its simulators checked and open: what every workflow starts from."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from calibrant.adaptive.start import best_starts
from calibrant.errors import SimulatorError, located
from calibrant.execution.wave import describe
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Plan, Treatment
from calibrant.numerics.machine import tuned_for
from calibrant.parameters import Parameters, quantiles
from calibrant.progress import Progress
from calibrant.study import Study
from calibrant.study.limits import check_limits
from calibrant.workflow.running import StoreFolder, store_of
from calibrant.workflow.supply import Supply


@dataclass(frozen=True)
class Setup:
    study: Study
    plan: Plan
    supplies: Sequence[Supply]  # one for each source
    progress: Progress

    @property
    def parameters(self) -> Parameters:
        """The study's, with their priors cut to the range in which the predictors hold."""
        parameters = self.study.parameters
        bounds = parameters.bounds
        for supply in self.emulated:
            own = supply.source.positions(parameters)
            bounds[:, own] = parameters.box[:, own]
        return parameters.within(bounds)

    @property
    def emulated(self) -> list[Supply]:
        return [supply for supply in self.supplies if supply.emulated]

    @property
    def accelerated(self) -> bool:
        """True if every simulator is a JAX function called directly, and JAX has a GPU."""
        direct = [None if each.emulated else each.direct for each in self.supplies]
        if not all(each and each.simulator.calling == "jax" for each in direct):
            return False
        from calibrant.numerics import accelerator

        return accelerator.present()

    @property
    def problem(self) -> Problem:
        """All the tests, with the emulators as they now stand."""
        predictors = {each.source.name: each.predictor for each in self.supplies}
        return Problem(self.parameters, self.study.data, predictors, on_device=self.accelerated)

    @property
    def real(self) -> Problem:
        """The same with real runs, wherever we can make them."""
        predictors = {each.source.name: each.real for each in self.supplies}
        return Problem(self.parameters, self.study.data, predictors)

    def treatment(self) -> Treatment:
        study = self.study
        problem, real = self.problem.only(study.training), self.real.only(study.training)
        if designs := [[run for run, _ in each.runs] for each in self.emulated]:
            problem = replace(problem, guesses=best_starts(problem, designs))
        self.progress.start("Fitting the model error")
        state = study.method.fit(problem, real, self.plan, study.rng("treatment"))
        return study.method.treatment(problem, state)

    def prepare(self) -> None:
        """Checks everything before any run is spent, then settles which simulators to emulate."""
        for supply in self.supplies:
            supply.source.check_spelling()
            supply.check()
            if supply.runner is None:
                supply.take(supply.source.listed_runs(supply.parameters))
        for each in self.study.parameters.calibrated:
            low, high = quantiles(each.prior, 0.025, 0.975)
            self.progress.say(f"Prior of {each.name}: 95% between {low:.4g} and {high:.4g}.")
        for supply in self.supplies:
            supply.choose()
        self.cut_priors()

    def cut_priors(self) -> None:
        parameters = self.parameters
        for supply in self.supplies:
            supply.parameters = parameters.only(supply.source.parameter_names)


@contextmanager
def opened(study: Study, store: StoreFolder, progress: Progress) -> Iterator[Setup]:
    """Spends no run and writes nothing. The store defaults to a folder beside the study."""
    folder = store_of(study, store)
    with ExitStack() as stack, located(study.file), tuned_for(study.data.longest):
        check_limits(study)
        plan = study.method.plan(study.parameters, study.data.only(study.training))
        supplies = [Supply(study, source, folder, progress) for source in study.sources]
        for supply in supplies:
            if supply.runner:
                stack.enter_context(supply.runner)
        try:
            yield Setup(study, plan, supplies, progress)
        except SimulatorError as error:
            failures = [pair for each in supplies if not each.emulated for pair in each.failures()]
            if not failures:
                raise
            raise SimulatorError(f"{error}\n{describe(*failures[0])}") from None
