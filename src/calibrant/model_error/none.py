"""No model error: `y = f(x, θ) + ε`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from calibrant.model_error.problem import Problem, Unknown
from calibrant.model_error.treatment import Method, Predictive, State, Treatment
from calibrant.numerics.arrays import Array, Floats
from calibrant.numerics.gaussian import Misfit, add_spreads, combine, gaussian
from calibrant.target import Target


@dataclass(frozen=True)
class NoiseOnly(Treatment):
    @cached_property
    def extras(self) -> tuple[Unknown, ...]:
        return tuple(each for block in self.problem.blocks for each in block.noise_unknowns)

    def moments(self, values: Array) -> list[tuple[Array, Array]]:
        moments = []
        predictions = self.problem.respond(self.theta(values))
        for block, prediction in zip(self.problem.blocks, predictions, strict=True):
            noise = block.noise_variance(self.columns(values, block.noise_unknowns))
            moments.append((prediction.mean, add_spreads(noise, prediction.spread)))
        return moments

    def target(self) -> Target:
        def misfit(z: Array) -> Misfit:
            pairs = zip(self.problem.blocks, self.moments(self.values(z)), strict=True)
            return combine(
                [gaussian(block.values - mean, spread) for block, (mean, spread) in pairs]
            )

        return Target.whole(len(self.names), misfit, self.problem.batch_limit(dense=False))

    def predict(self, values: Floats, query: Problem) -> Predictive:
        mean, emulator = query.marginals(self.theta(values))
        return Predictive(mean, np.zeros_like(mean), emulator)


class NoneMethod(Method):
    kind: Literal["none"] = "none"

    def treatment(self, problem: Problem, state: State) -> NoiseOnly:
        return NoiseOnly(problem)
