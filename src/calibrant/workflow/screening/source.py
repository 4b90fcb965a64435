"""Screens the parameters of one simulator."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.emulators import Emulator
from calibrant.errors import InputError, SimulatorError
from calibrant.execution import Runner
from calibrant.numerics.arrays import Floats, Mask
from calibrant.parameters import Parameters
from calibrant.predictor import Predictor
from calibrant.screening import Estimate
from calibrant.screening.plan import Plan
from calibrant.screening.selection import Check, Unconfirmed, negligible
from calibrant.screening.survey import survey
from calibrant.study.screening import ScreeningSection
from calibrant.workflow.screening.rig import Outputs
from calibrant.workflow.supply import Supply

FEW_RUNS = 2000  # a budget this small means dear runs: all are stored, and none goes on timing
LEAST_Q2 = 0.9
NOTABLE_SHARE = 0.05
METHOD_NAMES = {"local": "local slopes", "morris": "Morris's method", "sobol": "Sobol indices"}


class Verdict(NamedTuple):
    names: tuple[str, ...]
    effect: Estimate
    measures: dict[str, Estimate | Floats]
    reasons: dict[str, str]  # for each parameter that is kept


@dataclass(frozen=True)
class SourceScreening:
    """`settings` hold this source's part of the runs and of the threshold."""

    supply: Supply
    settings: ScreeningSection

    @property
    def parameters(self) -> Parameters:
        parameters = self.supply.parameters
        return parameters if self.supply.runner else parameters.within(parameters.box)

    @property
    def labels(self) -> Sequence[object]:
        return self.supply.source.dataset.conditions.labels

    @property
    def most_runs(self) -> int:
        """If they are dear. Raises `InputError` if the study allows too few."""
        return self._plan(quick=False).runs

    def check(self) -> None:
        """Spends no run."""
        try:
            self.supply.check()
        except InputError as error:
            if error.place != "emulator.runs":  # those need only do for the parameters kept
                raise
        self._plan(quick=False)
        if self.supply.runner is None:
            self.supply.take(self.supply.source.listed_runs(self.supply.parameters))

    def prepare(self) -> tuple[Runner | Predictor, Plan]:
        """What makes the runs, and how many. It is said before any but a trial run is made."""
        supply, settings = self.supply, self.settings
        maker: Runner | Predictor = supply.runner or supply.emulator
        if not (settings.runs and settings.runs <= FEW_RUNS):
            supply.choose()
            if supply.direct and not supply.emulated:
                maker = supply.direct
        plan = self._plan(quick=not isinstance(maker, Runner))
        supply.say(
            f"Screening {len(self.parameters)} parameters in {len(self.labels)} tests by "
            f"{METHOD_NAMES[plan.method]}: at most {plan.runs:,} runs"
            f"{'' if supply.runner else ' of the emulator'}, of which {plan.measuring_runs:,} "
            "measure effects and the rest check those that seem faint."
        )
        return maker, plan

    def verdict(self, maker: Runner | Predictor, plan: Plan, spared: Collection[str]) -> Verdict:
        source, names = self.supply.source, self.parameters.names
        outputs = Outputs(source.dataset, self.parameters, maker)
        self.supply.progress.start("Screening")
        rig = outputs.rig
        effect, measures = survey(rig, plan, self.supply.study.rng(f"screening {source.name}"))
        if outputs.failed == outputs.made:
            raise SimulatorError("No run gave usable outputs.", "Check any log transform.")
        fixed = self._faint(effect, np.isin(names, list(spared)))
        reasons = {names[j]: self._reason(effect, int(j), spared) for j in np.flatnonzero(~fixed)}
        check = Check(rig, fixed.copy(), plan.runs - outputs.made)
        try:
            self._confirm(check, plan, maker)
        except Unconfirmed as doubt:
            self.supply.say(f"Every parameter is kept. {doubt}")
            reasons |= {names[j]: "unconfirmed" for j in np.flatnonzero(fixed)}
        for j, (test, size) in check.found.items():
            reasons[names[j]] = f"matters in test {self.labels[test]}"
            if size > effect.high[j]:
                effect.low[j], effect.high[j], effect.value[j] = np.nan, np.nan, size
        failed = f"; {outputs.failed:,} failed and were left out" if outputs.failed else ""
        self.supply.say(f"Screening took {outputs.made:,} runs{failed}.")
        return Verdict(names, effect, measures, reasons)

    def _plan(self, quick: bool) -> Plan:
        tests, settings = len(self.labels), self.settings
        return Plan.of(len(self.parameters), tests, quick, settings.method, settings.runs)

    def _faint(self, effect: Estimate, spared: Mask) -> Mask:
        # Even where the noise drowns them all, the strongest stay: something must be calibrated.
        squares = np.nan_to_num(effect.value) ** 2
        spared = spared | (squares > NOTABLE_SHARE * squares.sum())
        spared[squares.argmax()] = True
        everyone, correlation = self.supply.study.parameters, np.eye(len(spared))
        if everyone.correlation is not None:
            own = self.supply.source.positions(everyone)
            correlation = everyone.correlation[np.ix_(own, own)]
        return negligible(effect.high, self.settings.threshold, correlation, spared)

    def _reason(self, effect: Estimate, j: int, spared: Collection[str]) -> str:
        if effect.low[j] > self.settings.threshold:
            return "matters"
        if self.parameters.names[j] in spared:
            return "named in the study"
        return "runs failed" if np.isnan(effect.high[j]) else "may matter"

    def _confirm(self, check: Check, plan: Plan, maker: Runner | Predictor) -> None:
        if not check.fixed.any():
            return
        for output, checks in maker.checks.items() if isinstance(maker, Emulator) else ():
            if (q2 := checks["q2"]) is not None and q2 < LEAST_Q2:
                raise Unconfirmed(f"The emulator of {output} is poor (Q2 = {q2:.2f}): add runs.")
        rng = self.supply.study.rng(f"screening check {self.supply.source.name}")
        joint = check.run(plan.checks, self.settings.threshold, rng)
        self.supply.say(
            f"The {check.fixed.sum()} faint parameters have a joint effect of {joint:.2g}."
        )
