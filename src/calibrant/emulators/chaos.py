"""Polynomial chaos on plain arrays.

A polynomial cannot tell where it is wrong, least of all between tests. So a Gaussian process on the
same runs serves as a witness: the error covariance is the witness's own, plus the outer product of
the gap between the two.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibrant.emulators.curves import Sections
from calibrant.emulators.gp import GaussianProcess
from calibrant.emulators.selection import select
from calibrant.emulators.surrogate import (
    WORKSPACE,
    LeftOut,
    Sample,
    Section,
    State,
    Surrogate,
    distinct_rows,
    in_chunks,
    with_covariance,
)
from calibrant.numerics.arrays import Array, Floats, Indices
from calibrant.numerics.polynomials import Family, basis
from calibrant.predictor import Prediction, Spread

FOLDS = 5


class Sobol(NamedTuple):
    """Each axis's share of the variance: alone, and with all its interactions."""

    first: Floats
    total: Floats


@dataclass(frozen=True)
class PolynomialChaos(Surrogate):
    sample: Sample
    family: Family
    indices: Indices  # [terms, axes], the constant first
    coefficients: Floats  # in the unit of y
    witness: GaussianProcess
    # Scales the error bars down where the polynomial has proved better than the witness.
    shrink: float
    left_out: LeftOut

    @classmethod
    def fit(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        rng: np.random.Generator | int = 0,
        *,
        inputs: int = 0,
        order: int | None = None,
        family: Family = "legendre",
        box: ArrayLike | None = None,
    ) -> PolynomialChaos:
        """Fit y [points] on x [points, axes], whose first `inputs` columns are inputs.

        `box` [2, axes] is mapped to [-1, 1]. For Legendre it holds the bounds of the uniform
        distribution, by default the range of x; for Hermite, the mean less and plus one sd, by
        default those of a standard normal.
        """
        if box is None and family == "hermite":
            box = [[-1.0], [1.0]]
        return cls.learn(Sample.of(x, y, inputs, box), np.random.default_rng(rng), order, family)

    @classmethod
    def learn(
        cls,
        sample: Sample,
        rng: np.random.Generator,
        order: int | None = None,
        family: Family = "legendre",
    ) -> PolynomialChaos:
        indices, _, order = select(family, 2 * sample.x - 1, sample.y, sample.inputs, order)
        witness = GaussianProcess.learn(sample, rng)
        chaos = cls._given(sample, family, indices, witness, 1.0)
        actual, predicted, sd = chaos.left_out
        if np.mean((actual - predicted) ** 2) >= np.mean(
            (actual - witness.left_out.predicted) ** 2
        ):
            return chaos
        # The terms were chosen for their leave-one-out error, so it takes a sterner test.
        errors = sample.scale * _cross_validate(sample, family, order, rng)[sample.position]
        shrink = min(1.0, float(np.sqrt(np.mean((errors / sd) ** 2))))
        return cls._given(sample, family, indices, witness, shrink)

    @classmethod
    def _given(
        cls,
        sample: Sample,
        family: Family,
        indices: Indices,
        witness: GaussianProcess,
        shrink: float,
    ) -> PolynomialChaos:
        ortho, triangle = np.linalg.qr(basis(family, 2 * sample.x - 1, indices))
        projection = sample.y @ ortho
        coefficients = sample.scale * np.linalg.solve(triangle, projection)
        coefficients[0] += sample.centre
        residual = (sample.y - ortho @ projection) / np.maximum(1 - (ortho**2).sum(axis=1), 1e-9)
        predicted = sample.given - sample.scale * residual[sample.position]
        sd = shrink * np.hypot(witness.left_out.sd, witness.left_out.predicted - predicted)
        left_out = LeftOut(sample.given, predicted, sd)
        return cls(sample, family, indices, coefficients, witness, shrink, left_out)

    @classmethod
    def restore(cls, sample: Sample, state: State) -> PolynomialChaos:
        family: Family = "hermite" if state["hermite"].item() else "legendre"
        indices, witness = state["indices"].astype(np.intp), GaussianProcess.restore(sample, state)
        return cls._given(sample, family, indices, witness, state["shrink"].item())

    def state(self) -> State:
        return {
            "indices": self.indices,
            "hermite": np.array([int(self.family == "hermite")]),
            "shrink": np.array([self.shrink]),
            **self.witness.state(),
        }

    @property
    def degree(self) -> int:
        """The total degree in the parameters."""
        return int(self.indices[:, self.sample.inputs :].sum(axis=1).max())

    def sobol(self) -> Sobol:
        """For independent axes with the family's distribution. A constant has zeros."""
        squares, involved = self.coefficients[1:] ** 2, self.indices[1:] > 0
        shares = squares / (squares.sum() or 1.0)
        return Sobol((shares * (involved.sum(axis=1) == 1)) @ involved, shares @ involved)

    def at(self, inputs: Floats) -> Section:
        together = chaoses_at([self], inputs)
        return lambda theta, spread: together(theta, spread)[0]

    def _error_bars(self, inputs: Floats) -> Callable[[Array, Array, Spread], Prediction]:
        """From the mean at some parameters, and those parameters, to the whole prediction."""
        witness, shrink = self.witness.at(inputs), self._shrink_at(self.sample.unit_inputs(inputs))

        def predict(mean: Array, theta: Array, spread: Spread) -> Prediction:
            if spread == "none":
                return Prediction(mean)
            seen = witness(theta, spread)
            gap = seen.mean - mean
            if spread == "variance":
                return Prediction(mean, shrink**2 * (seen.variance + gap**2))
            covariance = seen.covariance + gap[:, :, None] * gap[:, None]
            return with_covariance(mean, np.outer(shrink, shrink) * covariance)

        return predict

    def _shrink_at(self, unit: Floats) -> Floats:
        """Runs that share their inputs prove nothing about the space between those inputs."""
        if len(self.sample.tests) == len(self.sample.x):
            return np.full(len(unit), self.shrink)
        return self.shrink + (1 - self.shrink) * self.sample.novelty(unit)


