"""The emulators as they stand, seen from the posterior: do they suffice, and what would help?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.adaptive import influence
from calibrant.adaptive.advice import Advice
from calibrant.adaptive.risk import Risk
from calibrant.adaptive.sizes import BATCH
from calibrant.adaptive.twins import Twin, Twins
from calibrant.data.conditions import Test
from calibrant.data.dataset import Dataset
from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.runs import Run
from calibrant.workflow.setup import Setup
from calibrant.workflow.supply import Supply

# In posterior sds: adaptive design stops below the first, and a finding is made above the second.
NEGLIGIBLE, MATERIAL = 0.1, 0.35
POOR_Q2 = 0.7
EXPLORING = 1 / 8  # of each wave


@dataclass(frozen=True)
class Outlook:
    setup: Setup
    treatment: Treatment
    values: Floats  # draws from the posterior
    rng: Generator

    @classmethod
    def rough(cls, setup: Setup) -> Outlook:
        """From a short sample. It is searched for afresh, so a mode once lost is found again."""
        made = [len(each.spent) for each in setup.emulated]
        treatment, rng = setup.treatment(), setup.study.rng(f"outlook {made}")
        setup.progress.start("Finding where runs are needed")
        draws = influence.rough_draws(treatment, rng)
        return cls(setup, treatment, treatment.values(draws), rng)

    @cached_property
    def exposure(self) -> influence.Exposure:
        return influence.of_posterior(self.treatment, self.values, self.rng)

    @cached_property
    def advice(self) -> dict[str, Advice]:
        """By source, for those that are emulated and in the likelihood."""
        fitted = [dataset.name for dataset in self.treatment.fitted.data.datasets]
        parameters = self.setup.study.parameters
        return {
            name: Advice(each.emulator, name, each.source.positions(parameters), self.exposure)
            for each in self.setup.emulated
            if (name := each.source.name) in fitted
        }

    def errors(self, supply: Supply) -> Floats:
        """How far each posterior mean may lie from the simulator's own, in sds, through it."""
        if (advice := self.advice.get(supply.source.name)) is None:
            return np.zeros(len(self.exposure.widening))
        # Variance that the emulators add is also the variance of the shift that they cause.
        added = np.sqrt(self.exposure.widening**2 - 1)
        everyone = np.max([each.shifts for each in self.advice.values()], axis=0)
        share = np.divide(advice.shifts, everyone, np.ones(len(added)), where=everyone > 0)
        errors: Floats = np.maximum(advice.shifts, share * added)
        return errors

    def wave(self, supply: Supply, count: int, trials: Sequence[Run] = ()) -> list[Run]:
        """`trials` are runs away from the posterior, which count as the wave's exploration."""
        if (advice := self.advice.get(supply.source.name)) is None:
            return []
        left, exploring = count - len(trials), max(round(EXPLORING * count) - len(trials), 0)
        return [*trials, *advice.wave(left, exploring, self._rivals, self.risk(supply), self.rng)]

    def draws(self, supply: Supply, tests: list[Test], count: int) -> list[Run]:
        """Runs of these tests in turn, at draws of the parameters that the simulator needs."""
        handed = self.treatment.handover(self.values, self.rng)
        theta = np.column_stack([handed[name] for name in supply.parameters.names])
        picks = np.resize(self.rng.permutation(len(theta)), count)
        named = supply.parameters.named
        return [Run(tests[i % len(tests)], named(theta[pick])) for i, pick in enumerate(picks)]

    def risk(self, supply: Supply) -> Risk:
        return supply.risk(self.rng)

    def twins(self, supply: Supply) -> Twins | None:
        """None unless its runs are ours to place, and are in the likelihood."""
        if not supply.adaptive or supply.source.name not in self.advice:
            return None
        draws, failed = self.exposure.influence.theta, [run for run, _ in supply.rejected]
        dataset = self._dataset(supply)
        return Twins(self.treatment.fitted, draws, dataset, supply.parameters, supply.runs, failed)

    def emulator_dominates(self) -> Iterator[Finding]:
        for supply in self.setup.emulated:
            if (twins := self.twins(supply)) and twins.unresolved:
                subject, harm = _lost_mode(twins.unresolved[0])
                remedy = self._remedy(supply, len(supply.runs), "may be enough for both")
            elif (errors := self.errors(supply)).max() > MATERIAL:
                worst, error = int(errors.argmax()), errors.max()
                subject, widening = self.treatment.names[worst], self.exposure.widening[worst]
                moved = "more than its sd" if error > 1 else f"about {error:.1f} sd"
                wider = f" and makes it {widening:.1f} times as wide" if widening >= 1.1 else ""
                harm = f"may move the posterior of {subject} by {moved}{wider}"
                needed = self._runs_needed(supply, error, widening)
                remedy = self._remedy(supply, needed, "should make that small")
            else:
                continue
            whose = f" of {supply.source.name}" if supply.source.name else ""
            yield Finding(
                "emulator_dominates",
                subject,
                f"The error of the emulator{whose}, trained on {len(supply.runs):,} runs, {harm}. "
                f"{remedy}",
            )

    def _runs_needed(self, supply: Supply, error: float, widening: float) -> int:
        # As the posterior narrows, the error across it falls of its own accord.
        reduction = max(error / widening, np.sqrt(error * MATERIAL)) / MATERIAL
        needed = self.advice[supply.source.name].runs_needed(reduction, self.risk(supply), self.rng)
        return min(needed, 10 * len(supply.runs))

    def _remedy(self, supply: Supply, needed: int, promise: str) -> str:
        fits = {name: each["q2"] for name, each in supply.emulator.checks.items()}
        poor = [name for name, q2 in fits.items() if q2 is not None and q2 < POOR_Q2]
        # The estimate rests on the emulator itself, so a poor one can promise nothing.
        needed = BATCH * -(-max(needed, len(supply.runs) if poor else 0) // BATCH)
        how = self._how_to_add(supply, needed)
        if not poor:
            return f"Roughly {needed:,} more runs, placed near the posterior, {promise}. {how}"
        logged = {output.name for output in supply.source.dataset.outputs if output.log}
        transform = "" if logged.issuperset(poor) else ' or use transform = "log"'
        return (
            f"It follows {', '.join(poor)} too poorly to tell how many runs are needed: start with "
            f"{needed:,} more runs. {how} If that output spans orders of magnitude over the "
            f"priors, narrow them{transform}."
        )

    def _how_to_add(self, supply: Supply, needed: int) -> str:
        if supply.runner is None:
            return "`calibrant design` lists the next of them."
        # Runs at the other tests come on top of `emulator.runs`.
        labels = set(self._dataset(supply).conditions.labels)
        total = needed + sum(run.test.label in labels for run in supply.spent)
        design = "" if supply.adaptive else ' and design = "adaptive"'
        return f"Under [emulator], set runs = {total}{design}; the stored runs will be reused."

    def _dataset(self, supply: Supply) -> Dataset:
        datasets = self.treatment.fitted.data.datasets
        return next(each for each in datasets if each.name == supply.source.name)

    @cached_property
    def _rivals(self) -> influence.Influence:
        return influence.of_rivals(self.treatment, self.values[-1], self.rng)


def _lost_mode(twin: Twin) -> tuple[str, str]:
    """The parameter to name, and what the emulator's error does to it."""
    names, moved = twin.symmetry.parameters.names, twin.symmetry.moved
    where = ", ".join(f"{names[j]} = {twin.theta[j]:.3g}" for j in moved)
    harm = f"may hide a second mode near {where}, where runs fit about as well but are too few"
    return names[moved[0]], harm
