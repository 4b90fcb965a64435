"""Gaussian process regression on plain arrays."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from calibrant.emulators.gp_section import GaussianSection, Posterior
from calibrant.emulators.gp_solve import EXACT_VARIANCE, solve
from calibrant.emulators.kernel import Kernel
from calibrant.emulators.likelihood import best_kernel, plain_kernel
from calibrant.emulators.surrogate import (
    FEWEST_POINTS,
    LeftOut,
    Sample,
    Section,
    State,
    Surrogate,
    with_covariance,
)
from calibrant.numerics.arrays import Array, Floats
from calibrant.predictor import Prediction, Spread

# Errors on fresh runs exceed those left out by about this much per hyperparameter per run.
OPTIMISM = 2.0
MOST_TESTS = 300  # with more, the product kernel has evidence enough about the inputs
LEVEL_POINTS = 32  # parameter vectors over which a test's level is averaged
FURTHEST = 20.0  # in ranges of the inputs: a warp would overflow much beyond
TREND = "trend_"
# With many parameters, the sampler spends most of its time on the variance.
LEAN_PARAMETERS, LEAN_RUNS, LEAN_CENTRES = 9, 900, 300
LEAN_LOSS = 0.05  # nats a run, by which a variance from fewer runs may describe the errors worse


@dataclass(frozen=True)
class GaussianProcess(Surrogate):
    sample: Sample
    posterior: Posterior
    left_out: LeftOut
    # Where many runs share few inputs, the kernel's input lengths follow how the parameters' effect
    # changes from test to test, which may be far smoother than the tests' own levels. So those
    # levels get a process of their own, used at inputs that were not run.
    trend: GaussianProcess | None = None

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
        model = cls.given(sample, best_kernel(sample, rng, start))._lean()
        if not FEWEST_POINTS <= len(sample.tests) <= min(len(sample.x) / 2, MOST_TESTS):
            return model
        return replace(model, trend=cls.learn(model._levels(), rng))

    @classmethod
    def given(
        cls,
        sample: Sample,
        kernel: Kernel,
        amplitude: float | None = None,
        centres: int | None = None,
    ) -> GaussianProcess:
        """With this kernel. The amplitude, in sds of y, defaults to what leave-one-out suggests."""
        posterior, residual, variance = solve(kernel, sample.x, sample.y, centres)
        if amplitude is None:
            amplitude = _honest_amplitude(kernel, residual, variance)
        left_out = sample.left_out(residual, amplitude**2 * variance)
        return cls(sample, replace(posterior, amplitude=amplitude), left_out)

    @classmethod
    def restore(cls, sample: Sample, state: State) -> GaussianProcess:
        kernel = Kernel(state["lengths"], state["warps"], state["nugget"].item())
        centres = int(state["centres"].item()) if "centres" in state else None
        model = cls.given(sample, kernel, state["amplitude"].item(), centres)
        trend = {key.removeprefix(TREND): state[key] for key in state if key.startswith(TREND)}
        return replace(model, trend=cls.restore(model._levels(), trend)) if trend else model

    @property
    def kernel(self) -> Kernel:
        return self.posterior.kernel

    def state(self) -> State:
        trend = {} if self.trend is None else self.trend.state()
        return {
            "lengths": self.kernel.lengths,
            "warps": self.kernel.warps,
            "nugget": np.array([self.kernel.nugget]),
            "amplitude": np.array([self.posterior.amplitude]),
            "centres": np.array([len(self.posterior.whiten)]),
            **{TREND + key: array for key, array in trend.items()},
        }

    def at(self, inputs: Floats) -> Section:
        unit, trend = self.sample.unit_inputs(inputs), self.trend
        section = GaussianSection(self.sample, self.posterior, unit)
        if trend is None or not (novelty := self.sample.novelty(unit)).any():
            return section
        unit = unit.clip(-FURTHEST, FURTHEST)
        level, sd = trend.predict(unit)
        shift, variance = novelty * (level - self._level(section)), (novelty * sd) ** 2

        @cache
        def covariance() -> Array:
            among: Array = trend.at(unit[:, :0])(unit[None], "covariance").covariance
            return np.outer(novelty, novelty) * among

        def corrected(theta: Array, spread: Spread) -> Prediction:
            plain = section(theta, spread)
            if plain.covariance is not None:
                return with_covariance(plain.mean + shift, plain.covariance + covariance())
            if plain.variance is not None:
                return Prediction(plain.mean + shift, plain.variance + variance)
            return Prediction(plain.mean + shift)

        return corrected

    def _lean(self) -> GaussianProcess:
        """The same mean with a cheaper variance, if that describes the left-out errors as well."""
        runs, parameters = len(self.sample.y), len(self.kernel.warps)
        if parameters < LEAN_PARAMETERS or not LEAN_RUNS <= runs <= EXACT_VARIANCE:
            return self
        lean = self.given(self.sample, self.kernel, centres=LEAN_CENTRES)
        return lean if _surprise(lean.left_out) < _surprise(self.left_out) + LEAN_LOSS else self

    def _level(self, section: Section) -> Floats:
        """Each test's mean over a spread of the runs' parameters."""
        sample = self.sample
        points = sample.origin + sample.width * sample.x[:: max(len(sample.x) // LEVEL_POINTS, 1)]
        level: Floats = section(points[:, None, sample.inputs :], "none").mean.mean(axis=0)
        return level

    def _levels(self) -> Sample:
        tests = self.sample.tests
        return Sample.of(tests, self._level(GaussianSection(self.sample, self.posterior, tests)))


def _surprise(left_out: LeftOut) -> float:
    """Minus the mean log density of the errors, but for a constant."""
    actual, predicted, sd = left_out
    return float(np.mean(np.log(sd) + ((actual - predicted) / sd) ** 2 / 2))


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
