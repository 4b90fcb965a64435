"""Gaussian process regression on plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from calibrant.emulators.gp_section import GaussianSection, Posterior
from calibrant.emulators.kernel import Kernel
from calibrant.emulators.likelihood import best_kernel, plain_kernel
from calibrant.emulators.surrogate import LeftOut, Sample, Section, State, Surrogate
from calibrant.numerics.arrays import Floats


@dataclass(frozen=True)
class GaussianProcess(Surrogate):
    sample: Sample
    posterior: Posterior
    residual: Floats  # of each distinct point, left out, standardised
    residual_variance: Floats  # before the amplitude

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
        sample = Sample.of(x, y, inputs)
        if sample.scale == 0:
            return cls.given(sample, plain_kernel(sample))
        return cls.given(sample, best_kernel(sample, np.random.default_rng(rng), start))

    @classmethod
    def given(
        cls, sample: Sample, kernel: Kernel, amplitude: float | None = None
    ) -> GaussianProcess:
        while True:
            matrix = kernel.matrix(sample.x, sample.x)
            np.fill_diagonal(matrix, 1 + kernel.nugget)
            root, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
            if not failed:
                break
            kernel = replace(kernel, nugget=10 * kernel.nugget)
        weights = lapack.dpotrs(root, sample.y, lower=1)[0]
        whiten = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
        variance = 1 / np.einsum("ij,ij->j", whiten, whiten)
        residual = weights * variance
        if amplitude is None:
            amplitude = float(np.sqrt(np.mean(residual**2 / variance)))
        return cls(
            sample, Posterior(kernel, amplitude, sample.x, weights, whiten), residual, variance
        )

    @property
    def kernel(self) -> Kernel:
        return self.posterior.kernel

    @classmethod
    def restore(cls, sample: Sample, state: State) -> GaussianProcess:
        kernel = Kernel(
            state["lengths"],
            state["warps"],
            float(state["nugget"]),
            1 / float(state["roughness"]) if state["roughness"] else np.inf,
        )
        return cls.given(sample, kernel, float(state["amplitude"]))

    def state(self) -> State:
        kernel = self.kernel
        return {
            "lengths": kernel.lengths,
            "warps": kernel.warps,
            "nugget": np.array(kernel.nugget),
            "roughness": np.array(1 / kernel.smoothness),
            "amplitude": np.array(self.posterior.amplitude),
        }

    def at(self, inputs: Floats) -> Section:
        return GaussianSection(self.sample, self.posterior, inputs)

    def leave_one_out(self) -> LeftOut:
        return self.sample.left_out(
            self.residual, self.posterior.amplitude**2 * self.residual_variance
        )
