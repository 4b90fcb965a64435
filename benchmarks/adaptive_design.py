"""The posterior's error against the number of runs, for adaptive and Latin hypercube designs.

    python benchmarks/adaptive_design.py [CASE ...] [--trials 10] [--design adaptive]

The error is that of the worst parameter's posterior mean, in sds of the posterior that the
simulator itself gives. An adaptive design is made once, and scored on its first so many runs.
A trial is confidently wrong if, for some parameter, the error is also over 3 of the emulated
posterior's own sds. All data are synthetic.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import synthetic

from calibrant import Study
from calibrant.progress import SILENT
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.workflow.outlook import Outlook
from calibrant.workflow.setup import opened
from calibrant.workflow.waves import make_runs

WORKLOAD = Path(__file__).parents[1] / "workloads/bundle/adaptive.toml"


def borehole(head, length, radius, transmissivity, conductivity, reach):
    """The flow (m3/yr) through a borehole between two aquifers: a standard test function."""
    ratio = np.log(reach / radius)
    resistance = 1 + 2 * length * 89_000 / (ratio * radius**2 * conductivity)
    return {
        "flow": 2 * np.pi * 89_000 * head / (ratio * (resistance + 89_000 / transmissivity)),
        "loss": head / (1 + (resistance - 1) * transmissivity / 89_000),
    }


def well(rng):
    """Four parameters, two of which trade off along a curved ridge and one of which is idle."""
    truth = rng.uniform([0.06, 70, 4000, 1000], [0.14, 110, 14_000, 40_000])
    head, length = rng.uniform([170, 1120], [410, 1680], (8, 2)).T
    outputs = borehole(head, length, *truth)
    table = {name: y * rng.normal(1, 0.01, len(y)) for name, y in outputs.items()}
    return Study(
        parameters={
            "radius": {"uniform": [0.05, 0.15]},
            "transmissivity": {"uniform": [63, 116]},
            "conductivity": {"uniform": [1500, 15_000]},
            "reach": {"loguniform": [100, 50_000]},
        },
        data={"table": {"head": head, "length": length, **table}, "inputs": ["head", "length"]},
        outputs={name: {"noise": {"relative": 0.01}} for name in table},
        simulator={"function": borehole, "calling": "numpy"},
    )


def surface_rate(temperature, first, second, speed, activation, binding1, binding2):
    """The rate of a reaction between two adsorbed gases, after Langmuir and Hinshelwood."""
    constant = speed * np.exp(-1e3 * activation * (1 / temperature - 1 / 500))
    one, two = binding1 * first, binding2 * second
    return constant * one * two / (1 + one + two) ** 2


def catalyst(rng):
    """Four parameters and three inputs, with a rate that spans orders of magnitude."""
    truth = rng.uniform([3, 5, 0.5, 0.5], [30, 10, 3, 3])
    columns = rng.uniform([460, 0.1, 0.1], [540, 3, 3], (16, 3)).T
    inputs = dict(zip(("temperature", "first", "second"), columns, strict=True))
    rate = surface_rate(*columns, *truth) * rng.normal(1, 0.03, 16)
    return Study(
        parameters={
            "speed": {"loguniform": [0.5, 200]},
            "activation": {"uniform": [2, 15]},
            "binding1": {"loguniform": [0.1, 10]},
            "binding2": {"loguniform": [0.1, 10]},
        },
        data={"table": inputs | {"rate": rate}, "inputs": list(inputs)},
        outputs={"rate": {"noise": {"relative": 0.03}}},
        simulator={"function": surface_rate, "calling": "numpy"},
    )


def assimilation(carbon, light, rubisco, transport, respiration, compensation):
    """A leaf's net uptake of CO2 (umol/m2/s), after Farquhar, von Caemmerer and Berry."""

    def limited(first, second, sharpness):
        total = first + second
        return (total - np.sqrt(total**2 - 4 * sharpness * first * second)) / (2 * sharpness)

    by_light = limited(0.36 * light, transport, 0.7) / (4 * carbon + 8 * compensation)
    by_enzyme = rubisco / (carbon + 710)
    return (carbon - compensation) * limited(by_light, by_enzyme, 0.99) - respiration


