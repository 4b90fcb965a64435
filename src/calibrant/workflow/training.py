"""Which runs a study needs of one simulator, as far as that is known before any is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.adaptive import sizes
from calibrant.adaptive.reuse import admissible, substitute, without
from calibrant.data.conditions import Test
from calibrant.data.features import Features
from calibrant.designs import latin_hypercube
from calibrant.model_error.treatment import Plan
from calibrant.numerics.arrays import Floats, Indices
from calibrant.parameters import Parameters
from calibrant.runs import Run
from calibrant.study import Source, Study

NOMINAL_SHARE = 1 / 6  # of an adaptive budget: the most that validation's runs may take of it


@dataclass(frozen=True)
class Schedule:
    study: Study
    source: Source
    parameters: Parameters  # the source's own, cut to what its emulator covers
    plan: Plan
    budget: int  # the most runs at the calibration tests
    adaptive: bool
    workers: int = 1

    @cached_property
    def calibrating(self) -> list[Test]:
        return tests_of(self.study, self.source, self.study.training[self.plan.calibration])

    @cached_property
    def held_out(self) -> list[Test]:
        return tests_of(self.study, self.source, self.study.holdout)

    @cached_property
    def for_treatment(self) -> list[Run]:
        study, own = self.study, self.source.positions(self.study.parameters)
        others = tests_of(study, self.source, np.delete(study.training, self.plan.calibration))
        vectors = [self.parameters.named(theta[own]) for theta in self.plan.runs_elsewhere]
        return [Run(test, vector) for test in others for vector in vectors]

    @cached_property
    def for_validation(self) -> list[Run]:
        """Those at the nominal values, less any that serve another purpose too."""
        if len(self.study.data.labels) == 1:
            return []
        taken = [*self.for_treatment, *self._nominal]
        wanted = nominal_runs(self.study, self.source)
        done = {run.test.label for run in taken if run.parameters == self._nominal_vector}
        return [run for run in wanted if run.test.label not in done]

    @property
    def held_out_count(self) -> int:
        """Runs that let the emulator predict the held-out tests."""
        tests = len(self.held_out)
        share = -(-self.budget * tests // max(len(self.calibrating), tests, 1))
        # At the posterior, a few runs do what many do over the priors.
        return min(share, tests * (len(self.parameters) + 2)) if self.adaptive else share

    @property
    def description(self) -> str:
        how = f"{self.budget:,} runs in a Latin hypercube"
        if self.adaptive:
            how = f"at most {self.budget:,} runs, placed adaptively"
        extra = self.held_out_count + len(self.for_treatment) + len(self.for_validation)
        return f"Emulating the simulator from {how}{f', and {extra:,} on top' if extra else ''}."

    def first_wave(self, stored: Sequence[Run] = (), placed: Sequence[Run] = ()) -> list[Run]:
        """Runs spread over the priors, with `stored` ones in their place where those will do.

        `placed` are the runs of an earlier adaptive design. Only they may use up an adaptive
        budget: any others, however many, say little of where the posterior is.
        """
        count, offered = self.budget, self._offered(stored, self.calibrating)
        room = self.budget - len(self._nominal)
        if self.adaptive:
            axes = len(self.parameters), len(self.source.dataset.conditions.inputs)
            unrun = len(self.calibrating) - len(self._nominal)
            count = sizes.first_wave(*axes, unrun, self.budget, self.workers)
            placed = self._offered(placed, self.calibrating)
            others = without(offered, placed)
            if len(placed) + len(others) >= room:
                order = self.rng("thinning").permutation(len(others)).tolist()
                others = [others[i] for i in order[: max(room // 2 - len(placed), 0)]]
            offered = [*placed, *others]
        planned = spread_runs(self.calibrating, self.parameters, count, self.rng("design"))
        runs = substitute(
            planned, offered, self.parameters, max(room - count, 0), self.rng("reuse")
        )
        return [*runs, *self._nominal]

    def held_out_wave(self, stored: Sequence[Run] = (), planned: Sequence[Run] = ()) -> list[Run]:
        """Runs of the held-out tests: those `planned`, or else spread over the priors."""
        rng, offered = self.rng("held-out design"), self._offered(stored, self.held_out)
        planned = planned or spread_runs(self.held_out, self.parameters, self.held_out_count, rng)
        return substitute(planned, offered, self.parameters, 0, rng)

    def rng(self, stage: str) -> Generator:
        return self.study.rng(f"{stage} {self.source.name}")

    def _offered(self, stored: Sequence[Run], tests: Sequence[Test]) -> list[Run]:
        labels = {test.label for test in tests}
        # A study must not depend on whether `check` or a timing came first.
        own = self.source.positions(self.study.parameters)
        points = [*trial_vectors(self.study, self.source)]
        points += [theta[own] for theta in self.plan.runs_elsewhere]
        trials = list(map(self.parameters.named, points))
        return [
            run
            for run in admissible(stored, self.parameters)
            if run.test.label in labels and run.parameters not in trials
        ]

    @cached_property
    def _nominal_vector(self) -> dict[str, float]:
        return self.parameters.named(trial_vectors(self.study, self.source)[0])

    @cached_property
    def _nominal(self) -> list[Run]:
        """Validation's runs, if they are few enough to open an adaptive design too."""
        few = len(self.calibrating) <= NOMINAL_SHARE * self.budget
        if not (self.adaptive and few) or self.held_out:
            return []
        return admissible([Run(t, self._nominal_vector) for t in self.calibrating], self.parameters)


