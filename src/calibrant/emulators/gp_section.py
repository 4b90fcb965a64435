"""A fitted Gaussian process at fixed inputs: the sampler's inner loop."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import blas

from calibrant.emulators.kernel import Kernel, correlation
from calibrant.emulators.shared_inputs import Mixer, Slots
from calibrant.emulators.surrogate import (
    WORKSPACE,
    Sample,
    in_chunks,
    with_covariance,
)
from calibrant.errors import CalibrantError
from calibrant.numerics.arrays import Array, Floats, namespace
from calibrant.predictor import Prediction, Spread

MANY = 500  # inputs to predict at, and draws to take at once for them
BEYOND_ROUND_OFF = 0.01  # of the prior variance
ROUND_OFF, MOST_RANK = 1e-15, 64


@dataclass(frozen=True)
class Posterior:
    """With k the kernel at the centres: mean `k · weights`, variance `1 + nugget - |whiten k|²`."""

    kernel: Kernel
    amplitude: float  # the prior's standard deviation
    centres: Floats
    weights: Floats
    whiten: Floats  # lower triangular; it may cover the leading centres only

    @cached_property
    def round_off(self) -> float:
        """In the variance that the runs remove. With less left, a covariance may be indefinite."""
        return float(np.finfo(float).eps * np.abs(self.whiten.diagonal()).max())

    @cached_property
    def slots(self) -> Slots | None:
        return Slots.pack(self.kernel, self.centres[: len(self.whiten)], self.whiten)


class GaussianSection:
    def __init__(self, sample: Sample, posterior: Posterior, unit: Floats) -> None:
        """`unit` holds the inputs [tests, inputs] in the unit box."""
        self._sample, self._posterior, self._kernel = sample, posterior, posterior.kernel
        self._inputs = self._kernel.place_inputs(unit)
        centre_inputs, self._centres = self._kernel.place(posterior.centres)
        self._factor = correlation(self._inputs, centre_inputs)
        self._weights = sample.scale * posterior.weights

    @cached_property
    def _among_tests(self) -> Floats:
        among: Floats = correlation(self._inputs, self._inputs)
        np.fill_diagonal(among, 1)  # which round-off spoils at inputs far outside the box
        return among

    @cached_property
    def _mixer(self) -> Mixer | None:
        slots = self._posterior.slots
        return None if slots is None or len(self._inputs) < 3 else Mixer(slots, self._factor)

    def __call__(self, theta: Array, spread: Spread) -> Prediction:
        unit = self._sample.unit_parameters(theta)
        centres = len(self._centres)
        step = WORKSPACE // (12 * theta.shape[1] * centres)
        if spread != "none" and theta.shape[1] == 1:
            # A large `whiten` is read once a chunk, so give each reading enough to do.
            step = max(step, MANY if self._wide(spread) else 32)
        whole: Prediction = in_chunks(partial(self._predict, spread=spread), unit, step)
        return whole

    def _predict(self, unit: Array, spread: Spread) -> Prediction:
        placed = self._kernel.place_parameters(unit)
        xp, (batch, points, axes) = namespace(placed), placed.shape
        near = correlation(placed.reshape(batch * points, axes), self._centres)
        near = near.reshape(batch, points, len(self._centres))
        if points == 1:
            mean = (near[:, 0] * self._weights) @ self._factor.T + self._sample.centre
        else:
            mean = (near * self._factor) @ self._weights + self._sample.centre
        if spread == "none":
            return Prediction(mean)
        floor = self._kernel.nuggets(unit) + self._posterior.round_off
        if points == 1 and xp is np and self._wide(spread) and (span := _span(near[:, 0])):
            explained = self._explain_spanned(*span)
        elif points == 1 and self._mixer is not None:
            step = 32 if self._wide(spread) else batch
            explained = in_chunks(partial(self._mixer.explain, spread=spread), near[:, 0], step)
            floor += self._mixer.round_off
        else:
            step = 4 * WORKSPACE // self._factor[:, : len(self._posterior.whiten)].size
            explained = in_chunks(partial(self._explain, spread=spread), near, step)
        size = (self._sample.scale * self._posterior.amplitude) ** 2
        if xp is np:
            _require_sound(explained if spread == "variance" else explained.diagonal(0, 1, 2))
        # Each maximum only undoes round-off.
        if spread == "variance":
            return Prediction(mean, size * (xp.maximum(1 - explained, 0) + floor))
        prior = self._among_tests
        left = (prior if points == 1 else prior * correlation(placed, placed)) - explained
        lift = floor + xp.maximum(-left.diagonal(axis1=1, axis2=2), 0)
        return with_covariance(mean, size * (left + lift[..., None] * np.eye(len(prior))))

    def _explain(self, near: Array, spread: Spread) -> Array:
        """The part of the prior's variance or covariance that the runs remove."""
        white = self._whiten(near, self._factor)
        return white @ white.mT if spread == "covariance" else namespace(near).vecdot(white, white)

    def _wide(self, spread: Spread) -> bool:
        """True for a prediction at many inputs, where draws are worth taking together."""
        return spread == "variance" and len(self._inputs) >= MANY

    def _explain_spanned(self, shares: Floats, basis: Floats) -> Floats:
        """`_explain` of a variance at `shares @ basis`. Only the basis is whitened."""

        def products(factor: Floats) -> Floats:
            white = self._whiten(basis, factor[:, None])
            return np.reshape(white @ white.mT, (len(factor), -1))

        pairs = (shares[:, :, None] * shares[:, None]).reshape(len(shares), -1)
        return np.asarray(pairs @ in_chunks(products, self._factor, WORKSPACE // basis.size).T)

    def _whiten(self, near: Array, factor: Floats) -> Array:
        whiten = self._posterior.whiten
        full = near[..., : len(whiten)] * factor[..., : len(whiten)]
        if namespace(near) is not np:
            return full @ whiten.T
        columns = full.reshape(-1, len(whiten)).T
        return blas.dtrmm(1.0, whiten, columns, lower=1, overwrite_b=1).T.reshape(full.shape)


def _require_sound(explained: Floats) -> None:
    """The runs cannot explain more than all of the prior's variance."""
    if (explained > 1 + BEYOND_ROUND_OFF).any():
        raise CalibrantError(
            f"The emulator's variance is negative, by {np.nanmax(explained) - 1:.2g} of its prior.",
            "Remove runs that nearly repeat each other, or train it on another design.",
        )


def _span(near: Floats) -> tuple[Floats, Floats] | None:
    """Factors of [draws, runs] to round-off, if they are thin, as a narrow posterior's are."""
    if len(near) < MANY / 4 or not np.isfinite(near).all():
        return None
    left, sizes, right = np.linalg.svd(near, full_matrices=False)
    rank = max(np.sum(sizes > ROUND_OFF * sizes[0]), 1)
    if rank > min(min(near.shape) / 2, MOST_RANK):
        return None
    return left[:, :rank], sizes[:rank, None] * right[:rank]
