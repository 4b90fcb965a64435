"""What a study will cost, from one nominal run."""

from dataclasses import dataclass
from time import perf_counter

from calibrant.errors import SimulatorError
from calibrant.execution.wave import describe, duration
from calibrant.progress import SILENT, Progress
from calibrant.runs import Failure, Run
from calibrant.study import Study
from calibrant.workflow import logs
from calibrant.workflow.running import StoreFolder
from calibrant.workflow.screening import screening_runs
from calibrant.workflow.setup import opened
from calibrant.workflow.supply import Supply
from calibrant.workflow.training import nominal_runs
from calibrant.workflow.waves import Waves


@dataclass(frozen=True)
class Cost:
    """Of one simulator that we launch and emulate. An adaptive design may stop short of it."""

    screening: int
    training: int
    held_out: int
    treatment: int  # `modular`'s discrepancy and self-test
    validation: int
    stored: int
    seconds_each: float | None
    workers: int
    at_most: bool

    @property
    def total(self) -> int:
        return self.screening + self.training + self.held_out + self.treatment + self.validation

    def __str__(self) -> str:
        parts = {
            "to screen the parameters": self.screening,
            "to train the emulator": self.training,
            "to emulate the held-out tests": self.held_out,
            "for the discrepancy and its self-test": self.treatment,
            "at the nominal values for validation": self.validation,
        }
        listed = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
        bound, left = "at most " * self.at_most, self.total - self.stored
        text = f"Runs in all: {bound}{self.total:,} ({listed}). Already stored: {self.stored:,}."
        if not left or self.seconds_each is None:
            return text
        wait = duration(self.seconds_each * -(-left // self.workers))
        return (
            f"{text} At {self.seconds_each:.3g} s a run and {self.workers} at a time, the other "
            f"{left:,} will take {bound or 'about '}{wait}."
        )


def check(study: Study, store: StoreFolder = None, progress: Progress = SILENT) -> dict[str, Cost]:
    """Reads everything, tries each simulator, and gives the cost of those that are emulated."""
    with opened(study, store, progress) as setup:
        screening = screening_runs(setup)
        setup.prepare()
        waves, costs = Waves(setup), {}
        waves.announce()
        for supply in setup.supplies:
            if supply.runner is None:
                supply.require_runs()
            else:
                _try_nominal(supply)
        for supply in waves.launched:
            name = supply.source.name
            costs[name] = cost = _cost(waves, supply, screening.get(name, 0))
            supply.say(str(cost))
        return costs


def _try_nominal(supply: Supply) -> None:
    first = supply.source.dataset.conditions.tests[0]
    fallback = Run(first, supply.parameters.named(supply.parameters.nominal))
    run, started = next(iter(nominal_runs(supply.study, supply.source)), fallback), perf_counter()
    if supply.direct and not supply.emulated:
        outcome = supply.direct.simulator.run(run)
        supply.say(f"A run takes {perf_counter() - started:.2g} s; none needs to be stored.")
    else:
        outcome = supply.timed([run])[0]
    if isinstance(outcome, Failure):
        raise SimulatorError(f"The run at the nominal values failed.\n{describe(run, outcome)}")
    if supply.emulated and isinstance(usable := supply.usable(run, outcome), Failure):
        problem = f"The run at the nominal values is of no use.\n{describe(run, usable)}"
        raise SimulatorError(problem, logs.REMEDY)
    values = (f"{name} = {each.flat[-1]:.6g}" for name, each in outcome.values.items())
    where = "" if run.test.along is None else ", at its end"
    supply.say(f"Test {run.test.label} at the nominal values{where}: {', '.join(values)}.")


def _cost(waves: Waves, supply: Supply, screening: int) -> Cost:
    assert supply.runner is not None
    schedule, (known, finished) = waves.schedules[supply], waves.foreseen(supply)
    treatment, validation = len(schedule.for_treatment), len(schedule.for_validation)
    training = len(known) - treatment - schedule.held_out_count if finished else schedule.budget
    return Cost(
        screening,
        training,
        schedule.held_out_count,
        treatment,
        validation,
        supply.runner.stored([*known, *schedule.for_validation]),
        supply.journal.read("seconds"),
        supply.runner.workers,
        bool(screening) or not finished,
    )
