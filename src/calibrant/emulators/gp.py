"""Gaussian process regression on plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from calibrant.emulators.gp_section import GaussianSection, Posterior
from calibrant.emulators.gp_solve import solve
from calibrant.emulators.kernel import Kernel
from calibrant.emulators.likelihood import best_kernel, plain_kernel
from calibrant.emulators.surrogate import LeftOut, Sample, Section, State, Surrogate
from calibrant.numerics.arrays import Floats

# Errors on fresh runs exceed those left out by about this much per hyperparameter per run.
OPTIMISM = 2.0


@dataclass(frozen=True)
class GaussianProcess(Surrogate):
    sample: Sample
    posterior: Posterior
    left_out: LeftOut

    @classmethod
    def fit(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        rng: np.random.Generator | int = 0,
        *,
        inputs: int = 0,
        start: Kernel | None = None,
    ) -> GaussianProcess:
        """Fit y [points] on x [points, axes], whose first `inputs` columns are inputs."""
        return cls.learn(Sample.of(x, y, inputs), np.random.default_rng(rng), start)

    @classmethod
    def learn(
        cls, sample: Sample, rng: np.random.Generator, start: Kernel | None = None
    ) -> GaussianProcess:
        if sample.scale == 0:
            return cls.given(sample, plain_kernel(sample))
        if start is not None and (len(start.lengths), start.inputs) != sample.layout:
            start = None
        return cls.given(sample, best_kernel(sample, rng, start))

    @classmethod
    def given(
        cls, sample: Sample, kernel: Kernel, amplitude: float | None = None
    ) -> GaussianProcess:
        """With this kernel. The amplitude, in sds of y, defaults to what leave-one-out suggests."""
        posterior, residual, variance = solve(kernel, sample.x, sample.y)
        if amplitude is None:
            amplitude = _honest_amplitude(kernel, residual, variance)
        left_out = sample.left_out(residual, amplitude**2 * variance)
        return cls(sample, replace(posterior, amplitude=amplitude), left_out)

    @classmethod
    def restore(cls, sample: Sample, state: State) -> GaussianProcess:
        kernel = Kernel(state["lengths"], state["warps"], state["nugget"].item())
        return cls.given(sample, kernel, state["amplitude"].item())

    @property
    def kernel(self) -> Kernel:
        return self.posterior.kernel

    def state(self) -> State:
        return {
            "lengths": self.kernel.lengths,
            "warps": self.kernel.warps,
            "nugget": np.array([self.kernel.nugget]),
            "amplitude": np.array([self.posterior.amplitude]),
        }

    def at(self, inputs: Floats) -> Section:
        return GaussianSection(self.sample, self.posterior, inputs)


def _honest_amplitude(kernel: Kernel, residual: Floats, variance: Floats) -> float:
    """The amplitude at which error bars fit fresh runs.

    A cluster of runs is predicted all too well, and must not vouch for the rest of the box: so the
    runs are also averaged with more weight on the isolated ones.
    """
    squares, weights = residual**2 / variance, np.sqrt(variance)
    # Capped, so that one lonely run does not decide.
    weights = np.minimum(weights, np.sort(weights)[-min(10, len(weights))])
    weights /= weights.sum()
    hyperparameters = len(kernel.lengths) + len(kernel.warps) + 1
    optimism = 1 + OPTIMISM * hyperparameters * (weights @ weights)
    return float(np.sqrt(max(squares.mean(), weights @ squares)) * optimism)
