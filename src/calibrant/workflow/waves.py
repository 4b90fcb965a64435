"""Makes the runs behind a study's emulators: a first wave over the priors, then adaptive ones.

Each wave is written down before it is made. A rerun of the same study reads the waves back, and so
neither repeats a run nor takes its own unfinished ones for those of an earlier study.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

from calibrant.adaptive import sizes
from calibrant.adaptive.influence import full_draws, lacks_tails
from calibrant.adaptive.reuse import vectors
from calibrant.adaptive.scouting import Scouting
from calibrant.runs import Run
from calibrant.workflow.journal import Journal, as_entry, from_entry
from calibrant.workflow.outlook import NEGLIGIBLE, Outlook
from calibrant.workflow.setup import Setup
from calibrant.workflow.supply import Supply
from calibrant.workflow.training import Schedule, budget_of, spread_runs

SMALLER_DESIGNS = (4, 2)  # a design made all at once is also scored at these fractions of its size
SCOUTING_SHARE = 0.8  # of the budget: the rest goes to the posterior, however rough
TWINS_FROM = 0.5  # of the budget: twins are tried by then, while there are runs left to weigh one
CLOSE = 0.5  # an error in posterior sds
MOST_RESCORED = 200  # runs: beyond them a further fit would be felt


def make_runs(setup: Setup) -> None:
    waves = Waves(setup)
    waves.announce()
    waves.make(waves.journal.once("first", waves.first))
    if waves.adaptive:
        for number in count(1):
            if not waves.make(waves.journal.once(f"wave-{number}", waves.following)):
                break
        waves.make(waves.journal.once("held-out", waves.held_out))
    for supply in setup.emulated:
        for note in supply.emulator.notes:
            supply.say(note)
        if supply not in waves.adaptive:
            _score_smaller_designs(supply)


class Waves:
    """A wave, as the journal keeps it, maps each source's name to its runs and accuracy so far."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.launched = [each for each in setup.emulated if each.runner]
        self.adaptive = [each for each in self.launched if each.adaptive]
        self._tables = [len(each.runs) for each in setup.supplies]
        self._outlooks: dict[tuple[int, ...], Outlook] = {}

    @cached_property
    def journal(self) -> Journal:
        """Of this very study: anything that could change a wave leads to another journal."""
        study, supplies = self.setup.study, self.setup.supplies
        if not any(each.identity for each in self.launched):
            return Journal(None)
        settings = study.settings.seed, repr(study.parameters), study.method.model_dump()
        data = [
            (name, each.rows.tobytes(), each.values.tobytes(), each.noise.tobytes(), each.output)
            for name, each in study.data.series.items()
        ]
        sources = [
            (
                (each.identity, each.emulated, each.source.emulator.model_dump()),
                {name: column.tolist() for name, column in each.source.dataset.input_sd.items()},
                {name: column.tolist() for name, column in each.source.dataset.tags.items()},
                [link.correlation.tobytes() for link in each.source.dataset.links],
            )
            for each in supplies
        ]
        split = study.data.labels, study.holdout.tolist()
        return Journal.about(supplies[0].store, settings, data, sources, split, self._tables)

    @cached_property
    def schedules(self) -> dict[Supply, Schedule]:
        first, setup = self.journal.read("first") or {}, self.setup
        return {
            each: Schedule(
                setup.study,
                each.source,
                each.parameters,
                setup.plan,
                budget_of(setup.study, each.source),
                each in self.adaptive,
                # As at first, so that resuming on other cores changes nothing.
                first.get(each.source.name, {}).get("workers") or each.runner.workers,
            )
            for each in self.launched
            if each.runner
        }

    def announce(self) -> None:
        for supply in self.setup.supplies:
            if not supply.emulated:
                supply.say("Calling the simulator directly.")
            elif schedule := self.schedules.get(supply):
                supply.say(schedule.description)
            else:
                supply.say(f"Emulating the simulator from a table of {len(supply.runs):,} runs.")

    def first(self) -> dict[str, Any]:
        wave = {}
        for supply, schedule in self.schedules.items():
            stored, placed = supply.stored(), _runs(supply.journal.read("placed") or {}, supply)
            runs = [*schedule.first_wave(stored, placed), *schedule.for_treatment]
            if not schedule.adaptive:
                runs += schedule.held_out_wave(stored)
            wave[supply.source.name] = {"runs": as_entry(runs), "workers": schedule.workers}
        return wave

    def following(self) -> dict[str, Any]:
        if starved := [each for each in self.adaptive if len(each.runs) < each.least_runs]:
            return self._entry({each: self._spread(each) for each in starved})
        wave = {each: self._placed(each) for each in self.adaptive}
        for supply, runs in wave.items():
            supply.journal.write("placed", {"runs": as_entry([*supply.spent, *runs])})
        return self._entry(wave)

    def held_out(self) -> dict[str, Any]:
        wave = {}
        for supply in self.adaptive:
            if tests := (schedule := self.schedules[supply]).held_out:
                planned = self._outlook.draws(supply, tests, schedule.held_out_count)
                wave[supply] = schedule.held_out_wave(supply.stored(), planned)
        return self._entry(wave)

    def foreseen(self, supply: Supply) -> tuple[list[Run], bool]:
        """The runs that are known without making any, and whether the study needs no others."""
        waves = [self.journal.read("first") or self.first()]
        while wave := self.journal.read(f"wave-{len(waves)}"):
            waves.append(wave)
        last = self.journal.read("held-out")
        entries = (wave.get(supply.source.name, {}) for wave in [*waves, last or {}])
        runs = [run for entry in entries for run in _runs(entry, supply)]
        return runs, supply not in self.adaptive or last is not None

    def make(self, wave: Mapping[str, Any]) -> bool:
        """False if it has no runs."""
        made = False
        for supply in self.launched:
            entry = wave.get(supply.source.name, {})
            supply.accuracy |= dict(entry.get("accuracy", ()))
            if runs := _runs(entry, supply):
                supply.make(runs)
                made = True
        return made

    @property
    def _outlook(self) -> Outlook:
        made = tuple(len(each.spent) for each in self.launched)
        if made not in self._outlooks:
            self._outlooks = {made: self._with_tails(Outlook.rough(self.setup))}
        return self._outlooks[made]

    def _with_tails(self, rough: Outlook) -> Outlook:
        """Sampled properly, once the core of the posterior is good enough for that to matter."""
        treatment = rough.treatment
        if not lacks_tails(treatment) or max(rough.errors(s).max() for s in self.adaptive) > CLOSE:
            return rough
        return replace(rough, values=treatment.values(full_draws(treatment, rough.rng)))

    def _next_size(self, supply: Supply) -> int:
        schedule = self.schedules[supply]
        return sizes.next_wave(self._spent(supply), schedule.budget, schedule.workers)

    def _spent(self, supply: Supply) -> int:
        return len(supply.spent) - len(self.schedules[supply].for_treatment)

    def _spread(self, supply: Supply) -> list[Run]:
        """So many have failed that there is no emulator yet to ask."""
        schedule = self.schedules[supply]
        rng = schedule.rng(f"more {self._spent(supply)}")
        return spread_runs(schedule.calibrating, supply.parameters, self._next_size(supply), rng)

    def _placed(self, supply: Supply) -> list[Run]:
        if (size := self._next_size(supply)) <= 0:
            return []
        if runs := self._scouted(supply, size):
            return runs
        # The first wave alone cannot show that the emulator holds where the posterior is.
        tried = self._spent(supply) > len(self.schedules[supply].first_wave())
        error = self._outlook.errors(supply).max()
        done, runs = tried and error <= NEGLIGIBLE, []
        late = self._spent(supply) >= TWINS_FROM * self.schedules[supply].budget
        if (error <= CLOSE or late) and (twins := self._outlook.twins(supply)):
            runs = twins.wave(size, size if done else size // 4)
        if done and not runs:
            supply.say(f"After {self._spent(supply):,} runs, emulator error no longer matters.")
        return runs if done else self._outlook.wave(supply, size, runs)

    def _scouted(self, supply: Supply, size: int) -> list[Run]:
        """Empty, unless it is too soon to trust the posterior."""
        study, schedule = self.setup.study, self.schedules[supply]
        fitted = study.data.only(study.training[self.setup.plan.calibration]).datasets
        made = vectors([run for run, _ in supply.runs], supply.parameters)
        for dataset in (each for each in fitted if each.name == supply.source.name):
            scouting = Scouting(supply.emulator, dataset, made)
            if self._spent(supply) < SCOUTING_SHARE * schedule.budget and scouting.needed:
                rng = schedule.rng(f"scouting {self._spent(supply)}")
                return scouting.wave(size, supply.risk(rng), rng)
        return []

    def _entry(self, wave: Mapping[Supply, list[Run]]) -> dict[str, Any]:
        return {
            each.source.name: {"runs": as_entry(runs), "accuracy": list(each.accuracy.items())}
            for each, runs in wave.items()
        }


def _runs(entry: Mapping[str, Any], supply: Supply) -> list[Run]:
    return from_entry(entry.get("runs", ()), supply.source.dataset.conditions.tests)


def _score_smaller_designs(supply: Supply) -> None:
    order = supply.study.rng("smaller designs").permutation(len(supply.runs))
    for size in (len(order) // fraction for fraction in SMALLER_DESIGNS):
        if supply.least_runs <= size <= MOST_RESCORED:
            supply.accuracy[size] = supply.trained_on([supply.runs[i] for i in order[:size]]).checks
