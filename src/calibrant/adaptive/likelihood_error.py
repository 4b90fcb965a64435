"""The emulator's error in the log likelihood at some anchors, and the runs that best remove it.

To first order that error is a linear function of the emulator's Gaussian processes. So its
covariance, and what any further run would leave of it, are known before the run is made.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.emulators import Emulator, GaussianProcess, PolynomialChaos
from calibrant.emulators.kernel import correlation
from calibrant.numerics.arrays import Floats, Indices

LEAST_NUGGET = 1e-10  # a variance below it is round-off


@dataclass(frozen=True)
class Term:
    """One process's part: its value at each test, weighted, and summed at each anchor."""

    process: GaussianProcess
    inputs: Floats  # [tests, axes]
    unit: Floats  # [anchors, parameters]
    weights: Floats  # [anchors, tests]

    @cached_property
    def _placed(self) -> tuple[Floats, Floats]:
        return self.place(np.arange(len(self.inputs)), self.unit)

    @cached_property
    def _scaled(self) -> Floats:
        size = self.process.size(self.inputs, self.unit[:, None])
        amplitude = self.process.sample.scale * self.process.posterior.amplitude
        scaled: Floats = self.weights * size * amplitude
        return scaled

    @cached_property
    def _centres(self) -> tuple[Floats, Floats]:
        posterior = self.process.posterior
        return posterior.kernel.place(posterior.centres[: len(posterior.whiten)])

    @cached_property
    def _white(self) -> Floats:
        white: Floats = self._prior_with(self._centres) @ self.process.posterior.whiten.T
        return white

    def place(self, tests: Indices, unit: Floats) -> tuple[Floats, Floats]:
        sample, kernel = self.process.sample, self.process.kernel
        inputs = kernel.place_inputs(sample.unit_inputs(self.inputs))
        return inputs[tests], kernel.place_parameters(sample.unit_parameters(unit))

    def covariance(self) -> Floats:
        """[anchors, anchors]"""
        inputs, theta = self._placed
        prior = self._scaled @ correlation(inputs, inputs) @ self._scaled.T
        covariance: Floats = prior * correlation(theta, theta) - self._white @ self._white.T
        # Blur stands for an error of the emulator, unlike the nugget, which any run would share.
        blur = self.nuggets(self.unit) - self.process.kernel.nugget
        covariance += np.diag(blur * np.vecdot(self._scaled, self._scaled))
        return covariance

    def nuggets(self, unit: Floats) -> Floats:
        nuggets = self.process.kernel.nuggets(self.process.sample.unit_parameters(unit))
        return np.broadcast_to(nuggets, len(unit))

    def with_points(self, placed: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """Its covariance [anchors, points] with the process there, and the whitened kernel."""
        white = self.process.posterior.whiten @ _kernel(self._centres, placed)
        return self._prior_with(placed) - self._white @ white, white

    def _prior_with(self, placed: tuple[Floats, Floats]) -> Floats:
        inputs, theta = self._placed
        prior: Floats = (
            self._scaled @ correlation(inputs, placed[0]) * correlation(theta, placed[1])
        )
        return prior


@dataclass(frozen=True)
class LikelihoodError:
    terms: tuple[Term, ...]
    # [anchors]: where a polynomial is known to stray from the process that vouches for it.
    gap: Floats

    @classmethod
    def of(
        cls, emulator: Emulator, dataset: Dataset, theta: Floats, pull: Floats
    ) -> LikelihoodError:
        """`theta` [anchors, parameters] and `pull` [anchors, cells] are the data set's own."""
        placed, unit = emulator.layout.place(dataset.conditions), emulator.parameters.to_unit(theta)
        terms, gap = [], np.zeros(len(theta))
        for name, rows, own_pull in _pulls(emulator, dataset, pull):
            output, test = emulator.outputs[name], dataset.conditions.test
            for component, model in enumerate(output.models):
                by_row, weights = own_pull, np.zeros((len(theta), len(placed.inputs)))
                if curves := output.curves:
                    position = placed.position[rows]
                    by_row = by_row * np.interp(position, curves.grid, curves.modes[component])
                np.add.at(weights.T, test[rows], by_row.T)
                if isinstance(model, PolynomialChaos):
                    weights *= model.shrink
                    own, seen = (
                        each.at(placed.inputs)(unit[:, None], "none").mean
                        for each in (model, model.witness)
                    )
                    gap += np.vecdot(weights, own - seen)
                    model = model.witness
                terms.append(Term(model, placed.inputs, unit, weights))
        return cls(tuple(terms), gap)

    def covariance(self) -> Floats:
        """[anchors, anchors]"""
        return sum((term.covariance() for term in self.terms), np.outer(self.gap, self.gap))

    @property
    def size(self) -> int:
        """The numbers that each candidate takes in `best_runs`."""
        return sum(len(term.process.posterior.whiten) + len(term.unit) for term in self.terms)

    def best_runs(
        self, contrasts: Floats, tests: Indices, unit: Floats, chance: Floats
    ) -> Iterator[tuple[int, float]]:
        """Candidates, each the best given those before it, with the variance that it removes.

        The variance is summed over `contrasts` [any, anchors] of the error. A candidate is a test
        and a row of `unit`, and has this `chance` of succeeding.
        """
        views = [_View(term, contrasts, tests, unit) for term in self.terms]
        worth = chance.copy()
        for _ in range(len(tests)):
            gains = sum((view.gains() for view in views), np.zeros(len(tests)))
            pick = int(np.argmax(np.where(worth >= 0, gains * worth, -1)))
            yield pick, float(gains[pick])
            worth[(tests == tests[pick]) & (unit == unit[pick]).all(axis=1)] = -1
            if worth.max() < 0:
                return
            for view in views:
                view.observe(pick)


class _View:
    """One process at the candidates, conditioned on those picked so far."""

    def __init__(self, term: Term, contrasts: Floats, tests: Indices, unit: Floats) -> None:
        self._placed = term.place(tests, unit)
        cross, self._white = term.with_points(self._placed)
        self._cross = contrasts @ cross
        self._variance = 1 - np.einsum("ij,ij->j", self._white, self._white)
        self._picked = np.empty((0, len(tests)))  # the rows that the picks add to `_white`
        self._nuggets = np.maximum(term.nuggets(unit), LEAST_NUGGET)

    def gains(self) -> Floats:
        gains: Floats = np.einsum("ij,ij->j", self._cross, self._cross)
        return gains / (np.maximum(self._variance, 0) + self._nuggets)

    def observe(self, pick: int) -> None:
        inputs, theta = self._placed
        sd = np.sqrt(max(self._variance[pick], 0) + self._nuggets[pick])
        prior = _kernel((inputs[[pick]], theta[[pick]]), self._placed)[0]
        column = (prior - sum(rows[:, pick] @ rows for rows in (self._white, self._picked))) / sd
        self._cross -= np.outer(self._cross[:, pick] / sd, column)
        self._variance -= column**2
        self._picked = np.vstack([self._picked, column])


def _pulls(
    emulator: Emulator, dataset: Dataset, pull: Floats
) -> Iterator[tuple[str, Indices, Floats]]:
    """Each of `emulator.outputs` that reaches the data: the rows it reaches, and their pull."""
    names, sizes = list(emulator.outputs), list(map(len, dataset.series))
    owner = np.repeat([names.index(series.output.name) for series in dataset.series], sizes)
    rows = np.concatenate([series.rows for series in dataset.series])
    mixing = np.eye(len(names)) if emulator.mixing is None else emulator.mixing
    for name, weights in zip(names, mixing[:, owner], strict=True):
        if len(cells := np.flatnonzero(weights)):
            yield name, rows[cells], pull[:, cells] * weights[cells]


def _kernel(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> Floats:
    matrix: Floats = correlation(first[0], second[0]) * correlation(first[1], second[1])
    return matrix
