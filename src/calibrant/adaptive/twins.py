"""Mirror images of the posterior, which an emulator with no runs there would lose.

Its error bars spread thin over a narrow mode that it has not seen, so the posterior ignores that
mode and no run goes there. A run that mirrors an earlier one settles it without the emulator.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from calibrant.adaptive.reuse import admissible, vectors
from calibrant.adaptive.symmetry import Symmetry, symmetries
from calibrant.data.dataset import Dataset, Series
from calibrant.model_error.problem import Problem
from calibrant.numerics.arrays import Floats, Indices
from calibrant.parameters import Parameters
from calibrant.runs import Completed, Run

DRAWS = 8  # of the posterior, whose images are examined
FEWEST_EXAMINED, MOST_PREDICTED = 8, 200_000  # symmetries; and cells over all their images
UNLIKELY = 5.0  # nats by which the prior may disfavour an image
RULED_OUT = 3.0  # in sds of the emulator and noise: a greater change of the outputs is real
VAGUER = 4.0  # the emulator's variance at an image that lacks runs, over that at the posterior
ALIKE = 4.0  # the squared change of the outputs, in noise sds and over all the data, at a twin
MOST_TRIALS = 8  # runs of a whole design that find no twin, after which no further image is tried
CONVINCING = 2  # pairs of runs: one may agree by chance


@dataclass(frozen=True)
class Twin:
    symmetry: Symmetry
    theta: Floats  # an image of a draw from the posterior
    pairs: list[tuple[int, int]]  # runs that mirror each other; they all agree


@dataclass(frozen=True)
class Twins:
    problem: Problem  # all that is in the likelihood
    draws: Floats  # [draws, the problem's parameters]
    dataset: Dataset
    parameters: Parameters  # of its simulator
    worked: Sequence[Completed]
    failed: Sequence[Run]

    @property
    def unresolved(self) -> list[Twin]:
        """Those that runs have borne out, but too few for the posterior to weigh them."""
        return [twin for twin in self._open if len(twin.pairs) >= CONVINCING]

    def wave(self, count: int, trials: int) -> list[Run]:
        """Runs at the unresolved twins, and one at each of at most `trials` doubtful ones."""
        doubtful = [twin for twin in self._open if len(twin.pairs) < CONVINCING]
        if doubtful:
            allowed = max(MOST_TRIALS - self._wasted, sum(bool(twin.pairs) for twin in doubtful))
            doubtful = sorted(doubtful, key=lambda twin: not twin.pairs)[: min(trials, allowed)]
        runs = [run for twin in doubtful for run in self._trial(twin)]
        for twin in self.unresolved:
            share = -(-(count - len(runs)) // len(self.unresolved))
            # Few at first, so that a false lead costs little.
            runs += self._images(twin)[: max(min(share, len(twin.pairs) ** 3), 0)]
        return runs[:count]

    @cached_property
    def _open(self) -> list[Twin]:
        """Those that neither the emulator nor any run excludes, the likeliest first."""
        draws, (low, high) = self.draws[:DRAWS], self.parameters.box
        noise = np.concatenate([each.rough_noise for each in self.problem.data.series.values()])
        mean, variance = self.problem.marginals(draws)
        least_prior = np.median(self._log_prior(draws)) - UNLIKELY
        found = []
        for symmetry in self._symmetries:
            images = draws.copy()
            images[:, self._own] = symmetry(draws[:, self._own])
            kept = ((low <= images[:, self._own]) & (images[:, self._own] <= high)).all(axis=1)
            kept[kept] = self._log_prior(images[kept]) > least_prior
            if kept.mean() < 0.5:
                continue
            there, doubt = self.problem.marginals(images[kept])
            spread = doubt + variance[kept] + noise**2
            change = np.median(np.mean((there - mean[kept]) ** 2 / spread, axis=1))
            here, away = (np.median((v / noise**2).sum(axis=1)) for v in (variance[kept], doubt))
            if change < RULED_OUT**2 and away > VAGUER * (here + 1):
                found.append((change, symmetry, images[kept][0, self._own]))
        return [
            Twin(symmetry, theta, pairs)
            for _, symmetry, theta in sorted(found, key=lambda each: each[0])
            if self._agree(pairs := self._pairs(symmetry))
        ]

    def _log_prior(self, theta: Floats) -> Floats:
        parameters = self.problem.parameters
        density: Floats = parameters.log_density(parameters.to_normal(theta).clip(-8, 8))
        return density

    def _trial(self, twin: Twin) -> list[Run]:
        """Of the nearest runs' images, the one that the emulator can least foretell."""
        if not (runs := self._images(twin)[:DRAWS]):
            return []
        theta = np.tile(self.draws[0], (len(runs), 1))
        theta[:, self._own] = vectors(runs, self.parameters)
        variance, doubt = self.problem.marginals(theta)[1], np.zeros(len(runs))
        labels, tests = self.dataset.conditions.labels, self.dataset.conditions.test
        positions = np.array([labels.index(run.test.label) for run in runs])
        for series in self.dataset.series:
            own = variance[:, self.problem.data.cells[series.name]] / series.rough_noise**2
            doubt += np.sum(own, axis=1, where=tests[series.rows] == positions[:, None])
        return [runs[doubt.argmax()]]

    def _images(self, twin: Twin) -> list[Run]:
        """Of the runs that have none yet, those nearest to the posterior first."""
        paired, labels = set(np.ravel(twin.pairs)), set(self.dataset.conditions.labels)
        draws = self.parameters.to_unit(self.draws[:, self._own])
        unit = self.parameters.to_unit(self._theta[: len(self.worked)])
        distance = np.min([((unit - draw) ** 2).sum(axis=1) for draw in draws], axis=0)
        images = twin.symmetry(self._theta)
        runs = [
            Run(self._runs[i].test, self.parameters.named(images[i]))
            for i in distance.argsort().tolist()
            if i not in paired
            and self._runs[i].test.label in labels
            and not np.array_equal(images[i], self._theta[i])
        ]
        return admissible(runs, self.parameters)

    def _pairs(self, symmetry: Symmetry) -> list[tuple[int, int]]:
        images = zip(self._runs, symmetry(self._theta), strict=True)
        found = (self._positions.get((run.test.label, *image)) for run, image in images)
        return sorted({(min(i, j), max(i, j)) for i, j in enumerate(found) if j not in (None, i)})

    def _agree(self, pairs: list[tuple[int, int]]) -> bool:
        """A run that fails counts against a twin, unless others have succeeded there."""
        if not (both := [(i, j) for i, j in pairs if j < len(self.worked)]):
            return not pairs
        for series in self.dataset.series:
            gaps = [self._output(i, series) - self._output(j, series) for i, j in both]
            change = np.mean(np.concatenate(gaps) ** 2) / np.median(series.rough_noise) ** 2
            if len(series) * change > ALIKE:
                return False
        return True

    def _output(self, position: int, series: Series) -> Floats:
        run, success = self.worked[position]
        return np.ravel(series.output.modelled(success.at(run.test, series.output.name)))

    @property
    def _wasted(self) -> int:
        """Runs at images that proved to be no twins."""
        tried = map(self._pairs, self._symmetries)
        return sum(len(pairs) for pairs in tried if not self._agree(pairs))

    @cached_property
    def _symmetries(self) -> list[Symmetry]:
        count = max(MOST_PREDICTED // (DRAWS * len(self.problem.data.values)), FEWEST_EXAMINED)
        return list(islice(symmetries(self.parameters), count))

    @cached_property
    def _own(self) -> Indices:
        return np.array([self.problem.parameters.names.index(n) for n in self.parameters.names])

    @cached_property
    def _runs(self) -> list[Run]:
        return [*(run for run, _ in self.worked), *self.failed]

    @cached_property
    def _theta(self) -> Floats:
        return vectors(self._runs, self.parameters)

    @cached_property
    def _positions(self) -> dict[tuple[object, ...], int]:
        return {(run.test.label, *self._theta[i]): i for i, run in enumerate(self._runs)}
