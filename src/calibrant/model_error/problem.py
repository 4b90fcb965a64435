"""Measurements beside the predictors that model them: what every treatment starts from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, zip_longest
from typing import Self

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Excerpt
from calibrant.model_error.block import Block
from calibrant.model_error.unknown import Unknown
from calibrant.numerics.arrays import Array, Floats, Indices, chunks, end_to_end, namespace
from calibrant.numerics.gaussian import add_spreads, block_diagonal
from calibrant.parameters import Parameters
from calibrant.predictor import Mixed, Prediction, Predictor, Response, Spread

WORKING_NUMBERS = 600_000  # in one batch's largest array; larger ones fall out of the cache
FEW_PARAMETERS = 8


@dataclass(frozen=True)
class Problem:
    parameters: Parameters
    data: Campaign
    predictors: Mapping[str, Predictor]  # by the name of the data set
    joint: bool = False  # the treatment itself correlates the outputs of a data set
    guesses: Floats | None = None  # [any, the sampler's coordinates] to search from, the best first
    on_device: bool = False  # every predictor is a JAX function, and JAX has a GPU

    @property
    def start(self) -> Floats:
        """Coordinates of the parameters that are worth searching from."""
        return self.parameters.nominal_coordinates if self.guesses is None else self.guesses[0]

    def only(self, tests: Indices) -> Self:
        return replace(self, data=self.data.only(tests))

    def at_every_cell(self) -> Self:
        """A query for every output in every row of the same tests, measured or not."""
        datasets = (each.unmeasured(each.conditions) for each in self.data.datasets)
        return replace(self, data=Campaign(tuple(datasets)))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        blocks = []
        for dataset in self.data.datasets:
            joint = self.joint or dataset.input_sd or dataset.noise_spans_outputs
            joint = joint or self.predictors[dataset.name].linked
            for group in [dataset.series] if joint else [(each,) for each in dataset.series]:
                first, last = self.data.cells[group[0].name], self.data.cells[group[-1].name]
                blocks.append(Block(dataset, group, slice(first.start, last.stop)))
        return tuple(blocks)

    @cached_property
    def noise_unknowns(self) -> tuple[Unknown, ...]:
        return tuple(each for block in self.blocks for each in block.noise_unknowns)

    def certain(self, block: Block) -> bool:
        """True if the block's prediction has no spread of its own."""
        return self.predictors[block.dataset.name].exact and not block.dataset.input_sd

    @property
    def all_certain(self) -> bool:
        return all(map(self.certain, self.blocks))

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
            if isinstance(outputs, Mixed):
                return np.asarray(outputs.covariance(_names(block), per_series))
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
    xp, covariance = namespace(means[0]), None
    if all(each is not None for each in covariances):
        covariance = (
            outputs.covariance(_names(block), [series.rows for series in block.series])
            if isinstance(outputs, Mixed)
            else block_diagonal(covariances)
        )
    return Prediction(
        xp.concatenate(means, axis=1),
        None if variances[0] is None else xp.concatenate(variances, axis=1),
        covariance,
    )


def _names(block: Block) -> list[str]:
    return [series.output.name for series in block.series]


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
