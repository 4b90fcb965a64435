"""Makes a predictor of one source's simulator: by calling it directly, or by emulating it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import perf_counter

from numpy.random import Generator

from calibrant.adaptive.components import with_finer_curves
from calibrant.adaptive.risk import Risk
from calibrant.adaptive.sizes import least_runs
from calibrant.analysis.findings import failed_runs
from calibrant.emulators import Emulator, train
from calibrant.errors import InputError, SimulatorError, located
from calibrant.execution.keys import case_of
from calibrant.execution.predictor import RunPredictor
from calibrant.execution.wave import STREAK, describe
from calibrant.predictor import Predictor
from calibrant.progress import Progress
from calibrant.results.fit import Emulation
from calibrant.runs import Completed, Failure, Outcome, Run, Success, timeout_of
from calibrant.simulators.direct import Calls, DirectPredictor
from calibrant.simulators.function import FunctionSimulator
from calibrant.simulators.rehearsed import Rehearsed
from calibrant.study import Source, Study
from calibrant.study.source import key
from calibrant.workflow import logs
from calibrant.workflow.journal import Journal
from calibrant.workflow.probe import Probe
from calibrant.workflow.running import check_simulator, runner_for
from calibrant.workflow.training import nominal_runs, own_parameters, trial_vectors

type Checks = dict[str, dict[str, float | None]]

MOST_LINKED_CELLS = 64


class Supply:
    """Call `check`, which spends no run, and `choose`; then `make` the emulator's runs, if any."""

    def __init__(self, study: Study, source: Source, store: Path, progress: Progress):
        self.study, self.source, self.store, self.progress = study, source, store, progress
        self.parameters = own_parameters(study, source)
        self.emulated = source.emulator.kind != "none"
        self.runs: list[Completed] = []  # behind the emulator
        self.rejected: list[tuple[Run, Failure]] = []  # meant for it, but of no use
        self.accuracy: dict[int, Checks] = {}  # of the emulator, by the number of its runs
        self.direct: DirectPredictor | None = None
        self._rehearsed: Rehearsed | None = None
        self._emulator: Emulator | None = None
        simulator, settings = source.simulator, source.emulator
        if isinstance(simulator, FunctionSimulator):
            self.direct = DirectPredictor(simulator, self.parameters, source.dataset.outputs)
            # Only a run in a process of its own can be timed out.
            if not (settings.kind or settings.runs or settings.design or timeout_of(simulator)):
                simulator = self._rehearsed = Rehearsed(simulator)
        self.runner = runner_for(study, replace(source, simulator=simulator), store, progress)

    def check(self) -> None:
        source, place = self.source, "simulator.function" if self.direct else "simulator"
        with located(self.study.file, key(source.name, place)):
            check_simulator(self.study, source, source.dataset.conditions)
        if not self.emulated and not self.direct:
            problem = "Only a Python function can be called directly."
            raise InputError(problem, 'Choose "gp" or "pc".', place="emulator.kind")
        too_few = (source.emulator.runs or self.least_runs) < self.least_runs
        if too_few and not self.study.settings.screening:  # which may leave fewer parameters
            problem = f"An emulator of {len(self.parameters)} parameters needs more runs."
            raise InputError(problem, f"Allow at least {self.least_runs}.", place="emulator.runs")

    def choose(self) -> None:
        """Settles `emulated`. Unless the study says, a quick function is called directly."""
        if self._rehearsed and self.runner:
            self.emulated = not self.probe.is_quick(self.runner, self._rehearsed, self.journal)
        if self.direct and not self.emulated:
            self.probe.first_run()
            if self.direct.simulator.calling != "scalar":
                self.probe.check_batches()

    def make(self, runs: Sequence[Run]) -> None:
        """Adds these runs to the emulator's."""
        outcomes = self.timed(runs)
        self.take(list(zip(runs, outcomes, strict=True)))
        # The runner stops if its first runs all fail, but cannot see that they have no log.
        count, ran = len(self.rejected), {type(each) for each in outcomes} == {Success}
        if ran and count >= STREAK and not self.runs:
            problem = f"None of the first {count} runs is of use.\n{describe(*self.rejected[-1])}"
            raise SimulatorError(problem, logs.REMEDY)

    def take(self, outcomes: Sequence[tuple[Run, Outcome]]) -> None:
        for run, outcome in outcomes:
            if isinstance(usable := self.usable(run, outcome), Failure):
                self.rejected.append((run, usable))
            else:
                self.runs.append((run, usable))
                self._emulator = None

    def timed(self, runs: Sequence[Run]) -> list[Outcome]:
        """Makes the runs, and notes how long one takes if that is not yet known."""
        assert self.runner is not None
        before, started = self.runner.tally.new, perf_counter()
        outcomes = self.runner.run(runs)
        if (new := self.runner.tally.new - before) and self.journal.read("seconds") is None:
            rounds = -(-new // self.runner.workers)
            self.journal.write("seconds", (perf_counter() - started) / rounds)
        return outcomes

    def stored(self) -> list[Run]:
        """Every stored success at its tests."""
        previous = self.runner.previous(self.source.dataset.conditions.tests) if self.runner else []
        return [run for run, outcome in previous if isinstance(self.usable(run, outcome), Success)]

    def say(self, message: str) -> None:
        self.progress.say(f"{self.source.name}: {message}" if self.source.name else message)

    @cached_property
    def identity(self) -> list[str] | None:
        """Changes with the simulator or its tests. None if its runs cannot be stored."""
        if (simulator := self.source.simulator) is None:
            return None
        cases = [case_of(simulator, test) for test in self.source.dataset.conditions.tests]
        return [case.hash for case in cases] if all(case.storable for case in cases) else None

    @cached_property
    def journal(self) -> Journal:
        """Of what is known of the simulator itself, whatever the study asks of it."""
        labels = self.source.dataset.conditions.labels
        calling = self.direct and self.direct.simulator.calling
        return Journal.about(self.store if self.identity else None, self.identity, labels, calling)

    @cached_property
    def probe(self) -> Probe:
        assert self.direct is not None
        study, source = self.study, self.source
        trials = trial_vectors(study, source), nominal_runs(study, source)
        return Probe(self.direct, source.dataset.conditions, *trials)

    @property
    def adaptive(self) -> bool:
        """True if its emulator's runs are made in waves."""
        return self.emulated and self.runner is not None and self.source.emulator.design != "lhs"

    @property
    def may_link(self) -> bool:
        """True if its emulator may link outputs, which puts all their cells in one matrix.

        That pays where the emulator's error stays large, and no model error covers it.
        """
        dataset = self.source.dataset
        rows, outputs = len(dataset.conditions), len(dataset.outputs)
        few = outputs > 1 and rows * outputs <= MOST_LINKED_CELLS
        return few and self.emulated and not self.adaptive and self.study.method.kind == "none"

    def under(self, study: Study) -> Supply:
        """The same runs, with the emulator that they would give under another treatment."""
        other = copy(self)
        other.study, other.accuracy, other._emulator = study, dict(self.accuracy), None
        return self if other.may_link == self.may_link else other

    @property
    def spent(self) -> list[Run]:
        """Every run made for the emulator, of use or not."""
        return [run for run, _ in (*self.runs, *self.rejected)]

    def risk(self, rng: Generator) -> Risk:
        worked, failed = ([run for run, _ in pairs] for pairs in (self.runs, self.rejected))
        return Risk.learn(worked, failed, self.parameters, rng)

    @property
    def least_runs(self) -> int:
        return least_runs(len(self.parameters))

    @property
    def emulator(self) -> Emulator:
        """Of the runs so far. It does not depend on the emulators before it."""
        if self._emulator is None:
            self.progress.start("Training the emulator")
            self.require_runs()
            self._emulator = self.trained_on(self.runs)
            self.accuracy[len(self.runs)] = self._emulator.checks
        return self._emulator

    def trained_on(self, runs: Sequence[Completed]) -> Emulator:
        settings, rng = self.source.emulator, self.study.rng(f"emulator {self.source.name}")
        dataset, kind = self.source.dataset, settings.family
        emulator = train(
            kind,
            runs,
            self.parameters,
            dataset.outputs,
            rng,
            order=settings.order,
            link=self.may_link,
        )
        return with_finer_curves(emulator, runs, dataset, rng) if kind == "gp" else emulator

    @property
    def predictor(self) -> Predictor:
        if not self.emulated:
            return self.real
        return self.source.taking(self.emulator, self.study.parameters)

    @property
    def real(self) -> Predictor:
        """The simulator itself, where we can run it."""
        predictor: Predictor
        if self.direct and not self.emulated:
            predictor = self.direct
        elif self.runner:
            predictor = RunPredictor(self.runner, self.parameters, self.source.dataset.outputs)
        else:
            predictor = self.emulator
        return self.source.taking(predictor, self.study.parameters)

    @property
    def emulation(self) -> Emulation:
        return Emulation(self.source.emulator.family, self.runs, self.emulator.state())

    @property
    def counts(self) -> dict[str, int]:
        calls, failed = self._calls, len(self._stored_failures)
        if self.runner is None:
            return {"new": 0, "reused": len(self.runs) + failed, "failed": failed}
        tally = self.runner.tally
        new, failed = tally.new + calls.made, failed + calls.failed
        return {"new": new, "reused": tally.reused, "failed": failed}

    def failures(self) -> list[tuple[Run, Failure]]:
        """Every failed run that was stored, and some of those made in the process."""
        if self.emulated or not self.direct:
            return self._stored_failures
        failures = []
        for run in self._calls.examples:
            outcome = self.usable(run, self.direct.simulator.run(run))
            failure = outcome if isinstance(outcome, Failure) else None
            failures.append((run, failure or Failure("It gave no finite output.")))
        return failures

    @property
    def _calls(self) -> Calls:
        return self.direct.calls if self.direct else Calls()

    @property
    def _stored_failures(self) -> list[tuple[Run, Failure]]:
        made = list(self.runner.tally.failures) if self.runner else []
        known = {id(failure) for _, failure in made}
        return made + [pair for pair in self.rejected if id(pair[1]) not in known]

    def require_runs(self) -> None:
        if len(self.runs) < self.least_runs:
            count, total = len(self.rejected), len(self.spent)
            found = failed_runs("", count, total, self.rejected, self.parameters)
            raise (SimulatorError if self.runner else InputError)(
                f"Only {len(self.runs)} runs are usable; the emulator needs {self.least_runs}.",
                " ".join(finding.message for finding in found) or "Add runs.",
            )

    def usable(self, run: Run, outcome: Outcome) -> Outcome:
        return logs.with_logs(run, outcome, self.source.dataset.outputs)
