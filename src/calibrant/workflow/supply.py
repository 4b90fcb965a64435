"""Makes a predictor of one source's simulator: by calling it directly, or by emulating it."""

from collections.abc import Iterator, Sequence

import numpy as np

from calibrant.analysis.findings import failed_runs
from calibrant.data.conditions import Test
from calibrant.emulators import Emulator, train
from calibrant.errors import InputError, SimulatorError, located
from calibrant.execution import Runner
from calibrant.execution.predictor import RunPredictor
from calibrant.finding import Finding
from calibrant.model_error.treatment import Plan
from calibrant.numerics.arrays import Indices
from calibrant.parameters import Parameters
from calibrant.predictor import Predictor
from calibrant.progress import Progress
from calibrant.results.fit import Emulation
from calibrant.runs import Completed, Failure, Outcome, Run, Success
from calibrant.simulators.direct import Calls, DirectPredictor
from calibrant.simulators.function import FunctionSimulator
from calibrant.study import Source, Study
from calibrant.study.source import key
from calibrant.workflow.probe import check_direct, is_quick
from calibrant.workflow.training import default_runs, spread_runs


class Supply:
    """Call `check`, `choose` and `prepare` in turn: the first spends no run, the last most."""

    def __init__(self, study: Study, source: Source, runner: Runner | None, progress: Progress):
        self.study, self.source, self.runner, self.progress = study, source, runner, progress
        self.parameters = study.parameters.only(source.parameter_names)
        self.emulated = source.emulator.kind != "none"
        self.emulator: Emulator | None = None
        self.runs: list[Completed] = []
        self._listed: list[tuple[Run, Outcome]] = []
        self._unusable: list[tuple[Run, Failure]] = []
        self._direct: DirectPredictor | None = None
        if isinstance(source.simulator, FunctionSimulator):
            self._direct = DirectPredictor(
                source.simulator, self.parameters, source.dataset.outputs
            )

    def check(self) -> None:
        source = self.source
        if source.simulator is None:
            self._listed = source.listed_runs(self.parameters)
        elif self._direct:
            with located(self.study.file, key(source.name, "simulator.function")):
                names = [*source.dataset.conditions.columns, *source.parameter_names]
                self._direct.simulator.check(names)
        if (source.emulator.runs or self._least_runs) < self._least_runs:
            problem = f"An emulator of {len(self.parameters)} parameters needs more runs."
            raise InputError(problem, f"Allow at least {self._least_runs}.", place="emulator.runs")

    def choose(self) -> None:
        """Settles `emulated`. Unless the study says, a quick function is called directly."""
        settings, conditions = self.source.emulator, self.source.dataset.conditions
        if not self._direct:
            return
        if not (settings.kind or settings.runs or settings.design):
            self.emulated = not is_quick(self._direct, conditions, self.study.rng("probe"))
        if not self.emulated:
            check_direct(self._direct, conditions, self.study.rng("probe"))

    def prepare(self, parameters: Parameters, plan: Plan) -> None:
        """`parameters` are the study's, with their priors cut to what the emulators cover."""
        self.parameters = parameters.only(self.source.parameter_names)
        if not self.emulated:
            self._say("Calling the simulator directly.")
            return
        if self.runner:
            runs = self._design(plan)
            self._listed = list(zip(runs, self.runner.run(runs), strict=True))
        self._train(self._listed)

    @property
    def predictor(self) -> Predictor:
        return (
            self.source.taking(self.emulator, self.study.parameters) if self.emulator else self.real
        )

    @property
    def real(self) -> Predictor:
        """The simulator itself, where we can run it."""
        predictor: Predictor | None = self.emulator
        if self._direct and not self.emulated:
            predictor = self._direct
        elif self.runner:
            predictor = RunPredictor(self.runner, self.parameters, self.source.dataset.outputs)
        assert predictor is not None
        return self.source.taking(predictor, self.study.parameters)

    @property
    def emulation(self) -> Emulation | None:
        if self.emulator is None:
            return None
        return Emulation(self.source.emulator.family, self.runs, self.emulator.state())

    @property
    def counts(self) -> dict[str, int]:
        calls, failed = self._calls, len(self._stored_failures)
        if self.runner is None:
            return {"new": 0, "reused": len(self._listed), "failed": failed}
        tally = self.runner.tally
        return {
            "new": tally.new + calls.made,
            "reused": tally.reused,
            "failed": failed + calls.failed,
        }

    def failures(self) -> list[tuple[Run, Failure]]:
        """Every failed run that was stored, and some of those made in the process."""
        examples = self._calls.examples
        if not (examples and self._direct):
            return self._stored_failures
        outcome = self._direct.simulator.run(examples[0])
        failure = outcome if isinstance(outcome, Failure) else self._why_unusable(outcome)
        return [(run, failure or Failure("It gave no finite output.")) for run in examples]

    def findings(self) -> Iterator[Finding]:
        counts, subject = self.counts, self.source.name or "simulator"
        total = counts["new"] + counts["reused"]
        return failed_runs(subject, counts["failed"], total, self.failures(), self.parameters)

    @property
    def _calls(self) -> Calls:
        return self._direct.calls if self._direct else Calls()

    @property
    def _stored_failures(self) -> list[tuple[Run, Failure]]:
        if self.runner:
            return [*self.runner.tally.failures, *self._unusable]
        listed = [(run, outcome) for run, outcome in self._listed if isinstance(outcome, Failure)]
        return [*listed, *self._unusable]

    @property
    def _least_runs(self) -> int:
        return 2 * len(self.parameters) + 3

    def _tests(self, positions: Indices) -> list[Test]:
        within = self.study.data.tests_within(self.source.name, positions)
        return [self.source.dataset.conditions.tests[position] for position in within]

    def _design(self, plan: Plan) -> list[Run]:
        study, conditions = self.study, self.source.dataset.conditions
        calibrating = self._tests(study.training[plan.calibration])
        held_out = self._tests(study.holdout)
        count = self.source.emulator.runs or default_runs(self.parameters, len(conditions.inputs))
        rng = study.rng(f"design {self.source.name}")
        runs = spread_runs(calibrating, self.parameters, count, rng)
        extra = -(-count * len(held_out) // max(len(calibrating), len(held_out), 1))
        runs += spread_runs(held_out, self.parameters, extra, rng)
        for test in self._tests(np.delete(study.training, plan.calibration)):
            for theta in plan.runs_elsewhere:
                own = theta[self.source.positions(study.parameters)]
                runs.append(Run(test, self.parameters.named(own)))
        others = f", and {len(runs) - count} more at the other tests" if len(runs) > count else ""
        self._say(f"Emulating the simulator from {count} runs{others}.")
        return runs

    def _train(self, outcomes: Sequence[tuple[Run, Outcome]]) -> None:
        for run, outcome in outcomes:
            if isinstance(outcome, Success):
                if failure := self._why_unusable(outcome):
                    self._unusable.append((run, failure))
                else:
                    self.runs.append((run, outcome))
        if len(self.runs) < self._least_runs:
            error = SimulatorError if self.runner else InputError
            raise error(
                f"Only {len(self.runs)} runs are usable; the emulator needs {self._least_runs}.",
                " ".join(finding.message for finding in self.findings()) or "Add runs.",
            )
        self.progress.start("Training the emulator")
        settings, rng = self.source.emulator, self.study.rng(f"emulator {self.source.name}")
        kind, outputs = settings.family, self.source.dataset.outputs
        self.emulator = train(kind, self.runs, self.parameters, outputs, rng, order=settings.order)
        for note in self.emulator.notes:
            self._say(note)

    def _why_unusable(self, success: Success) -> Failure | None:
        for output in self.source.dataset.outputs:
            if output.log and success.values[output.name].min() <= 0:
                return Failure(f"The output {output.name!r} is not positive, so it has no log.")
        return None

    def _say(self, message: str) -> None:
        self.progress.say(f"{self.source.name}: {message}" if self.source.name else message)
