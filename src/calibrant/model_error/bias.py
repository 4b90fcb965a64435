"""The discrepancy of Wu's modular method, learnt from the tests that do not calibrate."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.model_error.block import Block
from calibrant.model_error.discrepancy import Discrepancy, Places
from calibrant.model_error.treatment import State
from calibrant.model_error.unknown import Unknown, from_normal
from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import Misfit, add_diagonal, gaussian, inverse_roots
from calibrant.numerics.optimise import climb
from calibrant.parameters import Exponential


@dataclass(frozen=True)
class Bias:
    """One output's discrepancy, conditioned on its residuals in the discrepancy tests."""

    kernel: Discrepancy
    residuals: Floats
    noise: Floats  # a variance; NaN where it is inferred
    linked: Floats | float  # the noise's covariance, without its diagonal
    setting: Floats  # of `unknowns`

    @property
    def unknowns(self) -> tuple[Unknown, ...]:
        inferred = Unknown(
            f"{self.kernel.name}.noise", Exponential(self.kernel.scales[self.kernel.name])
        )
        return (*self.kernel.unknowns, inferred)[: len(self.setting)]

    def covariance(self, settings: Floats) -> Floats:
        noise = np.where(np.isnan(self.noise), settings[:, -1:] ** 2, self.noise)
        total: Floats = add_diagonal(self.kernel.covariance(settings), noise)
        total += self.linked
        return total

    def most_likely(self, rng: Generator) -> Floats:
        def misfit(z: Floats) -> Misfit:
            white, offset = gaussian(
                self.residuals[None], self.covariance(from_normal(self.unknowns, z))
            )
            # So weak a pull only stops a length that the data ignore from running off.
            return Misfit(np.hstack([white, 0.1 * z]), offset)

        starts = rng.standard_normal((4, len(self.unknowns))) * [[0], [1], [1], [1]]
        with np.errstate(all="ignore"):
            peaks = climb(misfit, starts, steps=60)
        setting: Floats = from_normal(self.unknowns, peaks.points)[np.argmax(peaks.heights)]
        return setting

    def at(self, places: Places) -> tuple[Floats, Floats]:
        """Its mean there, and the factor of the covariance that the residuals explain."""
        whitener = inverse_roots(self.covariance(self.setting[None]))[0]
        reach = whitener @ self.kernel.cross(self.setting, places)
        return whitener @ self.residuals @ reach, reach


def biases_of(data: Campaign, state: State) -> dict[str, Bias]:
    """By series. One whose setting is not yet in the state gets ones in its place."""
    others = data.only(np.setdiff1d(np.arange(len(data.labels)), state["calibration"]))
    biases = {}
    for name, series in others.series.items():
        residuals = state["residuals"][others.cells[name]]
        scale = max(np.sqrt(np.mean(residuals**2)), 1e-6 * series.scale)
        kernel = Discrepancy.on(others, {name: scale}, {})
        noise = series.noise**2 + state["residual_variance"][others.cells[name]]
        unset = np.ones(len(kernel.unknowns) + series.infers_noise)
        setting = state.get(f"setting.{name}", unset)
        biases[name] = Bias(kernel, residuals, noise, _linked_noise(others, name), setting)
    return biases


def _linked_noise(data: Campaign, name: str) -> Floats | float:
    """The covariance of one series' noise, without its diagonal."""
    dataset = data.dataset_of(name)
    block = Block(dataset, dataset.series, slice(None))
    if not block.links:
        return 0.0
    cells = np.r_[data.cells[name]] - data.cells[dataset.series[0].name].start
    linked: Floats = block.linked_noise(cells)
    return linked
