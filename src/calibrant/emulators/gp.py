"""Gaussian process regression on plain arrays."""

from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from calibrant.emulators.crowding import Crowd
from calibrant.emulators.envelope import Envelope, spans_widely
from calibrant.emulators.gp_section import GaussianSection, Posterior
from calibrant.emulators.gp_solve import EXACT_VARIANCE, solve
from calibrant.emulators.kernel import Kernel
from calibrant.emulators.likelihood import best_kernel, focused, plain_kernel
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
FEWEST_ENVELOPED = 16  # runs
TREND = "trend_"
# With many parameters, the sampler spends most of its time on the variance.
LEAN_PARAMETERS, LEAN_RUNS, LEAN_CENTRES = 9, 900, 300
LEAN_LOSS = 0.05  # nats a run, by which a variance from fewer runs may describe the errors worse


@dataclass(frozen=True)
class GaussianProcess(Surrogate):
    sample: Sample  # of the process: with an envelope, of what that leaves of the output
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
    ) -> GaussianProcess:
        """Fit y [points] on x [points, axes], whose first `inputs` columns are inputs."""
        return cls.learn(Sample.of(x, y, inputs), np.random.default_rng(rng))

    @classmethod
    def learn(cls, sample: Sample, rng: np.random.Generator) -> GaussianProcess:
        if sample.scale == 0:
            return cls.given(sample, plain_kernel(sample))
        model = cls.given(sample, best_kernel(sample, rng))
        if len(sample.y) >= FEWEST_ENVELOPED and spans_widely(sample.values):
            model = model._best_rival(rng)
        model = model._lean()
        if FEWEST_POINTS <= len(sample.tests) <= min(len(sample.x) / 2, MOST_TESTS):
            model = replace(model, trend=cls.learn(model._levels(), rng))
        return model._expanded(sample)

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
        if "focus" in state:
            kernel = replace(kernel, focus=np.atleast_2d(state["focus"]), blur=state["blur"])
        if "form" in state:
            envelope = Envelope(state["base"].item(), state["floor"].item(), state["form"])
            kernel = replace(kernel, envelope=envelope)
        own = _within(kernel.envelope, sample)
        model = cls.given(own, kernel, state["amplitude"].item(), centres)
        trend = {key.removeprefix(TREND): state[key] for key in state if key.startswith(TREND)}
        if trend:
            model = replace(model, trend=cls.restore(model._levels(), trend))
        return model._expanded(sample)

    @property
    def kernel(self) -> Kernel:
        return self.posterior.kernel

    def state(self) -> State:
        trend = {} if self.trend is None else self.trend.state()
        envelope = {} if self.kernel.envelope is None else asdict(self.kernel.envelope)
        focus = len(self.kernel.focus) > 0
        return {
            "lengths": self.kernel.lengths,
            "warps": self.kernel.warps,
            "nugget": np.array([self.kernel.nugget]),
            "amplitude": np.array([self.posterior.amplitude]),
            "centres": np.array([len(self.posterior.whiten)]),
            **({"focus": self.kernel.focus, "blur": self.kernel.blur} if focus else {}),
            **{key: np.atleast_1d(value) for key, value in envelope.items()},
            **{TREND + key: array for key, array in trend.items()},
        }

    def at(self, inputs: Floats) -> Section:
        section = self._process_at(inputs)
        if (envelope := self.kernel.envelope) is None:
            return section

        def expanded(theta: Array, spread: Spread) -> Prediction:
            (mean, variance, covariance), size = section(theta, spread), self.size(inputs, theta)
            mean = envelope.base + size * mean
            if covariance is not None:
                return with_covariance(mean, size[..., None] * covariance * size[:, None])
            return Prediction(mean, None if variance is None else size**2 * variance)

        return expanded

    def size(self, inputs: Floats, theta: Array) -> Array:
        """What multiplies the process, for arguments as those of `at` and its section."""
        if (envelope := self.kernel.envelope) is None:
            return 1.0
        return envelope.size(self.sample.unit_inputs(inputs), self.sample.unit_parameters(theta))

    def _best_rival(self, rng: np.random.Generator) -> GaussianProcess:
        """For an output that spans orders of magnitude: with an envelope, a focus, both or none."""
        whole, crowd = self.sample, Crowd.of(self.sample)
        if not spans_widely(whole.values[~crowd.members]):  # it was the crowd that spanned little
            return self
        fits = [self]
        for envelope in Envelope.candidates(whole.x, whole.values):
            own = _within(envelope, whole)
            fits.append(self.given(own, best_kernel(own, rng, envelope)))
        if places := len(crowd.foci):
            # A second crowd may be another mode, or only where earlier waves went astray.
            fits = [
                self.given(fit.sample, focused(fit.kernel, fit.sample, crowd.foci[:count]))
                for count in sorted({1, places})
                for fit in fits
            ]
        return min(fits, key=lambda fit: fit._expanded(whole).left_out.surprise)

    def _expanded(self, whole: Sample) -> GaussianProcess:
        """With `left_out` for the output itself, not for what its envelope leaves."""
        if (envelope := self.kernel.envelope) is None:
            return self
        size, (_, predicted, sd) = _sizes(envelope, whole), self.left_out
        left_out = LeftOut(whole.given, envelope.base + size * predicted, size * sd)
        return replace(self, left_out=left_out)

    def _process_at(self, inputs: Floats) -> Section:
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
        return lean if lean.left_out.surprise < self.left_out.surprise + LEAN_LOSS else self

    def _level(self, section: Section) -> Floats:
        """Each test's mean over a spread of the runs' parameters."""
        sample = self.sample
        points = sample.origin + sample.width * sample.x[:: max(len(sample.x) // LEVEL_POINTS, 1)]
        level: Floats = section(points[:, None, sample.inputs :], "none").mean.mean(axis=0)
        return level

    def _levels(self) -> Sample:
        tests = self.sample.tests
        return Sample.of(tests, self._level(GaussianSection(self.sample, self.posterior, tests)))


def _sizes(envelope: Envelope, sample: Sample) -> Floats:
    sizes: Floats = envelope.size(*np.hsplit(sample.x[sample.position], [sample.inputs]))
    return sizes


def _within(envelope: Envelope | None, sample: Sample) -> Sample:
    """What the envelope leaves for the process."""
    if envelope is None:
        return sample
    return sample.with_values((sample.given - envelope.base) / _sizes(envelope, sample))


def _honest_amplitude(kernel: Kernel, residual: Floats, variance: Floats) -> float:
    """The amplitude at which error bars fit fresh runs.

    A cluster of runs is predicted all too well, and must not vouch for the rest of the box: so the
    runs are also averaged with more weight on the isolated ones.
    """
    squares, weights = residual**2 / variance, np.sqrt(variance)
    # Capped, so that one lonely run does not decide.
    weights = np.minimum(weights, np.sort(weights)[-min(10, len(weights))])
    weights /= weights.sum()
    hyperparameters = len(kernel.lengths) + len(kernel.warps) + len(kernel.blur) + 1
    optimism = 1 + OPTIMISM * hyperparameters * (weights @ weights)
    return float(np.sqrt(max(squares.mean(), weights @ squares)) * optimism)
