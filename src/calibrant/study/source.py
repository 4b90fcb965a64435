"""One data set with the simulator that models it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.data.features import is_category
from calibrant.data.noise import Noise
from calibrant.errors import InputError, located, suggest
from calibrant.formats.cells import fold_level
from calibrant.formats.table import Table
from calibrant.model_error.treatment import Method
from calibrant.numerics.arrays import Indices
from calibrant.parameters import Parameters
from calibrant.predictor import Predictor, Selecting
from calibrant.runs import Outcome, Run, Simulator
from calibrant.simulators.table import check_coverage, columns_needed, read_runs
from calibrant.study.covariance import Stated, read_matrices
from calibrant.study.measurements import columns_named, read_dataset, read_tests
from calibrant.study.sections import EmulatorSection, SourceSection
from calibrant.study.simulator import RunsSection


@dataclass(frozen=True, eq=False)
class Source:
    name: str  # empty if it is the study's only one
    section: SourceSection
    folder: Path
    table: Table
    dataset: Dataset
    parameter_names: tuple[str, ...]  # those that its simulator takes, the fixed ones too
    simulator: Simulator | None  # None for a table of runs
    covariances: tuple[Stated, ...]  # of its noise

    @classmethod
    def read(
        cls, name: str, section: SourceSection, folder: Path, everyone: list[str], tags: list[str]
    ) -> Self:
        """`everyone` are the study's parameters, and `tags` the columns that its method wants."""
        taken = everyone if section.parameters is None else section.parameters
        _check_names(name, section, everyone, [*taken])
        data, wanted = section.data, list(columns_named(section, tags))
        observed = [output for output, each in section.outputs.items() if each.observed]
        table = data.read(folder, wanted, observed, key(name, "data"))
        with located(None, key(name, "simulator")):
            simulator = section.simulator.build(folder, list(section.outputs), list(taken))
        stated = _covariances(name, section, folder, table, tags)
        dataset = read_dataset(name, table, section, tags, stated)
        section = _with_typical_noise(section, dataset)
        return cls(name, section, folder, table, dataset, tuple(taken), simulator, stated)

    @property
    def emulator(self) -> EmulatorSection:
        assert self.section.emulator is not None
        return self.section.emulator

    def positions(self, parameters: Parameters) -> Indices:
        """Where the calibrated parameters that it takes stand among the study's."""
        return np.flatnonzero(np.isin(parameters.names, self.parameter_names))

    def taking(self, predictor: Predictor, parameters: Parameters) -> Predictor:
        """Its predictor, made to take all the study's parameters."""
        positions = self.positions(parameters)
        return predictor if len(positions) == len(parameters) else Selecting(predictor, positions)

    def check_noise(self, method: Method) -> None:
        if self.dataset.links and not method.takes_correlated_noise:
            raise method.refusal(
                "kind",
                f"The noise of {self.dataset.links[0].series[0]} is correlated, which kind = "
                f'"{method.kind}" cannot take.',
                'Use kind = "koh" or "none", or give the noise as standard deviations.',
            )
        for series in () if method.allows_zero_noise else self.dataset.series:
            if (zero := series.noise == 0).any():
                noise = self.section.outputs[series.output.name].noise
                assert noise is not None
                remedy = f'Give a positive sd or "infer": kind = "{method.kind}" needs some noise.'
                if noise.sd is not None:
                    place = key(self.name, f"outputs.{series.output.name}.noise")
                    raise InputError("The noise is zero.", remedy, place=place)
                measured = ~np.isnan(self.table.numbers(series.output.name, blanks=True))
                raise self.table.error(
                    int(np.flatnonzero(measured)[zero.argmax()]),
                    noise.column or series.output.name,
                    "The noise is zero here.",
                    remedy if noise.column else "Give the relative noise a `floor`.",
                )

    def check_spelling(self) -> None:
        """A simulator would take "Oil" and "oil" for two things, or one of them for neither."""
        for name, values in self.dataset.conditions.inputs.items():
            spelt: dict[str, str] = {}
            for row, text in enumerate(self.table.texts(name) if is_category(values) else ()):
                if (first := spelt.setdefault(fold_level(text), text)) != text:
                    problem = f"{text!r} is {first!r} in an earlier row."
                    raise self.table.error(row, name, problem, "Spell them alike, or rename one.")

    def listed_runs(self, parameters: Parameters) -> list[tuple[Run, Outcome]]:
        """Its table of runs, checked against the priors and the tests."""
        wanted, place = columns_needed(self.dataset, parameters), key(self.name, "simulator.runs")
        assert isinstance(self.section.simulator, RunsSection)
        table = self.section.simulator.read(self.folder, wanted, place)
        check_coverage(table, self.dataset, parameters)
        return read_runs(table, self.dataset, parameters)


def key(source: str, inner: str) -> str:
    return f"datasets.{source}.{inner}" if source else inner


def _covariances(
    name: str, section: SourceSection, folder: Path, table: Table, tags: list[str]
) -> tuple[Stated, ...]:
    noises = {output: each.noise for output, each in section.outputs.items() if each.noise}
    given = {output: x.covariance for output, x in noises.items() if x.covariance is not None}
    named = []
    if matrices := list(read_matrices(given, folder, key(name, "outputs"))):
        conditions = read_tests(table, section.data, tags)
        named = [each.placed(conditions) for each in matrices]
    listed = [output for output, each in noises.items() if each.column == f"{output}_sd"]
    supplied = section.data.stated_covariances(folder, list(noises)) if listed else []
    return (*named, *(each for each in supplied if each.outputs[0] in listed))


def _with_typical_noise(section: SourceSection, dataset: Dataset) -> SourceSection:
    """A covariance says nothing of a new measurement, which gets its root mean square."""
    outputs = dict(section.outputs)
    for series in dataset.series:
        if (own := outputs[series.output.name]).noise and own.noise.covariance is not None:
            typical = Noise(sd=float(np.sqrt(np.mean(series.noise**2))))
            outputs[series.output.name] = own.model_copy(update={"noise": typical})
    return section.model_copy(update={"outputs": outputs})


def _check_names(name: str, section: SourceSection, everyone: list[str], taken: list[str]) -> None:
    for parameter in taken:
        if parameter not in everyone:
            problem = f"{parameter!r} is not in [parameters]."
            raise InputError(problem, suggest(parameter, everyone), place=key(name, "parameters"))
    if not any(output.observed for output in section.outputs.values()):
        problem = "No output is measured."
        raise InputError(problem, "Add one, with its noise.", place=key(name, "outputs"))
    names = Counter([*section.data.inputs, *section.data.profile, *section.outputs, *taken])
    for each, count in names.items():
        if count > 1:
            raise InputError(
                f"{each!r} is named twice among the inputs, `along`, outputs and parameters.",
                "Give each its own name.",
                place=key(name, "data"),
            )
    if section.simulator.runs is not None and section.emulator and section.emulator.kind == "none":
        problem = "A table of runs needs an emulator."
        raise InputError(problem, 'Choose "gp" or "pc".', place="emulator.kind")
