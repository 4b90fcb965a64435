"""λ + δ at many germs of many draws, run in every test of a query, and truncated to the bounds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from calibrant.model_error import blending
from calibrant.model_error.blending import Blend
from calibrant.model_error.embedded.expansion import Expansion, in_tests
from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import Scatter
from calibrant.numerics.arrays import Floats, Indices, Mask, chunks
from calibrant.numerics.quadrature import Rule


@dataclass(frozen=True)
class Cloud:
    """Where δ varies with the inputs, a germ near a bound is redrawn in some tests alone.

    No blend can follow that, so such germs are run in every test, and the others are blended.
    """

    expansion: Expansion
    query: Problem
    shapes: Floats  # of δ in the query's tests
    values: Floats
    germs: Floats  # [draws, points, axes], or [points, axes] for every draw

    def cut_more_than(self, share: float) -> Mask:
        """[draws]: whether in some test more than this share of the germs pass a bound."""
        more: Mask = self._near_bounds.mean(axis=1) > share
        for draw in () if self._shared else np.flatnonzero(more):
            near = in_tests(self._by_shape[draw, self._near_bounds[draw]], self.shapes)
            cut = self.expansion.outside(self.values[[draw]], near[None])
            more[draw] = cut.sum(axis=1).max() / self._points > share
        return more

    def scatter(self) -> Scatter:
        """The outputs."""
        return self._by_cells(variance=False)

    def emulator_variance(self) -> Floats:
        """[draws, cells], averaged over the germs."""
        return np.maximum(self._by_cells(variance=True)(slice(None)).mean(axis=1), 0)

    def moments(self, rule: Rule, inside: bool) -> tuple[Floats, Floats]:
        """The outputs' mean and variance [draws, cells], where the germs are the rule's nodes.

        Unless they are known to be `inside` the bounds in every test, they have equal weights.
        """
        rng, apart = _stream(), self._apart & (not inside)
        if (blend := self._blend(apart, variance=False)) is None:
            return self._moments_in_full(rule)
        mean, variance = blend.averaged(rule.weights), blend.variance(rule)
        if not apart.any():
            return mean, variance
        shift, (draws, points) = np.zeros_like(mean), np.nonzero(apart)
        for part in chunks(len(draws), WORKING_NUMBERS // 4 // mean.shape[1]):
            own, vectors = draws[part], draws[part] * self._points + points[part]
            true = self._each(own, points[part])._runs(False, rng)[:, 0] - mean[own]
            stand_in = blend.among(vectors).at() - mean[own]
            present, local = np.unique(own, return_inverse=True)
            weights = (local == np.arange(len(present))[:, None]) / self._points
            shift[present] += weights @ (true - stand_in)
            variance[present] += weights @ (true**2 - stand_in**2)
        return mean + shift, np.maximum(variance - shift**2, 0)

    def _moments_in_full(self, rule: Rule) -> tuple[Floats, Floats]:
        moments, rng = np.empty((2, len(self.values), len(self.query.data.values))), _stream()
        # One δ for all the tests is redrawn as a blend would redraw it.
        theta = self._theta(rng) if self._shared else None
        for part in chunks(len(self.values), WORKING_NUMBERS // 8 // self._numbers):
            own = self._among(part)._theta(rng) if theta is None else theta[part]
            outputs = self.query.marginals(own.reshape(-1, *own.shape[2:]), "none")[0]
            moments[0, part], factor = rule.moments(outputs.reshape(*own.shape[:2], -1))
            moments[1, part] = np.einsum("brc,brc->bc", factor, factor)
        return moments[0], moments[1]

    def _by_cells(self, variance: bool) -> Scatter:
        if (blend := self._blend(self._apart, variance)) is None:
            made = self._runs(variance, _stream())
            return lambda cells: made[..., cells].copy()
        blended, apart = blend.scatter(self._points), np.nonzero(self._apart)
        true = self._each(*apart)._runs(variance, _stream())[:, 0]

        def at(cells: slice) -> Floats:
            values = blended(cells)
            values[apart] = true[:, cells]
            return values

        return at

    def _blend(self, apart: Mask, variance: bool) -> Blend | None:
        """The germs that are set `apart` stand in it with a δ of zero."""
        expansion, count = self.expansion, len(self.query.parameters)
        make = blending.variances if variance else blending.means
        if not blending.worthwhile(self.query) or apart.mean() > 0.5:
            return None
        if self._shared:
            return make(self.query, self._theta(_stream()).reshape(-1, count))

        def theta(tests: Problem, vectors: Floats) -> Floats:
            by_shape = vectors[:, count:].reshape(len(vectors), 1, self.shapes.shape[1], -1)
            shapes = self.shapes if tests is self.query else expansion.shapes(tests.data)
            return self._shifted(vectors, in_tests(by_shape, shapes))[:, 0]

        centres = self.values[:, :count].repeat(self._points, axis=0)
        by_shape = np.where(apart[..., None, None], 0, self._by_shape).reshape(len(centres), -1)
        return make(self.query, np.hstack([centres, by_shape]), theta=theta)

    def _runs(self, variance: bool, rng: Generator) -> Floats:
        """[draws, points, cells]"""
        # This is the largest array of a prediction, so it is filled in place.
        made = np.empty((len(self.values), self._points, len(self.query.data.values)))
        numbers = self._points * len(self.shapes) * len(self.query.parameters)
        for draws in chunks(len(made), WORKING_NUMBERS // numbers):
            theta = self._among(draws)._theta(rng)
            theta = theta.reshape(-1, *theta.shape[2:])
            flat = made[draws].reshape(len(theta), -1)
            for part in chunks(len(theta), WORKING_NUMBERS // 8 // flat.shape[1]):
                both = self.query.marginals(theta[part], "variance" if variance else "none")
                flat[part] = both[variance]
        return made

    def _theta(self, rng: Generator) -> Floats:
        """[draws, points, 1 or tests, parameters]"""
        offsets = self.expansion.truncated(self.values, self.germs, self.shapes, rng)
        return self._shifted(self.values, offsets)

    def _shifted(self, values: Floats, offsets: Floats) -> Floats:
        """`Expansion.shifted`, with the tests still adjacent in memory, which is far quicker."""
        centres = values[:, None, : len(self.query.parameters), None]
        theta = np.empty((*offsets.shape[:2], centres.shape[2], offsets.shape[2]))
        theta[...] = centres
        for j, position in enumerate(self.expansion.positions):
            theta[:, :, position] += offsets[..., j]
        return theta.mT

    def _among(self, draws: slice) -> Self:
        germs = self.germs if self.germs.ndim == 2 else self.germs[draws]
        return replace(self, values=self.values[draws], germs=germs)

    def _each(self, draws: Indices, points: Indices) -> Self:
        """These germs, each as a draw of its own."""
        return replace(self, values=self.values[draws], germs=self._all_germs[draws, points, None])

    @cached_property
    def _by_shape(self) -> Floats:
        return self.expansion.by_shape(self.values, self.germs)

    @cached_property
    def _near_bounds(self) -> Mask:
        """[draws, points]: whether δ passes a bound anywhere in the box that the tests span."""
        if not self.expansion.bounded:
            return np.zeros((len(self.values), self._points), dtype=bool)
        low, high = self.shapes.min(axis=0), self.shapes.max(axis=0)
        middle = in_tests(self._by_shape, (low + high)[None] / 2)
        if self._shared:
            return self.expansion.outside(self.values, middle)[..., 0]
        half = in_tests(np.abs(self._by_shape), (high - low)[None] / 2)
        lowest, highest = (self.expansion.outside(self.values, middle + x) for x in (-half, half))
        return (lowest | highest)[..., 0]

    @property
    def _apart(self) -> Mask:
        """[draws, points]: the germs that no blend can take."""
        return np.zeros((1, 1), dtype=bool) if self._shared else self._near_bounds

    @property
    def _shared(self) -> bool:
        """True if all the tests have one δ."""
        return len(self.shapes) == 1

    @property
    def _points(self) -> int:
        return int(self.germs.shape[-2])

    @property
    def _all_germs(self) -> Floats:
        return np.broadcast_to(self.germs, (len(self.values), *self.germs.shape[-2:]))

    @property
    def _numbers(self) -> int:
        """That one draw takes."""
        width = len(self.query.data.values) + len(self.shapes) * len(self.query.parameters)
        return self._points * width


def _stream() -> Generator:
    """The same redraws at every call, so that a prediction can be repeated."""
    return np.random.default_rng(0)
