"""A fitted Gaussian process at fixed inputs: the sampler's inner loop."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas

from calibrant.emulators.kernel import Kernel
from calibrant.emulators.surrogate import (
    WORKSPACE,
    Sample,
    distinct_rows,
    in_chunks,
    with_covariance,
)
from calibrant.numerics.arrays import Array, Floats, Indices, namespace
from calibrant.predictor import Prediction, Spread


@dataclass(frozen=True)
class Slots:
    """Centres packed into equal slots, such that those of one slot share their inputs."""

    members: Indices  # [slots, size]; a short slot repeats its first member
    whiten: Floats  # [slots, size, centres]: the members' columns, and zero for the repeats


@dataclass(frozen=True)
class Posterior:
    """With k the kernel at the centres: mean `k · weights`, variance `1 + nugget - |whiten k|²`."""

    kernel: Kernel
    amplitude: float  # the prior's standard deviation
    centres: Floats
    weights: Floats
    whiten: Floats  # lower triangular; it may cover the leading centres only

    @cached_property
    def slots(self) -> Slots | None:
        """None if too few centres share their inputs for packing to pay."""
        count = len(self.whiten)
        group = distinct_rows(self.centres[:count, : self.kernel.inputs])[1]
        sizes = np.bincount(group)
        if not 1 < len(sizes) <= count / 3:
            return None
        # A slot costs its size to fill, and about one product per test to mix.
        size = min(np.unique(sizes), key=lambda n: np.ceil(sizes / n).sum() * (n + len(sizes)))
        pieces = [
            piece
            for rows in np.split(np.argsort(group, kind="stable"), np.cumsum(sizes)[:-1])
            for piece in np.split(rows, range(size, len(rows), size))
        ]
        members = np.array([np.resize(piece, size) for piece in pieces])
        real = np.arange(size) < np.array([len(piece) for piece in pieces])[:, None]
        return Slots(members, self.whiten.T[members] * real[..., None])


class GaussianSection:
    def __init__(self, sample: Sample, posterior: Posterior, inputs: Floats) -> None:
        self._sample, self._posterior, self._kernel = sample, posterior, posterior.kernel
        self._inputs = self._kernel.place_inputs(sample.unit_inputs(inputs))
        centre_inputs, self._centres = self._kernel.place(posterior.centres)
        factor = self._kernel.between(self._inputs, centre_inputs)
        self._weights = factor * (sample.scale * posterior.weights)
        self._factor = factor[:, : len(posterior.whiten)]

    @cached_property
    def _among_tests(self) -> Floats:
        among: Floats = self._kernel.between(self._inputs, self._inputs)
        return among

    @cached_property
    def _mixing(self) -> tuple[Floats | None, Floats]:
        """The input factor [tests, slots], as Q and R where there are many more tests."""
        assert self._posterior.slots is not None
        factor = self._factor[:, self._posterior.slots.members[:, 0]]
        if len(factor) <= 1.5 * factor.shape[1]:
            return None, factor
        basis, triangle = np.linalg.qr(factor)
        return basis, triangle

    def __call__(self, theta: Array, spread: Spread) -> Prediction:
        placed = self._kernel.place_parameters(self._sample.unit_parameters(theta))
        step = WORKSPACE // (theta.shape[1] * len(self._centres))
        return in_chunks(partial(self._predict, spread=spread), placed, step)

    def _predict(self, placed: Array, spread: Spread) -> Prediction:
        batch, points, axes = placed.shape
        near = self._kernel.between(placed.reshape(batch * points, axes), self._centres)
        if points == 1:
            mean = near @ self._weights.T + self._sample.centre
            near = near[:, None]
        else:
            near = near.reshape(batch, points, len(self._centres))
            mean = namespace(near).einsum("btn,tn->bt", near, self._weights) + self._sample.centre
        if spread == "none":
            return Prediction(mean)
        tests, count = self._factor.shape
        packed = points == 1 and self._posterior.slots is not None
        rows = max(self._mixing[1].shape) if packed else tests
        explain = partial(self._explain_packed if packed else self._explain, spread=spread)
        # A large `whiten` is read once a chunk, so give each reading enough to do.
        step = max(WORKSPACE // (rows * count), count // (32 if packed else 2 * rows))
        explained = in_chunks(lambda part: Prediction(explain(part)), near[..., :count], step).mean
        nugget, size = self._kernel.nugget, (self._sample.scale * self._posterior.amplitude) ** 2
        if spread == "variance":
            # The floor only undoes round-off.
            return Prediction(mean, size * (namespace(near).maximum(1 - explained, 0) + nugget))
        prior = self._among_tests
        if points > 1:
            prior = prior * self._kernel.between(placed, placed)
        return with_covariance(mean, size * ((prior + nugget * np.eye(tests)) - explained))

    def _explain(self, near: Array, spread: Spread) -> Array:
        """The part of the prior's variance or covariance that the runs remove."""
        full, whiten = near * self._factor, self._posterior.whiten
        if namespace(full) is not np:
            return _squares(full @ whiten.T, spread)
        columns = full.reshape(-1, len(whiten)).T
        white = blas.dtrmm(1.0, whiten, columns, lower=1, overwrite_b=1)
        return _squares(white.T.reshape(full.shape), spread)

    def _explain_packed(self, near: Array, spread: Spread) -> Array:
        """The same, whitening each slot once rather than once per test.

        Squaring before the slots are mixed would be quicker still, and lose half the digits.
        """
        slots, (basis, mixing) = self._posterior.slots, self._mixing
        assert slots is not None
        white = near[:, 0][:, slots.members].swapaxes(0, 1) @ slots.whiten
        mixed = mixing @ white.reshape(len(white), -1)
        mixed = mixed.reshape(len(mixing), *white.shape[1:]).swapaxes(0, 1)
        if basis is None:
            return _squares(mixed, spread)
        half = basis @ _squares(mixed, "covariance")
        return half @ basis.T if spread == "covariance" else (half * basis).sum(axis=-1)


def _squares(white: Array, spread: Spread) -> Array:
    return white @ white.mT if spread == "covariance" else namespace(white).vecdot(white, white)
