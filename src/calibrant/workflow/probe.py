"""First runs of a function: does it work, is it quick, and does it batch as it claims to?"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.errors import InputError, SimulatorError
from calibrant.execution import Runner
from calibrant.execution.wave import describe
from calibrant.numerics.arrays import Floats
from calibrant.runs import Outcome, Run, Success
from calibrant.simulators.direct import DirectPredictor
from calibrant.simulators.rehearsed import Rehearsed
from calibrant.workflow.journal import Journal

QUICK_SECONDS = 0.01  # for every test at one parameter vector; sampling takes some 15,000 of these
CLOSE_CALL = 4  # a function within this factor of that limit could fall either side another day
WARM_UP_SECONDS = 10.0  # a call that imports or compiles may take this long
PAUSE_SECONDS = 0.25  # any other may be held up for this long
WORTH_KEEPING = 0.01  # seconds
TIMINGS = 3


@dataclass(frozen=True)
class Probe:
    direct: DirectPredictor
    conditions: Conditions
    vectors: Floats  # to try, the nominal values first
    nominal: Sequence[Run]  # that the study needs anyway

    def is_quick(self, runner: Runner, rehearsed: Rehearsed, journal: Journal) -> bool:
        """Times the function in this process, and hands the runs to `runner` if it is slow."""
        if (noted := journal.read("quick")) is not None:
            return bool(noted)
        if journal.folder:  # the first call may take hours, and must then be kept
            try:
                runner.check_store()
            except InputError as error:
                remedy = f'{error.remedy} A quick function needs none under emulator.kind = "none".'
                raise InputError(error.problem, remedy, error.file) from None
        made, limit = rehearsed.made, QUICK_SECONDS / len(self.conditions.labels)
        vectorised, least, handed = self.direct.simulator.calling != "scalar", np.inf, 0

        def hand_over() -> int:
            journal.write("quick", False)
            journal.write("seconds", least)
            return len(runner.run([run for run, _ in made]))

        for timing, (seconds, warming) in enumerate(self._successes(made), 1):
            least = min(least, seconds)
            certain = seconds > (WARM_UP_SECONDS if warming else PAUSE_SECONDS)
            if certain or timing == TIMINGS or CLOSE_CALL * least < limit:
                break
            if least > WORTH_KEEPING and not (warming or vectorised):
                handed = hand_over()  # now, in case the process is killed during the next
        each = self._seconds_in_a_batch() if vectorised and least <= PAUSE_SECONDS else least
        if quick := bool(each <= limit):
            # However many timings the clock asked for, so that the summary follows the seed alone.
            self.direct.calls.made += not handed
            if handed or CLOSE_CALL * each > limit:
                journal.write("quick", True)
        else:
            hand_over()
        made.clear()
        return quick

    def first_run(self) -> tuple[Run, Outcome]:
        """The first that succeeds."""
        made: list[tuple[Run, Outcome]] = []
        next(self._successes(made))
        self.direct.calls.made += len(made)
        return made[-1]

    def check_batches(self) -> None:
        """That a batch gives what single runs give."""
        direct, conditions, vectors = self.direct, self.conditions, self.vectors
        batch, last = self._batch(vectors), len(conditions.labels) - 1
        for vector, position in ((0, 0), (1, last), (-1, (last + 1) // 2)):
            test, rows = conditions.tests[position], np.flatnonzero(conditions.test == position)
            outcome = direct.simulator.run(Run(test, direct.parameters.named(vectors[vector])))
            direct.calls.made += 1
            if not isinstance(outcome, Success):
                continue
            points = conditions.points[1][rows] - conditions.points[1][rows].min()
            for output, together in zip(direct.outputs, batch[:, vector][:, rows], strict=True):
                alone = output.modelled(outcome.at(test, output.name))[points]
                tolerance = 1e-3 * np.abs(alone).max()
                if np.isfinite(tolerance) and not np.abs(alone - together).max() <= tolerance:
                    raise InputError(
                        f"In test {test.label}, {output.name!r} is {alone[0]:g} in a run of its "
                        f"own but {together[0]:g} among other runs: the function does not treat "
                        "each element alone, or cannot take arrays.",
                        'Use calling = "scalar".',
                        place="simulator.calling",
                    )

    def _trials(self, made: Sequence[tuple[Run, Outcome]]) -> Iterator[Run]:
        """Nominal runs for as long as they succeed, then draws from the priors."""
        tests, named = self.conditions.tests, self.direct.parameters.named
        for run in self.nominal or [Run(tests[0], named(self.vectors[0]))]:
            yield run
            if not isinstance(made[-1][1], Success):
                break
        for position, vector in enumerate(self.vectors[1:], 1):
            yield Run(tests[position % len(tests)], named(vector))

    def _successes(self, made: list[tuple[Run, Outcome]]) -> Iterator[tuple[float, bool]]:
        """Adds runs to `made`. Of each success: its seconds, and whether it may have warmed up."""
        simulator = self.direct.simulator
        for run in self._trials(made):
            modules, started = len(sys.modules), perf_counter()
            with simulator.compilations() as compiling:
                made.append((run, simulator.run(run)))
            if isinstance(made[-1][1], Success):
                compiles = simulator.calling == "jax" and len(made) == 1
                seconds = perf_counter() - started - sum(compiling)
                yield seconds, compiles or len(sys.modules) > modules
        failures = [describe(run, each) for run, each in made if not isinstance(each, Success)]
        if len(failures) == len(made):
            raise SimulatorError(f"The first {len(made)} runs all failed.\n{failures[0]}")

    def _seconds_in_a_batch(self) -> float:
        """For each of its runs."""
        self._batch(self.vectors[:1])
        started = perf_counter()
        self._batch(self.vectors)
        return (perf_counter() - started) / len(self.vectors) / len(self.conditions.labels)

    def _batch(self, vectors: Floats) -> Floats:
        """[outputs, vectors, rows]"""
        try:
            outputs = self.direct.at(self.conditions)(vectors[:, None])
        except Exception as error:  # only tracing raises; any other fault is a failed run
            raise InputError(
                f"JAX cannot trace the function: {str(error).splitlines()[0]}",
                'Write it with jax.numpy, or use calling = "scalar".',
                place="simulator.calling",
            ) from error
        return np.array([outputs[output.name].mean for output in self.direct.outputs])
