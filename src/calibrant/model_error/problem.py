"""Measurements beside the predictors that model them: what every treatment starts from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, zip_longest
from typing import Self

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Excerpt
from calibrant.data.dataset import Dataset, Series
from calibrant.numerics.arrays import Array, Floats, Indices, chunks, end_to_end, namespace
from calibrant.numerics.gaussian import add_spreads, block_diagonal
from calibrant.parameters import Continuous, Exponential, Parameters
from calibrant.predictor import Prediction, Predictor, Response, Spread

WORKING_NUMBERS = 600_000  # in one batch's largest array; larger ones fall out of the cache
FEW_PARAMETERS = 8


@dataclass(frozen=True)
class Unknown:
    """Something inferred beside the parameters."""

    name: str
    prior: Continuous | Exponential


@dataclass(frozen=True)
class Block:
    """Cells whose errors may be correlated: one output, or all of a data set."""

    dataset: Dataset
    series: tuple[Series, ...]
    cells: slice

    def __len__(self) -> int:
        return sum(map(len, self.series))

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([series.values for series in self.series])

    @cached_property
    def rows(self) -> Indices:
        return np.concatenate([each.rows for each in self.series])

    @cached_property
    def tests(self) -> Indices:
        return self.dataset.conditions.test[self.rows]

    @cached_property
    def links(self) -> list[tuple[Indices, Floats]]:
        """Sets of its cells whose noise is correlated, each with its correlation matrix."""
        cell = np.zeros((len(self.series), len(self.dataset.conditions)), dtype=np.intp)
        owner = np.repeat(np.arange(len(self.series)), list(map(len, self.series)))
        cell[owner, self.rows] = np.arange(len(self))
        position = {series.name: index for index, series in enumerate(self.series)}
        return [
            (cell[[position[name] for name in link.series], link.rows], link.correlation)
            for link in self.dataset.links
            if link.series[0] in position
        ]

    @cached_property
    def same_test(self) -> Floats:
        matrix: Floats = (self.tests[:, None] == self.tests).astype(float)
        return matrix

    @cached_property
    def shares_input_error(self) -> bool:
        """True if an uncertain input moves several of its cells together."""
        return bool(self.dataset.input_sd) and int(np.bincount(self.tests).max()) > 1

    @cached_property
    def noise_unknowns(self) -> tuple[Unknown, ...]:
        inferred = (series for series in self.series if series.infers_noise)
        return tuple(Unknown(f"{each.name}.noise", Exponential(each.scale)) for each in inferred)

    @cached_property
    def _noise_parts(self) -> tuple[Floats, Floats]:
        noise = np.concatenate([series.noise for series in self.series])
        owner = np.repeat(np.arange(len(self.series)), list(map(len, self.series)))
        inferring = np.flatnonzero([series.infers_noise for series in self.series])
        return np.nan_to_num(noise) ** 2, 1.0 * (np.isnan(noise) & (owner == inferring[:, None]))

    def noise_variance(self, levels: Array) -> Array:
        """[batch, cells], given the values of `noise_unknowns`; a batch of one if it has none."""
        known, inferred = self._noise_parts
        return known + levels**2 @ inferred if len(inferred) else known[None]

    def noise_spread(self, levels: Array, cells: Indices | None = None) -> Array:
        """The same among all cells or these, as a covariance if the noise is correlated."""
        variance = self.noise_variance(levels)
        variance = variance if cells is None else variance[:, cells]
        if not self.links:
            return variance
        return add_spreads(
            variance, self._all_linked if cells is None else self.linked_noise(cells)
        )

    @cached_property
    def _all_linked(self) -> Floats:
        return self.linked_noise(np.arange(len(self)))

    @cached_property
    def _link_of(self) -> Indices:
        """[2, cells]: each cell's link, or -1, and its place in that link."""
        where = np.full((2, len(self)), -1)
        for index, (cells, _) in enumerate(self.links):
            where[0, cells], where[1, cells] = index, np.arange(len(cells))
        return where

    def linked_noise(self, cells: Indices) -> Floats:
        """[1, cells, cells]: the noise's covariance, without its diagonal."""
        (link, place), sd = self._link_of[:, cells], np.sqrt(self._noise_parts[0][cells])
        matrix = np.zeros((len(cells), len(cells)))
        for index in np.unique(link[link >= 0]):
            own = np.flatnonzero(link == index)
            matrix[np.ix_(own, own)] = self.links[index][1][np.ix_(place[own], place[own])]
        np.fill_diagonal(matrix, 0)
        covariance: Floats = matrix[None] * np.outer(sd, sd)
        return covariance


