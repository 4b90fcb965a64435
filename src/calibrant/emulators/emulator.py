from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibrant.data.features import Features
from calibrant.emulators.gp import GaussianProcess
from calibrant.emulators.surrogate import Sample
from calibrant.predictor import Prediction


def _arrays(runs, parameters, outputs):
    columns = {n: np.array([r.test.inputs[n] for r, _ in runs]) for n in runs[0][0].test.inputs}
    features = Features.spanning(columns)
    theta = np.array([[r.parameters[n] for n in parameters.names] for r, _ in runs])
    inputs = features.encode(columns, len(runs))
    ys = {
        o.name: o.modelled(np.array([np.ravel(s.values[o.name])[0] for _, s in runs]))
        for o in outputs
    }
    return features, np.hstack([inputs, parameters.to_unit(theta)]), inputs.shape[1], ys


@dataclass(frozen=True)
class Emulator:
    features: Features
    parameters: object
    models: Mapping[str, GaussianProcess]
    notes: Sequence[str] = ()
    exact = False
    degree = None

    def at(self, conditions):
        inputs = self.features.encode(conditions.inputs, len(conditions.labels))
        sections = {name: model.at(inputs) for name, model in self.models.items()}
        rows = conditions.test

        def response(theta, spread="none"):
            if spread == "covariance" and len(rows) > 256:
                spread = "variance"
            unit, out = self.parameters.to_unit(theta), {}
            for name, section in sections.items():
                m, v, c = section(unit, spread)
                out[name] = Prediction(
                    m[:, rows],
                    None if v is None else v[:, rows],
                    None if c is None else c[:, rows[:, None], rows],
                )
            return out

        return response

    @property
    def left_out(self):
        return {name: model.leave_one_out() for name, model in self.models.items()}

    @property
    def checks(self):
        return {
            name: {
                "q2": float(1 - np.mean((a - p) ** 2) / a.var()) if a.var() else None,
                "loo_rmse": float(np.sqrt(np.mean((a - p) ** 2))),
                "coverage": float(np.mean(abs(a - p) <= 1.96 * s)),
            }
            for name, (a, p, s) in self.left_out.items()
        }

    def state(self):
        return {
            f"{i}.0.{k}": v
            for i, m in enumerate(self.models.values())
            for k, v in m.state().items()
        }


def train(kind, runs, parameters, outputs, rng, *, order=None, start=None):
    features, x, inputs, ys = _arrays(runs, parameters, outputs)
    return Emulator(
        features,
        parameters,
        {n: GaussianProcess.fit(x, y, rng, inputs=inputs) for n, y in ys.items()},
    )


def restore(kind, state, runs, parameters, outputs):
    features, x, inputs, ys = _arrays(runs, parameters, outputs)
    return Emulator(
        features,
        parameters,
        {
            n: GaussianProcess.restore(
                Sample.of(x, y, inputs),
                {k.split(".")[2]: v for k, v in state.items() if k.startswith(f"{i}.0.")},
            )
            for i, (n, y) in enumerate(ys.items())
        },
    )
