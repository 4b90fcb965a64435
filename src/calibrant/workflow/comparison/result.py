"""What a comparison gives: a ranking, each candidate's result, and their averaged predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from calibrant.analysis.comparison.average import mixture
from calibrant.errors import InputError, suggest
from calibrant.results import Result, load
from calibrant.results.files import Simulators
from calibrant.results.prediction import FIGURES, Predictions
from calibrant.results.queries import beside
from calibrant.workflow.comparison.files import read_comparison, write_comparison

if TYPE_CHECKING:
    from pandas import DataFrame

type Weighting = Literal["stacking", "evidence"]

_WHY_UNWEIGHTED = {
    "stacking": "Stacking needs a converged fit, and tests to score it on.",
    "evidence": "Evidence weights need a converged fit, and a log evidence for each one.",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    summary: dict[str, Any]  # what comparison.json holds
    results: Mapping[str, Result]  # by kind, or by the rival's name

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.summary['candidates'])}. {self.summary['reason']}>"

    @property
    def table(self) -> DataFrame:
        """A row for each candidate, the best first."""
        from pandas import DataFrame

        table = DataFrame.from_dict(self.summary["candidates"], orient="index")
        return table.drop(columns=["model_error", "validation"])

    def weights(self, weights: Weighting = "stacking") -> dict[str, float]:
        """Of the candidates that converged."""
        if weights not in _WHY_UNWEIGHTED:
            problem = f"There are no {weights!r} weights."
            raise InputError(problem, suggest(str(weights), _WHY_UNWEIGHTED), place="weights")
        rows = self.summary["candidates"].items()
        found = {name: x for name, row in rows if (x := row[f"{weights}_weight"]) is not None}
        if not found:
            remedy = "Choose the other weights, or compare other candidates."
            raise InputError(_WHY_UNWEIGHTED[weights], remedy, place="weights")
        return found

    def predict(
        self,
        inputs: Any,
        *,
        weights: Weighting = "stacking",
        noise: bool = True,
        dataset: str | None = None,
    ) -> DataFrame:
        """As `Result.predict`, from the weighted mixture of the candidates.

        Their disagreement is a fifth part of the variance, `sd_between`. An output that one of
        them does not compute is left out.
        """
        made = self.predictions(inputs, weights=weights, noise=noise, dataset=dataset)
        made.warn()
        return made.frame()

    def predictions(
        self,
        inputs: Any,
        *,
        weights: Weighting = "stacking",
        noise: bool = True,
        dataset: str | None = None,
    ) -> Predictions:
        """The columns with their findings, and no warning."""
        shares = {name: share for name, share in self.weights(weights).items() if share > 0}
        results = [self.results[name] for name in shares]
        made = [each.predictions(inputs, noise=noise, dataset=dataset) for each in results]
        logs = [_in_logs(each, dataset) for each in results]
        outputs = [name for name in logs[0] if all(name in each for each in logs)]
        made = [_only(each, list(own), outputs) for each, own in zip(made, logs, strict=True)]
        tables = [each.columns for each in made]
        rows = len(tables[0]["output"]) // len(outputs)
        mixed = mixture(
            {name: np.array([table[name] for table in tables]) for name in FIGURES},
            np.tile([[each[name] for name in outputs] for each in logs], rows),
            np.array(list(shares.values())),
        )
        given = {
            k: v for table in tables for k, v in table.items() if k not in ("output", *FIGURES)
        }
        return Predictions(
            beside(given, {"output": tables[0]["output"]} | mixed),
            np.logical_or.reduce([each.extrapolated for each in made]),
            list(dict.fromkeys(finding for each in made for finding in each.findings)),
        )

    def save(self, folder: str | PathLike[str], *, report: bool = True) -> None:
        """Replaces any earlier comparison in the folder, and leaves its other files alone."""
        write_comparison(Path(folder), self.summary, self.results, report)


def load_comparison(
    folder: str | PathLike[str], *, simulators: Mapping[str, Simulators] | None = None
) -> Comparison:
    """`simulators` holds, by candidate, what `load` takes for a notebook's function."""
    summary, simulators = read_comparison(Path(folder)), simulators or {}
    names = summary["candidates"]
    for name in simulators:
        if name not in names:
            problem = f"There is no candidate {name!r}."
            raise InputError(problem, suggest(str(name), names), place="simulators")
    return Comparison(
        summary, {x: load(Path(folder, x), simulator=simulators.get(x)) for x in names}
    )


def _in_logs(result: Result, dataset: str | None) -> dict[str, bool]:
    """For each output, in the order of a prediction's rows."""
    return {output.name: output.log for output in result.study.source(dataset).dataset.outputs}


def _only(made: Predictions, own: list[str], outputs: list[str]) -> Predictions:
    grid = np.arange(len(made.extrapolated)).reshape(-1, len(own))
    rows = grid[:, [own.index(name) for name in outputs]].ravel()
    columns = {name: values[rows] for name, values in made.columns.items()}
    return Predictions(columns, made.extrapolated[rows], made.findings)
