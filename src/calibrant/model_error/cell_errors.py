"""Errors that are independent but for a few that a test's cells share, at linear cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrant.numerics.arrays import Floats, Indices
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI


@dataclass(frozen=True)
class Segments:
    """Cells, on the last axis of an array, that belong to owners 0, 1, ...; each has some."""

    owner: Indices

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.owner)

    @cached_property
    def _order(self) -> Indices | None:
        in_order = (np.diff(self.owner) >= 0).all()
        return None if in_order else np.argsort(self.owner, kind="stable")

    @property
    def single(self) -> bool:
        return len(self) == len(self.owner)

    def sum(self, cells: Floats) -> Floats:
        cells = cells if self._order is None else cells.take(self._order, axis=-1)
        if self.single:
            return cells
        return np.add.reduceat(cells, np.cumsum(self.sizes) - self.sizes, axis=-1)

    def spread(self, owners: Floats) -> Floats:
        """Each cell's owner's value."""
        return owners if self.single and self._order is None else owners.take(self.owner, axis=-1)


@dataclass(frozen=True)
class CellErrors:
    """The covariance `diag(variance) + Σ effect effectᵀ`, the sum within each test alone."""

    variance: Floats  # [..., cells]
    effects: tuple[Floats, ...]
    tests: Segments

    @classmethod
    def of(cls, variance: Floats, effects: tuple[Floats, ...], tests: Segments) -> CellErrors:
        if tests.single:
            return cls(sum((each**2 for each in effects), variance), (), tests)
        return cls(variance, effects, tests)

    @cached_property
    def _updates(self) -> tuple[list[Floats], Floats]:
        """Sherman-Morrison: the precision is the diagonal's, less a square for each effect."""
        updates: list[Floats] = []
        log_determinant = np.log(self.variance)
        for effect in self.effects:
            pull = self._solve(effect, updates)
            gain = 1 + self.tests.sum(effect * pull)
            updates.append(pull / self.tests.spread(np.sqrt(gain)))
            log_determinant = log_determinant + self.tests.spread(np.log(gain) / self.tests.sizes)
        return updates, log_determinant

    def _solve(self, cells: Floats, updates: list[Floats]) -> Floats:
        solved = cells / self.variance
        for update in updates:
            solved = solved - update * self.tests.spread(self.tests.sum(update * cells))
        return solved

    def solve(self, cells: Floats) -> Floats:
        return self._solve(cells, self._updates[0])

    def log_density(self, residuals: Floats) -> Floats:
        """Per cell; only the sum over a test means anything."""
        return -(residuals * self.solve(residuals) + self._updates[1]) / 2 - LOG_ROOT_TWO_PI

    def standardised(self, residuals: Floats) -> Floats:
        """Their squares add up to the residuals' squared Mahalanobis length."""
        pull = self.solve(residuals)
        shared = [self.tests.sum(effect * pull) for effect in self.effects]
        return np.concatenate([np.sqrt(self.variance) * pull, *shared], axis=-1)

    @property
    def marginal_variance(self) -> Floats:
        return sum((each**2 for each in self.effects), self.variance)

    @property
    def precision_diagonal(self) -> Floats:
        return sum((-(each**2) for each in self._updates[0]), 1 / self.variance)
