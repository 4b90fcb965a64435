"""One source's simulator as screening takes it: any run at any test, in units of the noise."""

from collections.abc import Callable
from functools import partial

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.data.dataset import Dataset
from calibrant.data.features import Features
from calibrant.execution import Runner
from calibrant.numerics.arrays import Floats, Indices, in_chunks
from calibrant.parameters import Parameters
from calibrant.predictor import Predictor, Response
from calibrant.runs import Run, Success
from calibrant.screening.estimates import deviation
from calibrant.screening.space import Space
from calibrant.screening.survey import HELD_NUMBERS, Rig

# Stand-ins for a noise that is not known. Both are small, which errs towards keeping.
UNKNOWN_NOISE = 1e-3  # of how much the measurements vary
UNOBSERVED_NOISE = 1e-2  # of how much the parameters move the output


class Outputs:
    """Makes runs, and weighs their outputs. Tests with fewer points are padded with zeros."""

    def __init__(self, dataset: Dataset, parameters: Parameters, maker: Runner | Predictor) -> None:
        self.dataset, self.space = dataset, Space(parameters)
        self.made = self.failed = 0
        conditions = dataset.conditions
        self._sizes = np.bincount(conditions.test[conditions.points[0]])
        # [tests, places]: the row behind each of a test's points.
        places = np.arange(self._sizes.max())
        self._real = places < self._sizes[:, None]
        first = np.cumsum(self._sizes) - self._sizes
        self._rows = conditions.points[0][first[:, None] + places * self._real]
        self._weights: Floats | None = None
        self._make: Callable[[Indices, Floats], Floats] = (
            partial(self._run, maker)
            if isinstance(maker, Runner)
            else partial(self._predict, maker.at(conditions))
        )

    @property
    def rig(self) -> Rig:
        conditions = self.dataset.conditions
        width = len(self.dataset.outputs) * self._rows.shape[1]
        return Rig(self.space, self._respond, width, _inputs(conditions))

    def _respond(self, tests: Indices, theta: Floats) -> Floats:
        values = self._make(tests, theta)
        failed = ~np.isfinite(values).all(axis=(1, 2))
        values[failed] = np.nan
        self.made, self.failed = self.made + len(tests), self.failed + int(failed.sum())
        if self._weights is None:
            self._weights = self._weigh(tests, values)
        return (values * self._weights[tests]).reshape(len(tests), -1)

    def _run(self, runner: Runner, tests: Indices, theta: Floats) -> Floats:
        """[runs, outputs, places]"""
        known, named = self.dataset.conditions.tests, self.space.parameters.named
        runs = [Run(known[test], named(row)) for test, row in zip(tests, theta, strict=True)]
        values = np.zeros((len(runs), len(self.dataset.outputs), self._rows.shape[1]))
        for own, run, outcome in zip(values, runs, runner.run(runs), strict=True):
            if not isinstance(outcome, Success):
                own[:] = np.nan
                continue
            for row, output in zip(own, self.dataset.outputs, strict=True):
                modelled = output.modelled(outcome.at(run.test, output.name))
                row[: len(modelled)] = modelled
        return values

    def _predict(self, response: Response, tests: Indices, theta: Floats) -> Floats:
        """A predictor takes all tests at once, so a test's n-th run joins the n-th batch."""
        order = np.argsort(tests, kind="stable")
        batch = np.empty_like(tests)
        batch[order] = np.arange(len(tests)) - np.searchsorted(tests[order], tests[order])
        vectors = np.tile(self.space.parameters.nominal, (int(batch.max()) + 1, len(self._rows), 1))
        vectors[batch, tests] = theta

        def at_points(part: Floats) -> Floats:
            predicted = response(part)
            means = [predicted[each.name].mean[:, self._rows] for each in self.dataset.outputs]
            return np.stack(means, axis=2)

        size = HELD_NUMBERS // len(self.dataset.conditions)
        return in_chunks(at_points, vectors, size)[batch, tests]

    def _weigh(self, tests: Indices, values: Floats) -> Floats:
        """[tests, outputs, places]: one over the noise. Repeated measurements add up."""
        dataset, (rows, point) = self.dataset, self.dataset.conditions.points
        measured = {series.output.name: series for series in dataset.series}
        precisions = np.zeros((len(dataset.outputs), len(rows)))
        for j, output in enumerate(dataset.outputs):
            if (series := measured.get(output.name)) is not None:
                noise = np.where(series.noise > 0, series.noise, UNKNOWN_NOISE * series.scale)
                np.add.at(precisions[j], point[series.rows], noise**-2.0)
                continue
            spreads = np.array([deviation(values[tests == t, j]) for t in np.unique(tests)])
            spreads = spreads[spreads > 0]
            spread = np.sqrt(np.mean(spreads**2)) if len(spreads) else 1e-100
            precisions[j] = (UNOBSERVED_NOISE * spread) ** -2.0 / len(rows)
        return np.sqrt(precisions[:, point[self._rows]] * self._real).swapaxes(0, 1)


def _inputs(conditions: Conditions) -> Floats:
    return Features.spanning(conditions.inputs).encode(conditions.inputs, len(conditions.labels))