def chaoses_at(models: Sequence[PolynomialChaos], inputs: Floats) -> Sections:
    """Models of one family on the same box, which share the work of their polynomials."""
    sample, family = models[0].sample, models[0].family
    of_inputs, of_theta = np.hsplit(np.vstack([each.indices for each in models]), [sample.inputs])
    # At fixed inputs, terms that differ in the inputs alone merge into one.
    first, merged = distinct_rows(of_theta.astype(float))
    owner = np.repeat(np.arange(len(models)), [len(each.indices) for each in models])
    terms = basis(family, 2 * sample.unit_inputs(inputs) - 1, of_inputs)
    terms *= np.concatenate([each.coefficients for each in models])
    weights = np.zeros((len(first), len(models), len(inputs)))
    np.add.at(weights, (merged, owner), terms.T)
    error_bars = [each._error_bars(inputs) for each in models]

    def means(theta: Array) -> Array:
        """[batch, models, tests]"""
        values = basis(family, 2 * sample.unit_parameters(theta) - 1, of_theta[first])
        if theta.shape[1] > 1:
            return (values.swapaxes(0, 1) @ weights.transpose(2, 0, 1)).transpose(1, 2, 0)
        flat = values[:, 0] @ weights.reshape(len(first), weights[0].size)
        return flat.reshape(len(theta), *weights.shape[1:])

    def sections(theta: Array, spread: Spread) -> list[Prediction]:
        mean = in_chunks(means, theta, WORKSPACE // (theta.shape[1] * len(first)))
        return [each(mean[:, j], theta, spread) for j, each in enumerate(error_bars)]

    return sections


def _cross_validate(sample: Sample, family: Family, order: int, rng: np.random.Generator) -> Floats:
    """Errors on held-out folds, with the terms chosen afresh for each."""
    x, y = 2 * sample.x - 1, sample.y
    fold, errors = rng.permutation(len(y)) % FOLDS, np.empty(len(y))
    for held in (fold == label for label in np.unique(fold)):
        kept = select(family, x[~held], y[~held], sample.inputs, order).indices
        terms = basis(family, x, kept)
        errors[held] = y[held] - terms[held] @ np.linalg.lstsq(terms[~held], y[~held])[0]
    return errors