def own_parameters(study: Study, source: Source) -> Parameters:
    return study.parameters.only(source.parameter_names)


def budget_of(study: Study, source: Source) -> int:
    counts = len(own_parameters(study, source)), len(source.dataset.conditions.inputs)
    return source.emulator.runs or sizes.default_runs(*counts)


def tests_of(study: Study, source: Source, positions: Indices) -> list[Test]:
    """Those of the study's tests at these positions that belong to the source."""
    within = study.data.tests_within(source.name, positions)
    return [source.dataset.conditions.tests[position] for position in within]


def trial_vectors(study: Study, source: Source, count: int = 10) -> Floats:
    """Where a simulator is first tried: the nominal values, then draws from the priors."""
    parameters = own_parameters(study, source)
    z = study.rng("probe").standard_normal((count - 1, len(parameters)))
    return np.vstack([parameters.nominal, parameters.from_normal(z)])


def nominal_runs(study: Study, source: Source) -> list[Run]:
    """At the tests that validation scores."""
    parameters = own_parameters(study, source)
    tests = tests_of(study, source, study.holdout if len(study.holdout) else study.training)
    return [Run(test, parameters.named(parameters.nominal)) for test in tests]


def spread_runs(
    tests: Sequence[Test], parameters: Parameters, count: int, rng: Generator
) -> list[Run]:
    """A maximin Latin hypercube in the parameters, dealt out to the tests in equal shares."""
    if not (tests and count):
        return []
    chosen = tests if count >= len(tests) else _furthest_apart(tests, count)
    design = parameters.from_unit(latin_hypercube(count, len(parameters), rng, groups=len(chosen)))
    return [Run(chosen[i % len(chosen)], parameters.named(row)) for i, row in enumerate(design)]


def _furthest_apart(tests: Sequence[Test], count: int) -> list[Test]:
    """The extremes and one test of each category come first: an emulator cannot guess those."""
    columns = {name: np.array([test.inputs[name] for test in tests]) for name in tests[0].inputs}
    if tests[0].along is not None:
        ends = np.array([test.along[[0, -1]] for test in tests if test.along is not None])
        columns |= {" first": ends[:, 0], " last": ends[:, 1]}
    points = Features.spanning(columns).encode(columns, len(tests))
    extremes = list(dict.fromkeys([*points.argmax(axis=0), *points.argmin(axis=0)]))
    room = np.full(len(tests), np.inf)
    for turn in range(count):
        pick = extremes[turn] if turn < len(extremes) else room.argmax()
        room = np.minimum(room, ((points - points[pick]) ** 2).sum(axis=1))
        room[pick] = -1
    return [tests[position] for position in np.flatnonzero(room < 0).tolist()]
