"""No-U-turn chains, for posteriors too wide for moves without gradients."""

from collections.abc import Callable
from functools import partial
from math import sqrt

from calibrant.numerics import accelerator  # first, since importing BlackJAX starts the GPU

# isort: split
import jax
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.mcmc import nuts
from numpy.random import Generator

from calibrant.errors import SimulatorError
from calibrant.numerics.arrays import Array, Floats, chunks
from calibrant.numerics.optimise import climb
from calibrant.progress import Progress
from calibrant.samplers.gradient_metric import fisher_root
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.search import Region
from calibrant.target import Target

WINDOWS = (10, 10, 20, 30, 60, 100)  # sweeps of the warm-up, each followed by a new metric
SETTLING = 25  # sweeps that tune the step alone
ACCEPTANCE = 0.8
DOUBLINGS = 8
KNOWN_POINTS = 600
WIDEST_WITH_EVIDENCE = 60  # past that, one Student-t overlaps the posterior too little

_start_tuning, _tune, _tuned = dual_averaging_adaptation(ACCEPTANCE)
_tune = jax.jit(_tune)


class GradientWalkers:
    """One walker for each chain. They share a step and a metric, which the warm-up tunes."""

    def __init__(self, target: Target, count: int) -> None:
        self.target = target
        self.points, self.log_posterior = np.zeros((count, target.size)), np.zeros(count)
        self.proposals: tuple[Mixture, ...] = ()
        self.confirmed = True  # more than one chain found the posterior by itself
        self._slopes = np.zeros_like(self.points)  # along the columns of the root
        self._step, self._root = 0.3, np.eye(target.size)
        # A GPU moves all the chains in the time of one, and only a JAX simulator gains by it.
        self._together = count if target.on_device else 1
        self._device = None if target.on_device else accelerator.processor()
        self._transition = accelerator.jit(partial(_side_by_side, _transition(target)))

    def warm_up(self, start: Region | Floats | None, rng: Generator, progress: Progress) -> None:
        """`start` holds draws of much the same posterior, or is a point worth starting from."""
        with jax.enable_x64():
            if isinstance(start, Region):
                self._resume(start.points, rng)
            else:
                progress.start("Tuning the sampler", len(WINDOWS))
                self._search(start, rng)
                for done, sweeps in enumerate(WINDOWS):
                    progress.update(done)
                    points, slopes = self._window(sweeps, rng)
                    self._root = fisher_root(points, slopes)
                    self._regroup(rng)
                if self.target.size <= WIDEST_WITH_EVIDENCE:
                    self.proposals = (_student(points),)
            self._window(SETTLING, rng)

    def sweep(self, rng: Generator) -> None:
        with jax.enable_x64():
            for chains in chunks(len(self.points), self._together):
                self._move(chains, self._step, rng)

    def _move(self, chains: slice, step: Array, rng: Generator) -> float:
        seeds, heights = rng.integers(2**62, size=self._together), self.log_posterior.copy()
        moved = self._moved(seeds, self.points[chains], float(step))
        self.points[chains], self._slopes[chains], heights[chains], acceptances = moved
        self.log_posterior = heights
        return float(acceptances.mean())

    def _moved(self, seeds: Array, points: Floats, step: float) -> tuple[Floats, ...]:
        with jax.default_device(self._device):
            return tuple(jax.device_get(self._transition(seeds, points, step, self._root)))

    def _window(self, sweeps: int, rng: Generator) -> tuple[Floats, Floats]:
        """Tunes the step, and returns the points visited and the slopes there."""
        with jax.default_device(accelerator.processor()):
            tuning, visited = _start_tuning(self._step), []
            for _ in range(sweeps):
                for chains in chunks(len(self.points), self._together):
                    tuning = _tune(tuning, self._move(chains, np.exp(tuning.log_step_size), rng))
                visited.append(np.stack([self.points, self._slopes]))
            self._step = float(_tuned(tuning))
        sound = self._sound()
        points, slopes = np.concatenate([each[:, sound] for each in visited[sweeps // 5 :]], axis=1)
        return points, np.linalg.solve(self._root.T, slopes.T).T

    def _sound(self) -> Array:
        """A chain this far below the best is in a false mode."""
        return self.log_posterior >= self.log_posterior.max() - 15 - 4 * sqrt(self.target.size)

    def _regroup(self, rng: Generator) -> None:
        sound = self._sound()
        self.confirmed &= bool(sound.sum() > 1)
        self.points[~sound] = self.points[rng.choice(np.flatnonzero(sound), np.sum(~sound))]

    def _search(self, hint: Floats | None, rng: Generator) -> None:
        """Climbs from the hint, and from draws of the prior drawn in to it until they can run."""
        target, count = self.target, len(self.points)
        centre = np.zeros(target.size)
        if hint is not None:
            centre[: len(hint)] = hint
        tried = centre + (rng.standard_normal((16, 4 * count, target.size)) - centre) * (
            0.7 ** np.arange(16)[:, None, None]
        )
        starts = np.empty((0, target.size))
        for batch in (centre[None], *tried):
            starts = np.vstack([starts, batch[np.isfinite(target.log_likelihood(batch))]])
            if len(starts) >= 2 * count:
                break
        if not len(starts):
            raise SimulatorError(
                "No draw from the priors gave finite outputs for every test.",
                "Narrow the priors to where the simulator works, or give `nominal` values that do.",
            )
        peaks = climb(target.posterior_misfit, starts[: 2 * count], steps=30)
        peaks = peaks.take(np.resize(np.argsort(-peaks.heights), count))
        self.points, self._root = peaks.points, peaks.axes[0].T / peaks.sharpness[0]

    def _resume(self, points: Floats, rng: Generator) -> None:
        known = np.unique(points, axis=0)
        known = known[rng.permutation(len(known))[:KNOWN_POINTS]]
        self.points = np.resize(known, self.points.shape)
        if len(known) < KNOWN_POINTS // 10:
            peak = climb(self.target.posterior_misfit, known[:1], steps=1)
            self._root = peak.axes[0].T / peak.sharpness[0]
        else:
            # A step that diverges at once gives the slope, and needs no second compilation.
            size, seeds = self._together, np.zeros(self._together, np.int64)
            known = known[: len(known) // size * size]
            slopes = [self._moved(seeds, known[x], np.nan)[1] for x in chunks(len(known), size)]
            self._root = fisher_root(known, np.vstack(slopes))


def _side_by_side(
    transition: Callable[..., tuple[Array, ...]], seeds: Array, points: Array, *shared: Array
) -> tuple[Array, ...]:
    if len(points) == 1:  # mapped loops take both ways at every branch
        return tuple(each[None] for each in transition(seeds[0], points[0], *shared))
    return jax.vmap(lambda seed, point: transition(seed, point, *shared))(seeds, points)


def _transition(target: Target) -> Callable[..., tuple[Array, Array, Array, Array]]:
    """One compiled function serves every step and metric."""
    kernel = nuts.build_kernel()

    def transition(
        seed: Array, point: Array, step: Array, root: Array
    ) -> tuple[Array, Array, Array, Array]:
        def log_density(white: Array) -> Array:
            return target.posterior_misfit((point + root @ white)[None]).log_density[0]

        ones = jax.numpy.ones_like(point)
        state = nuts.init(0 * ones, log_density)
        state, info = kernel(jax.random.key(seed), state, log_density, step, ones, DOUBLINGS)
        return (
            point + root @ state.position,
            state.logdensity_grad,
            state.logdensity,
            info.acceptance_rate,
        )

    return transition


def _student(points: Floats) -> Mixture:
    """A proposal for the evidence."""
    covariance = np.cov(points.T)
    root = np.linalg.cholesky(covariance + np.diag(1e-9 * np.diag(covariance) + 1e-300))[None]
    volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
    return Mixture(np.ones(1), points.mean(axis=0)[None], root, np.linalg.inv(root), volume)
