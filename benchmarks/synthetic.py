"""Fresh synthetic studies with a known truth, with or without a smooth model error."""

import runpy
from pathlib import Path

import numpy as np

from calibrant import Study
from calibrant.designs import latin_hypercube

BUNDLE = runpy.run_path(str(Path(__file__).parents[1] / "workloads/bundle/model.py"))
MULTIPLIERS = ("liquid_htc", "subcooled_htc", "wall_drag", "bundle_drag", "vessel_drag")


def wave(unit, amplitude, rng):
    """A random sine over the unit box: an error that no Matérn kernel was drawn from."""
    return amplitude * np.sin(unit @ rng.normal(0, 2, unit.shape[1]) + rng.uniform(0, 2 * np.pi))


def bundle_data(rng, wrong, tests):
    """Five multipliers, four inputs, four outputs. Returns inputs, measurements and the truth."""
    truth = dict(zip(MULTIPLIERS, rng.uniform(0.5, 2, 5), strict=True))
    unit = latin_hypercube(tests, 4, rng)
    pressure, flow, quality, subcooling = ([1, 10, 0.02, 25] + unit * [7.7, 60, 0.23, 85]).T
    power = (quality * BUNDLE["saturation"](pressure)[3] + subcooling) * flow / 3600
    inputs = {"pressure": pressure, "flow": flow, "power": power, "subcooling": subcooling}
    measured = {}
    for name, void in BUNDLE["void_fraction"](**inputs, **truth).items():
        void = void + wave(unit, 2.0 * wrong, rng)
        measured[name] = rng.normal(void, np.maximum(0.02 * abs(void), 0.3))
    return inputs, measured, truth


def bundle(rng, wrong, tests=78):
    inputs, measured, truth = bundle_data(rng, wrong, tests)
    study = Study(
        parameters={name: {"uniform": [0, 5], "nominal": 1} for name in truth},
        data={"table": inputs | measured, "inputs": list(inputs)},
        outputs={name: {"noise": {"relative": 0.02, "floor": 0.3}} for name in measured},
        simulator={"function": BUNDLE["void_fraction"], "calling": "numpy"},
    )
    return study, truth


def intermediate(temperature, catalyst, time, forming, decay, activation):
    """The yield (%) of B in the reactions A -> B -> C, with an Arrhenius first step."""
    first = forming * catalyst * np.exp(-1e3 * activation * (1 / temperature - 1 / 350))
    gap = (first - decay) * time
    return 100 * first * time * np.exp(-decay * time) * -np.expm1(-gap) / gap


def reactor(rng, wrong, tests=12):
    """Three parameters, two inputs, and one output with six rows in each test."""
    truth = {
        "forming": rng.uniform(0.5, 2),
        "decay": rng.uniform(0.1, 0.5),
        "activation": rng.uniform(2, 6),
    }
    unit = np.repeat(latin_hypercube(tests, 2, rng), 6, axis=0)
    unit = np.column_stack([unit, np.tile(np.linspace(0, 1, 6), tests)])
    temperature, catalyst, time = ([320, 0.5, 0.5] + unit * [60, 1.5, 5]).T
    inputs = {"temperature": temperature, "catalyst": catalyst, "time": time}
    value = intermediate(**inputs, **truth) + wave(unit, 3.0 * wrong, rng)
    study = Study(
        parameters={
            "forming": {"lognormal": [1, 1]},
            "decay": {"loguniform": [0.02, 2]},
            "activation": {"normal": [4, 2], "bounds": [0, 12]},
        },
        data={
            "table": inputs | {"product": rng.normal(value, 1.0)},
            "inputs": ["temperature", "catalyst"],
            "along": "time",
        },
        outputs={"product": {"noise": 1.0}},
        simulator={"function": intermediate, "calling": "numpy"},
    )
    return study, truth