@dataclass(frozen=True)
class Problem:
    parameters: Parameters
    data: Campaign
    predictors: Mapping[str, Predictor]  # by the name of the data set
    joint: bool = False  # the treatment itself correlates the outputs of a data set

    def only(self, tests: Indices) -> Self:
        return replace(self, data=self.data.only(tests))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        blocks = []
        for dataset in self.data.datasets:
            joint = self.joint or dataset.input_sd or dataset.noise_spans_outputs
            for group in [dataset.series] if joint else [(each,) for each in dataset.series]:
                first, last = self.data.cells[group[0].name], self.data.cells[group[-1].name]
                blocks.append(Block(dataset, group, slice(first.start, last.stop)))
        return tuple(blocks)

    def certain(self, block: Block) -> bool:
        """True if the block's prediction has no spread of its own."""
        return self.predictors[block.dataset.name].exact and not block.dataset.input_sd

    @property
    def many_tails(self) -> bool:
        emulated = not any(each.exact for each in self.predictors.values())
        return emulated and len(self.parameters) > FEW_PARAMETERS

    def batch_limit(self, dense: bool) -> int:
        """The most parameter vectors to take at once, with or without a covariance for each."""

        def independent(block: Block) -> bool:
            exact = self.predictors[block.dataset.name].exact
            return exact and not block.shares_input_error and not block.links

        sizes = (len(each) ** (1 if independent(each) and not dense else 2) for each in self.blocks)
        return int(np.clip(WORKING_NUMBERS // sum(sizes), 1, 4096))

    @property
    def linear_batch_limit(self) -> int:
        """The same where no covariance is formed."""
        return int(np.clip(WORKING_NUMBERS // len(self.data.values), 1, 4096))

    def means(self, theta: Floats) -> tuple[Floats, ...]:
        """Per block, the means of `respond`, without the cost of a predictor's spread."""
        return tuple(each.mean for _, each, _ in self._evaluate(theta, "none", shift=True))

    def emulator_covariance(self, block: Block, cells: Indices) -> Callable[[Floats], Floats]:
        """From [batch, parameters] to the covariance among these cells, given in rising order."""
        rows, row_of = np.unique(block.rows[cells], return_inverse=True)
        response = self.predictors[block.dataset.name].at(
            Excerpt.of(block.dataset.conditions, rows)
        )
        ends = [span.stop for span in end_to_end(map(len, block.series))]
        per_series = np.split(row_of, np.searchsorted(cells, ends[:-1]))

        def covariance(theta: Floats) -> Floats:
            outputs, parts = response(theta[:, None], "covariance"), []
            for series, own in zip(block.series, per_series, strict=True):
                spread = add_spreads(
                    np.zeros((1, len(rows), len(rows))), outputs[series.output.name].spread
                )
                parts.append(spread[:, own[:, None], own])
            matrices: Floats = block_diagonal(parts)
            return matrices

        return covariance

    def respond(self, theta: Array, spread: Spread = "covariance") -> tuple[Prediction, ...]:
        """A prediction per block, at [batch, parameters] or [batch, tests, parameters]."""
        return tuple(
            _with_input_error(block, prediction, effects, spread) if effects else prediction
            for block, prediction, effects in self._evaluate(theta, spread)
        )

    def cell_errors(
        self, theta: Floats, spread: Spread
    ) -> tuple[Floats, Floats | None, list[Floats]]:
        """Every cell's mean, its emulator's variance, and the effects of uncertain inputs.

        Each is [batch, cells]. An effect is an error of unit sd that the cells of a test share.
        """
        _, predictions, effects = zip(*self._evaluate(theta, spread), strict=True)

        def joined(parts: Sequence[Floats | None]) -> Floats:
            pairs = zip(parts, predictions, strict=True)
            return np.hstack([np.zeros_like(p.mean) if x is None else x for x, p in pairs])

        variances = [each.variance for each in predictions]
        return (
            joined([each.mean for each in predictions]),
            None if all(each is None for each in variances) else joined(variances),
            list(map(joined, zip_longest(*effects))),
        )

    def _evaluate(
        self, theta: Array, spread: Spread, shift: bool = False
    ) -> Iterator[tuple[Block, Prediction, list[Array]]]:
        theta = theta[:, None] if theta.ndim == 2 else theta
        for dataset, tests in zip(self.data.datasets, self.data.tests, strict=True):
            own = theta if theta.shape[1] == 1 else theta[:, tests]
            central, *shifted = self._responses[dataset.name]
            outputs = central(own, spread)
            others = [response(own) for response in shifted if shift or spread != "none"]
            for block in (block for block in self.blocks if block.dataset is dataset):
                prediction, effects = _gather(block, outputs), []
                stated, means = prediction.mean, (_gather(block, each).mean for each in others)
                for higher, lower in batched(means, 2, strict=True):
                    # The moments of the parabola through the three runs.
                    bulge = (higher + lower) / 2 - stated
                    prediction = prediction._replace(mean=prediction.mean + bulge)
                    effects += [(higher - lower) / 2, np.sqrt(2) * bulge]
                yield block, prediction, effects

    def marginals(self, theta: Floats, spread: Spread = "variance") -> tuple[Floats, Floats]:
        """The mean and the variance of every cell, each [batch, cells]."""
        # Filled in place: fresh memory costs more than a quick simulator, and unused zeros nothing.
        shape = len(theta), len(self.data.values)
        mean, variance = np.empty(shape), np.zeros(shape)
        for part in chunks(len(theta), WORKING_NUMBERS // shape[1]):
            for block, each in zip(self.blocks, self.respond(theta[part], spread), strict=True):
                mean[part, block.cells] = each.mean
                if each.variance is not None:
                    variance[part, block.cells] = each.variance
        return mean, variance

    @cached_property
    def _responses(self) -> dict[str, list[Response]]:
        """At the stated inputs, then with each uncertain one an sd higher and an sd lower."""
        responses = {}
        for dataset in self.data.datasets:
            stated = dataset.conditions
            shifted = (
                replace(stated, inputs={**stated.inputs, name: stated.inputs[name] + sign * sd})
                for name, sd in dataset.input_sd.items()
                for sign in (1, -1)
            )
            responses[dataset.name] = list(
                map(self.predictors[dataset.name].at, [stated, *shifted])
            )
        return responses


def _gather(block: Block, outputs: Mapping[str, Prediction]) -> Prediction:
    parts = [_at_rows(outputs[series.output.name], series.rows) for series in block.series]
    if len(parts) == 1:
        return parts[0]
    means, variances, covariances = zip(*parts, strict=True)
    xp = namespace(means[0])
    return Prediction(
        xp.concatenate(means, axis=1),
        None if variances[0] is None else xp.concatenate(variances, axis=1),
        None if any(each is None for each in covariances) else block_diagonal(covariances),
    )


def _at_rows(prediction: Prediction, rows: Indices) -> Prediction:
    mean, variance, covariance = prediction
    if len(rows) == mean.shape[1]:
        return prediction
    return Prediction(
        mean[:, rows],
        None if variance is None else variance[:, rows],
        None if covariance is None else covariance[:, rows[:, None], rows],
    )


def _with_input_error(
    block: Block, prediction: Prediction, effects: list[Array], spread: Spread
) -> Prediction:
    """A test's input is off by one amount, which moves all of that test's cells together."""
    change = namespace(prediction.mean).stack(effects, axis=-1)
    variance = add_spreads((change**2).sum(axis=-1), prediction.variance)
    if spread == "variance" or (prediction.covariance is None and not block.shares_input_error):
        return Prediction(prediction.mean, variance)
    covariance = add_spreads(change @ change.mT * block.same_test, prediction.spread)
    return Prediction(prediction.mean, variance, covariance)
