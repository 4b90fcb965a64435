"""One block's errors, as patches beside a few anchored columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from calibrant.model_error.block_error import BlockError
from calibrant.model_error.discrepancy import Discrepancy, Places
from calibrant.model_error.sparse.reference import FirstFit, patches
from calibrant.numerics.arrays import Floats, Indices, chunks, end_to_end, scattered
from calibrant.numerics.gaussian import Conditional, add_diagonal, block_diagonal
from calibrant.numerics.patched import Patched, pivots
from calibrant.numerics.whitening import Whitening

ANCHORS, EMULATOR_ANCHORS = 256, 96
CANDIDATES = 768  # cells among which the emulator's anchors are chosen
EXPLAINED = 1e-7  # anchors are added until no more than this share of a variance is left
ROUND_OFF = 1e-11  # of a variance: it keeps what the anchors leave positive definite


@dataclass(frozen=True)
class Anchored:
    """A discrepancy, interpolated from its values at the anchors. Its shapes are kept exactly."""

    kernel: Discrepancy
    anchors: Discrepancy  # shapeless
    reference: Floats
    root: Floats  # of the anchors' covariance at the reference

    @classmethod
    def of(cls, kernel: Discrepancy, reference: Floats, most: int) -> Anchored:
        plain = kernel.among(kernel.places.shapeless)

        def column(cell: int) -> Floats:
            return plain.cross(reference, plain.places.take(np.array([cell])))[:, 0]

        picks, factor = pivots(plain.variance(reference, plain.places), column, most, EXPLAINED)
        return cls(kernel, plain.among(plain.places.take(picks)), reference, np.tril(factor[picks]))

    def basis(self, places: Places) -> Floats:
        """[cells, anchors and shapes]"""
        cross = self.anchors.cross(self.reference, places.shapeless)
        half = solve_triangular(self.root, cross, lower=True, check_finite=False)
        weights = solve_triangular(self.root, half, lower=True, trans=1, check_finite=False)
        return np.hstack([weights.T, self.kernel.shape_basis(places)])

    def covariance(self, settings: Floats) -> Floats:
        """Of the coefficients of `basis`."""
        parts = self.anchors.covariance(settings), self.kernel.shape_covariance(settings)
        matrices: Floats = block_diagonal(parts)
        return matrices


class EmulatorPart(NamedTuple):
    """An emulator's error, interpolated from its values at anchors of its own."""

    anchors: Indices
    basis: Floats  # [cells, anchors]
    covariance: Callable[[Floats], Floats]  # at the anchors, of [batch, parameters]

    @classmethod
    def of(cls, first: FirstFit, cut: list[Indices]) -> EmulatorPart | None:
        problem, block = first.problem, first.block
        if problem.predictors[block.dataset.name].exact:
            return None

        def at(cells: Indices) -> Floats:
            matrix: Floats = problem.emulator_covariance(block, cells)(first.theta)[0]
            return matrix

        candidates = np.sort(scattered(len(block))[:CANDIDATES])
        among = at(candidates)
        if not np.triu(among, 1).any():
            return None
        # Outputs may differ in unit, and the anchors are to serve them all.
        scale = np.concatenate([np.full(len(x), x.scale) for x in block.series])[candidates]
        scaled = among / np.outer(scale, scale)
        picks = np.sort(pivots(scaled.diagonal(), scaled.__getitem__, EMULATOR_ANCHORS, 1e-5)[0])
        anchors, cross = candidates[picks], np.empty((len(block), len(picks)))
        for cells in cut:
            both = np.union1d(cells, anchors)
            cross[cells] = at(both)[np.ix_(*(np.searchsorted(both, x) for x in (cells, anchors)))]
        basis = np.linalg.solve(among[np.ix_(picks, picks)], cross.T).T
        return cls(anchors, basis, problem.emulator_covariance(block, anchors))


