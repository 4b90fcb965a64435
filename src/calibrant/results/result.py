"""What a calibration gives: a summary, draws, and predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrant.analysis.validation import Scored
from calibrant.emulators import restore
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.predictor import Predictor
from calibrant.results.files import Simulators, read_results, write_results
from calibrant.results.fit import Fit
from calibrant.results.identity import recover
from calibrant.results.prediction import Predictions, predict
from calibrant.results.queries import NewTests
from calibrant.results.report import material, try_report
from calibrant.simulators.direct import DirectPredictor
from calibrant.study import Source, Study

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class Result:
    study: Study
    summary: dict[str, Any]  # what summary.json holds
    fit: Fit
    draws: Mapping[str, Floats]  # `samples`, without pandas
    scored: Scored  # `validation`, without pandas
    exhibits: Mapping[str, Any]  # what the report needs of the simulator

    def __repr__(self) -> str:
        figures = self.summary["parameters"].items()
        listed = ", ".join(f"{name} = {x['mean']:.4g} ± {x['sd']:.2g}" for name, x in figures)
        return f"<Result: {listed}{'' if self.summary['converged'] else '; not converged'}>"

    def _repr_html_(self) -> str:
        from calibrant.report.page import brief

        return brief(material(self))

    @property
    def samples(self) -> DataFrame:
        """Equally weighted draws of the parameters, for the next code."""
        return _frame(self.draws)

    @property
    def validation(self) -> DataFrame:
        """Each scored measurement beside what was predicted without it."""
        return _frame(self.scored)

    def predict(
        self, inputs: Any, *, noise: bool = True, at_map: bool = False, dataset: str | None = None
    ) -> DataFrame:
        """A new measurement or, without `noise`, the true value, at each row of `inputs`.

        `inputs` is a DataFrame, a dict of columns or the path of a table. With `at_map`, the
        joint maximum stands in for the whole posterior. Rows outside the tested inputs give an
        `ExtrapolationWarning`, and the frame's `attrs` list them under "extrapolated".
        """
        made = self.predictions(inputs, noise=noise, at_map=at_map, dataset=dataset)
        made.warn()
        return made.frame()

    def predict_columns(
        self, inputs: Any, *, noise: bool = True, at_map: bool = False, dataset: str | None = None
    ) -> dict[str, Any]:
        """`predict`, without pandas."""
        made = self.predictions(inputs, noise=noise, at_map=at_map, dataset=dataset)
        made.warn()
        return made.columns

    def predictions(
        self, inputs: Any, *, noise: bool = True, at_map: bool = False, dataset: str | None = None
    ) -> Predictions:
        """The columns with their findings, and no warning."""
        new = NewTests.of(self.study.source(dataset), inputs, self.treatment.known_groups)
        values = self.fit.peak[None] if at_map else self.fit.values
        return predict(self.study, self.treatment, values, new, noise)

    def save(self, folder: str | PathLike[str], *, report: bool = True) -> None:
        """Replaces any earlier results in the folder, and leaves its other files alone."""
        write_results(self, Path(folder))
        if report:
            try_report(self, Path(folder))

    @cached_property
    def treatment(self) -> Treatment:
        """Rebuilt from what is stored. The first use of this loads the simulator, if need be."""
        study = self.study
        predictors = {source.name: self._predictor(source) for source in study.sources}
        problem = Problem(study.parameters.within(self.fit.bounds), study.data, predictors)
        return study.method.treatment(problem.only(study.training), self.fit.state)

    def _predictor(self, source: Source) -> Predictor:
        parameters = self.study.parameters.within(self.fit.bounds)
        own, outputs = parameters.only(source.parameter_names), source.dataset.outputs
        if emulation := self.fit.emulations.get(source.name):
            emulator = restore(emulation.kind, emulation.state, emulation.runs, own, outputs)
            return source.taking(emulator, parameters)
        theta = self.fit.values[0, : len(parameters)]
        simulator = recover(source, self.fit.identities[source.name], parameters, theta)
        return source.taking(DirectPredictor(simulator, own, outputs), parameters)


def load(folder: str | PathLike[str], *, simulator: Simulators = None) -> Result:
    """Reads saved results, and runs no code.

    `simulator` is for `predict`, if the function was a notebook's: one, or one per data set.
    """
    return Result(*read_results(Path(folder), simulator))


def _frame(columns: Mapping[str, Any]) -> DataFrame:
    from pandas import DataFrame

    return DataFrame(dict(columns))
