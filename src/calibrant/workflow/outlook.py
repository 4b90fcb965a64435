"""The emulators as they stand, seen from the posterior: do they suffice, and what would help?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from calibrant.adaptive import influence
from calibrant.adaptive.advice import Advice
from calibrant.adaptive.risk import Risk
from calibrant.adaptive.sizes import BATCH
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Test
from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.runs import Run
from calibrant.workflow.setup import Setup
from calibrant.workflow.supply import Supply

# In posterior sds: adaptive design stops below the first, and a finding is made above the second.
NEGLIGIBLE, MATERIAL = 0.1, 0.35
POOR_Q2 = 0.7


@dataclass(frozen=True)
class Outlook:
    setup: Setup
    treatment: Treatment
    values: Floats  # draws from the posterior
    rng: Generator

    @classmethod
    def rough(cls, setup: Setup) -> Outlook:
        """From a short sample. It is searched for afresh, so a mode once lost is found again."""
        made = [len(each.runs) + len(each.rejected) for each in setup.emulated]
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

    def wave(self, supply: Supply, count: int) -> list[Run]:
        if (advice := self.advice.get(supply.source.name)) is None:
            return []
        return advice.wave(count, self._rivals, self.risk(supply), self.rng)

    def draws(self, supply: Supply, tests: list[Test], count: int) -> list[Run]:
        """Runs of these tests in turn, at draws of the parameters that the simulator needs."""
        handed = self.treatment.handover(self.values, self.rng)
        theta = np.column_stack([handed[name] for name in supply.parameters.names])
        picks = np.resize(self.rng.permutation(len(theta)), count)
        named = supply.parameters.named
        return [Run(tests[i % len(tests)], named(theta[pick])) for i, pick in enumerate(picks)]

    def risk(self, supply: Supply) -> Risk:
        worked, failed = ([run for run, _ in pairs] for pairs in (supply.runs, supply.rejected))
        return Risk.learn(worked, failed, supply.parameters, self.rng)

    def emulator_dominates(self) -> Iterator[Finding]:
        for supply in self.setup.emulated:
            errors = self.errors(supply)
            worst, error, made = int(errors.argmax()), errors.max(), len(supply.runs)
            if error <= MATERIAL:
                continue
            name, widening = self.treatment.names[worst], self.exposure.widening[worst]
            # As the posterior narrows, the error across it falls of its own accord.
            reduction = max(error / widening, np.sqrt(error * MATERIAL)) / MATERIAL
            advice = self.advice[supply.source.name]
            needed = advice.runs_needed(reduction, self.risk(supply), self.rng)
            needed = BATCH * -(-min(needed, 10 * made) // BATCH)
            moved = "more than its sd" if error > 1 else f"about {error:.1f} sd"
            wider = f" and makes it {widening:.1f} times as wide" if widening >= 1.1 else ""
            remedy = _remedy(supply, self.treatment.fitted.data, needed)
            whose = f" of {supply.source.name}" if supply.source.name else ""
            yield Finding(
                "emulator_dominates",
                name,
                f"The error of the emulator{whose}, trained on {made:,} runs, may move the "
                f"posterior of {name} by {moved}{wider}. Roughly {needed:,} more runs, placed near "
                f"the posterior, should make that small. {remedy}{_poor(supply)}",
            )

    @cached_property
    def _rivals(self) -> influence.Influence:
        return influence.of_rivals(self.treatment, self.values[-1], self.rng)


def _remedy(supply: Supply, fitted: Campaign, needed: int) -> str:
    if supply.runner is None:
        return "`calibrant design` lists the next of them."
    # Runs at the other tests come on top of `emulator.runs`.
    own = (each for each in fitted.datasets if each.name == supply.source.name)
    labels = {label for each in own for label in each.conditions.labels}
    total = needed + sum(run.test.label in labels for run, _ in (*supply.runs, *supply.rejected))
    design = ' and design = "adaptive"' if supply.source.emulator.design == "lhs" else ""
    return f"Under [emulator], set runs = {total}{design}; the stored runs will be reused."


def _poor(supply: Supply) -> str:
    fits = {name: each["q2"] for name, each in supply.emulator.checks.items()}
    if not (poor := [name for name, q2 in fits.items() if q2 is not None and q2 < POOR_Q2]):
        return ""
    logged = {output.name for output in supply.source.dataset.outputs if output.log}
    transform = "" if logged.issuperset(poor) else ' or use transform = "log"'
    return (
        f" It hardly follows {', '.join(poor)} at all, so do not rely on these figures. If that "
        f"spans orders of magnitude over the priors, narrow them{transform}."
    )