@dataclass(frozen=True)
class SparseBlock:
    """`values` are those of `error.unknowns`."""

    error: BlockError
    first: FirstFit
    reference: Floats

    @cached_property
    def anchored(self) -> list[Anchored]:
        kernels, settings = self.error.kernels, self.error.settings(self.reference)
        most = max(ANCHORS // max(len(kernels), 1), ANCHORS // 2)
        return [Anchored.of(*pair, most) for pair in zip(kernels, settings, strict=True)]

    @cached_property
    def emulator(self) -> EmulatorPart | None:
        return EmulatorPart.of(self.first, patches(self.error.block))

    @cached_property
    def basis(self) -> Floats:
        """The emulator's columns come first, so that they concern the leading summaries alone."""
        basis = np.zeros((len(self.error.block), self.columns[-1].stop or 1))
        if self.emulator:
            basis[:, self.columns[0]] = self.emulator.basis
        for each, cells, own in zip(self.anchored, self.error.cells, self.columns[1:], strict=True):
            for part in chunks(len(each.kernel), 2000):
                places = each.kernel.places.take(np.arange(len(each.kernel))[part])
                basis[cells, own][part] = each.basis(places)
        return basis

    @cached_property
    def columns(self) -> tuple[slice, ...]:
        """Of the basis: the emulator's, then each kernel's."""
        widths = (each.covariance(each.reference[None]).shape[-1] for each in self.anchored)
        return end_to_end([self.emulator.basis.shape[1] if self.emulator else 0, *widths])

    @cached_property
    def patched(self) -> Patched:
        at_anchors = self.coefficients(self.reference[None], self.first.theta)

        def left(cells: Indices) -> Floats:
            whole = self.error.among(cells).covariance(self.reference[None])[0]
            whole += self.first.covariance(cells)
            np.fill_diagonal(whole, whole.diagonal() * (1 + ROUND_OFF))
            remainder: Floats = whole - self.basis[cells] @ at_anchors @ self.basis[cells].T
            return remainder

        return Patched.of(patches(self.error.block), left, self.basis)

    def coefficients(self, values: Floats, theta: Floats) -> Floats:
        """The covariance of the basis' coefficients, for a batch of one."""
        matrix = np.zeros((self.basis.shape[1],) * 2)
        parts = [self.emulator.covariance(theta)[0] if self.emulator else 0.0]
        parts += (part[0] for part in self._kernel_covariances(values))
        for own, part in zip(self.columns, parts, strict=True):
            matrix[own, own] = part
        return matrix

    def signal(self, values: Floats) -> Floats:
        """[batch, summaries, summaries]: what the discrepancies add to the stretched summaries."""
        mixing, stretch = self.patched.mixing, self.stretch(values)
        total = np.zeros((len(values), len(mixing), len(mixing)))
        for own, part in zip(self.columns[1:], self._kernel_covariances(values), strict=True):
            total += mixing[:, own] @ self._unstretched(part, stretch, own) @ mixing[:, own].T
        return total

    def with_emulator(self, covariance: Floats, at_anchors: Floats, stretch: Floats) -> Floats:
        """The summaries' covariance with the emulator's added, as a new array."""
        own = self.columns[0]
        mixing = self.patched.mixing[own, own]
        total = np.empty((max(len(covariance), len(at_anchors)), *covariance.shape[1:]))
        total[...] = covariance
        total[:, own, own] += mixing @ self._unstretched(at_anchors, stretch, own) @ mixing.T
        return total

    def _unstretched(self, covariance: Floats, stretch: Floats, columns: slice) -> Floats:
        """Residuals are divided by the stretch, which is meant for the patches alone."""
        if not self.error.block.noise_unknowns:
            return covariance
        own = stretch[:, self._column_series[columns]]
        return covariance / (own[:, :, None] * own[:, None])

    @cached_property
    def _column_series(self) -> Indices:
        block = self.error.block
        series = np.repeat(np.arange(len(block.series)), list(map(len, block.series)))
        parts = [series[self.emulator.anchors]] if self.emulator else []
        for each, cells in zip(self.anchored, self.error.cells, strict=True):
            shapes = np.repeat(
                np.arange(len(each.kernel.scales)), each.kernel.places.shapes.shape[1]
            )
            parts.append(series[cells.start] + np.append(each.anchors.places.output, shapes))
        return np.concatenate(parts or [series[:1]])

    def stretch(self, values: Floats) -> Floats:
        """[batch, series]: how much noise other than the reference's scales the patches' sds."""
        block, levels = self.error.block, self.error.levels
        squares = np.ones((len(values), len(block.series)))
        inferring = [series.infers_noise for series in block.series]
        change = levels(values) ** 2 - levels(self.reference) ** 2
        squares[:, inferring] += change * self._noise_leverage[inferring]
        return np.sqrt(squares)

    def to_cells(self, of_series: Floats) -> Floats:
        sizes = list(map(len, self.error.block.series))
        return of_series if len(sizes) == 1 else np.repeat(of_series, sizes, axis=-1)

    def leave_groups_out(
        self, residuals: Floats, values: Floats, typical: tuple[Floats, Floats], group: Indices
    ) -> Conditional:
        """With the kernels of one `typical` pair of values and parameters."""
        stretch = self.to_cells(self.stretch(values))
        errors, variance, density = self.patched.leave_groups_out(
            residuals / stretch, self._whole_signal(*typical), group
        )
        if self.error.block.noise_unknowns:
            np.subtract.at(density.T, group, np.broadcast_to(np.log(stretch), errors.shape).T)
        return Conditional(errors * stretch, variance * stretch**2, density)

    def whitening(self, values: Floats, theta: Floats) -> Whitening:
        """For a batch of one."""
        stretch = np.resize(self.to_cells(self.stretch(values)), len(self.basis))
        return Whitening.of_patched(self.patched, self._whole_signal(values, theta), stretch)

    def _whole_signal(self, values: Floats, theta: Floats) -> Floats:
        """With the emulator's, for a batch of one."""
        mixing, inner = self.patched.mixing, self.coefficients(values, theta)[None]
        inner = self._unstretched(inner, self.stretch(values), slice(None))
        signal: Floats = mixing @ inner[0] @ mixing.T
        return signal

    def coefficients_given_data(self, typical: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        """The gain from the summaries to the coefficients' mean, and the covariance left."""
        prior, mixing = self.coefficients(*typical), self.patched.mixing
        noise = np.full(len(mixing), np.mean(self.stretch(typical[0]) ** 2))
        gain = np.linalg.solve(add_diagonal(mixing @ prior @ mixing.T, noise), mixing @ prior).T
        # Joseph's form, since the data leave too little of the prior for a plain difference.
        kept = np.eye(len(prior)) - gain @ mixing
        return gain, kept @ prior @ kept.T + gain * noise @ gain.T

    def _kernel_covariances(self, values: Floats) -> list[Floats]:
        pairs = zip(self.anchored, self.error.settings(values), strict=True)
        return [each.covariance(own) for each, own in pairs]

    @cached_property
    def _noise_leverage(self) -> Floats:
        """Per series: the mean precision of its cells, counting those with inferred noise."""
        block, precision = self.error.block, np.zeros(len(self.error.block))
        for patch in self.patched.patches if block.noise_unknowns else ():
            precision[patch.cells] = np.sum(patch.whitener**2, axis=0)
        pairs = zip(block.series, end_to_end(map(len, block.series)), strict=True)
        return np.array([np.mean(precision[own] * np.isnan(each.noise)) for each, own in pairs])
