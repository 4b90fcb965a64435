"""An earlier study's posterior as a prior: `drag = { posterior = "../first/results" }`."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from calibrant.errors import InputError, located, suggest
from calibrant.formats.manifest import MANIFEST, damage_reported, read_manifest
from calibrant.formats.table import Table, read_table
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Discrete, Prior
from calibrant.parameters.copula import fit_copula, rank_scores
from calibrant.parameters.reshaped import fit_knots
from calibrant.study.priors import ParameterSection, Taken

LEAST_DRAWS = 100
TOGETHER = "Calibrate on both data sets at once instead, with [datasets]."


def with_posteriors(
    sections: Mapping[str, ParameterSection], folder: Path
) -> dict[str, ParameterSection]:
    """Each `posterior` read and written out as numbers, so that its folder is needed only once."""
    by_folder: dict[Path, dict[str, str]] = defaultdict(dict)
    for name, section in sections.items():
        if section.posterior is not None and section.taken is None:
            by_folder[(folder / section.posterior).resolve()][name] = section.column or name
    resolved = dict(sections)
    for results, columns in by_folder.items():
        with located(None, f"parameters.{next(iter(columns))}.posterior"):
            taken = Earlier.read(results).take(columns)
        for name, each in taken.items():
            resolved[name] = sections[name].model_copy(update={"taken": each})
    return resolved


@dataclass(frozen=True)
class Earlier:
    folder: Path
    samples: Table
    priors: Mapping[str, Prior]
    independent: float  # how many independent draws the samples are worth

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / MANIFEST).is_file():
            problem = f"There are no readable results in {folder}."
            raise InputError(problem, "Run the earlier study, and name its results.")
        manifest = read_manifest(folder, [MANIFEST, "summary.json"])
        with damage_reported(folder):
            summary = json.loads((folder / "summary.json").read_bytes())
            stored = manifest["study"]["parameters"]
            sections = {
                x: ParameterSection.model_validate(stored[x]) for x in summary["parameters"]
            }
            converged = summary["converged"]
            ess = [each["ess"] for each in summary["parameters"].values() if each["ess"]]
        if not converged:
            problem = f"The calibration in {folder} did not converge."
            raise InputError(problem, "Act on its findings, and run it again first.")
        if any(each.taken and each.taken.folder == str(folder) for each in sections.values()):
            raise InputError(
                f"The results in {folder} replaced those that gave them their prior, so their "
                "data would count twice.",
                "Run the earlier study again, and save this one elsewhere with --out.",
            )
        samples = read_table(folder / "samples.csv", list(sections))
        if len(samples) < LEAST_DRAWS:
            problem = f"{len(samples)} draws are too few for a prior."
            raise samples.error(None, None, problem, "Run the earlier study again.")
        priors = {name: each.prior for name, each in sections.items()}
        return cls(folder, samples, priors, min([len(samples), *ess]))

    def take(self, columns: Mapping[str, str]) -> dict[str, Taken]:
        """`columns` are those of the samples, by the name of the parameter that takes each."""
        if len(set(columns.values())) < len(columns):
            raise InputError("Two parameters take the same column.", "Make one parameter of them.")
        taken, scores = zip(*map(self._marginal, columns.items()), strict=True)
        discrete = np.array([bool(each.values) for each in taken])
        draws = np.column_stack(list(map(self.samples.numbers, columns.values())))
        copula = fit_copula(draws, np.column_stack(scores), self.independent, discrete)
        if flaw := copula.flaw(list(columns)):
            raise InputError(f"{flaw} A prior would misstate that.", TOGETHER)
        rows = (dict(zip(columns, row, strict=True)) for row in copula.correlation.tolist())
        return {
            name: each.model_copy(update={"correlations": row})
            for name, each, row in zip(columns, taken, rows, strict=True)
        }

    def _marginal(self, pair: tuple[str, str]) -> tuple[Taken, Floats]:
        """With the normal scores of its draws."""
        name, column = pair
        prior = self.priors.get(column) or self.priors.get(column.removesuffix(".centre"))
        if prior is None:
            raise InputError(
                f"The study in {self.folder} did not calibrate {column!r}.",
                f'{suggest(column, self.priors)} Name another with column = "...".',
                place=f"parameters.{name}",
            )
        draws = self.samples.numbers(column)
        outside = (draws < prior.low) | (draws > prior.high) | (prior.log & (draws <= 0))
        if outside.any():
            problem, remedy = "The earlier prior rules this draw out.", "Run that study again."
            raise self.samples.error(int(outside.argmax()), column, problem, remedy)
        values, counts = np.unique(draws, return_counts=True)
        if len(values) == 1:
            problem = f"The earlier posterior has only the value {values[0]:g}."
            raise InputError(problem, "Fix it with `value`.", place=f"parameters.{name}")
        if isinstance(prior, Discrete):
            shares = tuple((counts / len(draws)).tolist())
            taken = Taken(folder=str(self.folder), values=tuple(values.tolist()), shares=shares)
            return taken, rank_scores(draws)
        scaled = np.log(draws) if prior.log else draws
        taken = Taken(
            folder=str(self.folder),
            normal=(float(scaled.mean()), float(scaled.std())),
            log=prior.log,
            bounds=(prior.low, prior.high),
        )
        base = taken.prior
        assert not isinstance(base, Discrete)
        taken = taken.model_copy(update={"knots": fit_knots(base, draws, self.independent)})
        return taken, taken.prior.to_normal(draws)
