"""A quick function as its own predictor."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.data.outputs import Output
from calibrant.numerics.arrays import Array, Floats, namespace
from calibrant.parameters import Parameters
from calibrant.predictor import Prediction, Response, Spread
from calibrant.runs import Run
from calibrant.simulators.batches import Batch, batched, differentiable
from calibrant.simulators.function import FunctionSimulator

KEPT_FAILURES = 200


@dataclass
class Calls:
    """Runs made in the process, which are too many to store."""

    made: int = 0
    failed: int = 0
    examples: list[Run] = field(default_factory=list)

    def count(self, finite: Array, theta: Floats, where: Conditions, given: Parameters) -> None:
        """`finite` is [batch, rows]."""
        self.made += len(theta) * len(where.labels)
        if finite.all():
            return
        vectors, rows = np.nonzero(~finite)
        failed = np.unique(vectors * len(where.labels) + where.test[rows])
        self.failed += len(failed)
        vectors, first = np.unique(failed // len(where.labels), return_index=True)
        for vector, run in list(zip(vectors, failed[first], strict=True))[: self._room]:
            test = run % len(where.labels)
            named = given.named(theta[vector, test % theta.shape[1]])
            self.examples.append(Run(where.tests[test], named))

    @property
    def _room(self) -> int:
        return KEPT_FAILURES - len(self.examples)


@dataclass(frozen=True)
class DirectPredictor:
    simulator: FunctionSimulator
    parameters: Parameters
    outputs: tuple[Output, ...]
    calls: Calls = field(default_factory=Calls)
    exact = True
    linked = False
    # JAX compiles for each set of conditions, so the last few are kept.
    _batches: deque[tuple[Conditions, Batch]] = field(default_factory=lambda: deque(maxlen=4))

    def at(self, conditions: Conditions) -> Response:
        evaluate = next((batch for known, batch in self._batches if known is conditions), None)
        if evaluate is None:
            evaluate = batched(self.simulator, self.parameters, conditions)
            self._batches.append((conditions, evaluate))

        traced = cache(
            lambda: differentiable(self.simulator, self.parameters, conditions, evaluate)
        )

        def response(theta: Array, spread: Spread = "none") -> Mapping[str, Prediction]:
            xp = namespace(theta)
            with np.errstate(all="ignore"):
                values = (evaluate if xp is np else traced())(theta)[..., conditions.points[1]]
            means = [output.modelled(values[:, j]) for j, output in enumerate(self.outputs)]
            if xp is np:
                finite = np.all([np.isfinite(mean) for mean in means], axis=0)
                self.calls.count(finite, theta, conditions, self.parameters)
            return {each.name: Prediction(m) for each, m in zip(self.outputs, means, strict=True)}

        return response