def leaf(rng):
    """Four parameters and two inputs, with a sharp bend where the limiting process changes."""
    truth = rng.uniform([40, 80, 0.5, 35], [120, 200, 2.5, 50])
    carbon, light = rng.uniform([60, 50], [1200, 2000], (16, 2)).T
    uptake = assimilation(carbon, light, *truth) + rng.normal(0, 0.3, 16)
    table = {"carbon": carbon, "light": light, "uptake": uptake}
    return Study(
        parameters={
            "rubisco": {"uniform": [10, 200]},
            "transport": {"uniform": [30, 350]},
            "respiration": {"uniform": [0, 5]},
            "compensation": {"uniform": [25, 60]},
        },
        data={"table": table, "inputs": ["carbon", "light"]},
        outputs={"uptake": {"noise": 0.3}},
        simulator={"function": assimilation, "calling": "numpy"},
    )


def bundle(rng):
    study = Study.from_file(WORKLOAD)
    return study.changed(simulator={"function": "model.py:void_fraction", "calling": "numpy"})


# Each: a study from a random generator, then the sizes of its adaptive and its plain designs.
CASES = {
    "bundle": (bundle, (76, 114, 152), (152, 380)),
    "fresh-bundle": (lambda rng: synthetic.bundle(rng, False, 19)[0], (76, 114, 152), (152, 380)),
    "reactor": (lambda rng: synthetic.reactor(rng, False)[0], (48, 72, 96), (48, 96, 200)),
    "borehole": (well, (32, 48, 72), (32, 72, 200)),
    "catalyst": (catalyst, (80, 120, 160), (80, 160)),
    "leaf": (leaf, (48, 72, 120), (48, 120, 300)),
}


def draws(setup):
    """The posterior's draws, and the error that calibrant itself expects of their mean."""
    treatment, rng = setup.treatment(), setup.study.rng("benchmark")
    goal = Goal(1000, len(setup.study.parameters), rhat=1.03, max_draws=40_000)
    values = treatment.values(sample(treatment.target(), goal, rng, start=treatment.hints).draws)
    outlook = Outlook(setup, treatment, values, rng)
    expected = max((outlook.errors(each).max() for each in setup.emulated), default=0)
    return treatment.theta(values), expected


def scores(study, direct, design, sizes):
    """For each size: the runs used, the error in both kinds of sd, and the error expected."""
    for budget in sizes[-1:] if design == "adaptive" else sizes:
        emulated = study.changed(emulator={"design": design, "runs": budget})
        with tempfile.TemporaryDirectory() as store, opened(emulated, store, SILENT) as setup:
            setup.prepare()
            started = time.process_time()
            make_runs(setup)
            seconds, supply = time.process_time() - started, setup.supplies[0]
            runs = supply.runs
            for size in sizes if design == "adaptive" else [budget]:
                if len(runs[:size]) != len(supply.runs):
                    supply.runs = []
                    supply.take(runs[:size])
                theta, expected = draws(setup)
                gap = abs(theta.mean(axis=0) - direct.mean(axis=0))
                errors = gap / direct.std(axis=0), gap / theta.std(axis=0)
                yield len(supply.runs), errors[0].max(), errors[1].max(), expected, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=list(CASES), default=list(CASES))
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--design", choices=["adaptive", "lhs"])
    options = parser.parse_args()
    print("case, design, runs allowed, median used, median error, greatest error, median expected,")
    print("confidently wrong, CPU seconds to design and train")
    for case in options.cases:
        make, *sizes = CASES[case]
        designs = dict(zip(("adaptive", "lhs"), sizes, strict=True))
        results = {name: [] for name in designs if options.design in (None, name)}
        for seed in range(options.first_seed, options.first_seed + options.trials):
            study = make(np.random.default_rng(seed)).changed(seed=seed, model_error="none")
            with opened(study.changed(emulator="none"), None, SILENT) as setup:
                setup.prepare()
                direct = draws(setup)[0]
            for design, trials in results.items():
                trials.append(list(scores(study, direct, design, designs[design])))
        for design, trials in results.items():
            for size, table in zip(designs[design], np.swapaxes(trials, 0, 1), strict=True):
                used, error, own, expected, seconds = table.T
                print(
                    f"{case:13}{design:9}{size:4}{np.median(used):6.0f}{np.median(error):7.2f}"
                    f"{error.max():7.2f}{np.median(expected):7.2f}"
                    f"{np.sum(np.minimum(error, own) > 3):4}{np.median(seconds):7.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
