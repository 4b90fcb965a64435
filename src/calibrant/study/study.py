"""A study, from a file or from Python."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.errors import InputError, located, suggest
from calibrant.model_error import METHODS
from calibrant.model_error.treatment import Method
from calibrant.parameters import Continuous
from calibrant.study.earlier import with_posteriors
from calibrant.study.holdout import held_out
from calibrant.study.messages import read_toml, validate
from calibrant.study.priors import build_parameters
from calibrant.study.source import Source
from calibrant.study.updates import updated


class Study:
    """What to calibrate, and how. The keywords are the tables of a study file.

    `data={"table": frame, ...}` takes a DataFrame in place of a file, and `simulator` a callable:

        Study(
            parameters={"slope": {"uniform": [0, 5]}},
            data={"table": frame, "inputs": ["x"]},
            outputs={"y": {"noise": 0.1}},
            simulator=lambda x, slope: slope * x,
        )

    Making one reads and checks the data, and runs none of the simulator's code.
    """

    def __init__(self, file: Path | None = None, /, **tables: Any) -> None:
        if not isinstance(file, Path | None):
            raise InputError(
                "Study takes its tables as keywords.",
                'Use Study.from_file("study.toml") for a file, or Study(**tables) for a dict.',
            )
        self.file, self._tables = file, tables
        self.folder = file.parent if file else Path.cwd()
        with located(file):
            settings = validate(tables)
            if any(each.posterior and not each.taken for each in settings.parameters.values()):
                # Kept with the tables, so that a changed study has the same priors.
                sections = with_posteriors(settings.parameters, self.folder).items()
                read = {name: each.model_dump(exclude_none=True) for name, each in sections}
                self._tables = tables | {"parameters": read}
                settings = validate(self._tables)
            self.settings = settings
            self.parameters = build_parameters(settings.parameters, settings.correlations)
            self.method = settings.model_error or self._default_method()
            self.sources = tuple(
                Source.read(
                    name,
                    section.model_copy(update={"emulator": section.emulator or settings.emulator}),
                    self.folder,
                    list(settings.parameters),
                    list(self.method.tags),
                )
                for name, section in settings.sources.items()
            )
            self._check()
            self.data = Campaign(tuple(source.dataset for source in self.sources))
            self.holdout = held_out(
                settings.validation.holdout, self.sources, self.data, self.rng("holdout")
            )
            self.training = np.setdiff1d(np.arange(len(self.data.labels)), self.holdout)
            self._check_training()

    @classmethod
    def from_file(cls, file: str | PathLike[str]) -> Self:
        """Paths in the file are relative to it."""
        return cls(Path(file).absolute(), **read_toml(Path(file)))

    def changed(self, **tables: Any) -> Self:
        """The same study with these tables replaced, as in `changed(model_error="none")`."""
        return type(self)(self.file, **(self._tables | tables))

    def updated(self, **tables: Any) -> Self:
        """The same study with these keys set, as in `updated(data={"where": {"site": "A"}})`.

        The other keys of each table stay, and None removes one.
        """
        present = dict(self._tables)
        if isinstance(tables.get("model_error"), Mapping):  # its kind may have been a default
            present["model_error"] = self.method
        return type(self)(self.file, **updated(present, tables))

    def __repr__(self) -> str:
        return (
            f"<Study of {', '.join(self.parameters.names)}: {len(self.data.values)} measurements "
            f"in {len(self.data.labels)} tests, model error {self.method.kind!r}>"
        )

    def source(self, name: str | None = None) -> Source:
        """The named data set with its simulator, or the only one."""
        sources = {source.name: source for source in self.sources}
        if name is None and len(sources) == 1:
            return self.sources[0]
        if name not in sources:
            problem = f"There is no data set {name!r}." if name else "Name a data set (--dataset)."
            raise InputError(problem, suggest(name or "", filter(None, sources)) or "Name none.")
        return sources[name]

    def check_destination(self, results: Path) -> None:
        for name, section in self.settings.parameters.items():
            if section.taken and section.taken.folder == str(results.resolve()):
                problem = f"The new results would replace those that give {name!r} its prior."
                raise InputError(problem, "Choose another folder.", results)

    def rng(self, stage: str) -> Generator:
        """A stream for each stage, so that a change in one leaves the others' numbers alone."""
        return np.random.default_rng([self.settings.seed, *stage.encode()])

    def _default_method(self) -> Method:
        sections = self.settings.sources.values()
        if not any(each.data.inputs or each.data.along for each in sections):
            return METHODS["none"].model_validate({})
        # A correction to the measured outputs would leave the others with no model error.
        unobserved = any(not out.observed for each in sections for out in each.outputs.values())
        embeddable = any(isinstance(each.prior, Continuous) for each in self.parameters.calibrated)
        return METHODS["embedded" if unobserved and embeddable else "koh"].model_validate({})

    def _check(self) -> None:
        for source in self.sources:
            source.check_noise(self.method)
        for name in self.parameters.names:
            place = f"parameters.{name}"
            if not any(name in source.parameter_names for source in self.sources):
                raise InputError("No simulator takes it.", "List it, or remove it.", place=place)
            if self.method.needs_nominal and self.settings.parameters[name].nominal is None:
                problem = f'kind = "{self.method.kind}" needs its nominal value.'
                raise InputError(problem, "Add `nominal = ...`.", place=place)

    def _check_training(self) -> None:
        kept = self.data.only(self.training).series
        for name in self.data.series:
            if name not in kept:
                problem = f"Every measurement of {name!r} is held out."
                raise InputError(problem, "Hold out fewer tests.", place="validation.holdout")
