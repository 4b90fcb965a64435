"""Real runs as a predictor, for the few places where an emulator will not do."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.data.outputs import Output
from calibrant.execution.runner import Runner
from calibrant.numerics.arrays import Floats, end_to_end
from calibrant.parameters import Parameters
from calibrant.predictor import Prediction, Response, Spread
from calibrant.runs import Run, Success


@dataclass(frozen=True)
class RunPredictor:
    runner: Runner
    parameters: Parameters
    outputs: tuple[Output, ...]
    exact = True
    linked = False

    def at(self, conditions: Conditions) -> Response:
        tests = conditions.tests
        spans = end_to_end(1 if test.along is None else len(test.along) for test in tests)

        def response(theta: Floats, spread: Spread = "none") -> Mapping[str, Prediction]:
            theta = np.broadcast_to(theta, (len(theta), len(tests), theta.shape[-1]))
            places = list(np.ndindex(theta.shape[:2]))
            runs = [Run(tests[t], self.parameters.named(theta[b, t])) for b, t in places]
            values = np.full((len(self.outputs), len(theta), spans[-1].stop), np.nan)
            for (b, t), outcome in zip(places, self.runner.run(runs), strict=True):
                if isinstance(outcome, Success):
                    values[:, b, spans[t]] = [outcome.at(tests[t], o.name) for o in self.outputs]
            return {
                output.name: Prediction(output.modelled(own[:, conditions.points[1]]))
                for output, own in zip(self.outputs, values, strict=True)
            }

        return response
