"""Wu's rod-bundle study from raw readings to validation, then the same under `koh`.

A folder of your own, in place of the synthetic data, needs a raw.csv with the same columns.
"""

import json
import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from cleaning import clean
from make_data import TRUTH
from matplotlib.figure import Figure
from solver import VOIDS, simulate

import calibrant

HERE = Path(__file__).parent
COLOURS = {"none": "tab:orange", "modular": "tab:green", "koh": "tab:blue"}


def run(data=None, small=False):
    raw = pd.read_csv(Path(data or HERE) / "raw.csv")
    tests, dropped = clean(raw)
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"table": tests},
        emulator={"runs": 152 if small else 380},
        sampler={"ess": 200 if small else 4000},
    )
    # One call screens, allocates the tests, trains both Gaussian processes and samples.
    modular = calibrant.calibrate(study)
    screened, split = modular.study, modular.summary["tests"]
    same_tests = screened.changed(validation={"holdout": split["discrepancy"]})
    # At full size `koh` has its own defaults: every test, and runs placed near the posterior.
    koh = same_tests if small else screened.changed(emulator={"runs": 380}, sampler={})
    results = {
        "none": calibrant.calibrate(same_tests.changed(model_error="none")),
        "modular": modular,
        "koh": calibrant.calibrate(koh.changed(model_error="koh")),
    }
    others = tests[tests.test.astype(str).isin(map(str, split["discrepancy"]))]
    truth = None if data else TRUTH
    figures = {
        "tests": {"raw": len(raw), "kept": len(tests), **dropped},
        "split": {role: len(labels) for role, labels in split.items()},
        "screened": len(modular.summary["screening"]),
        "nominal_rmse": solver_rmse(others),
        "truth": truth,
        **{kind: describe(result, others) for kind, result in results.items()},
    }
    return figures, draw(results, truth)


def solver_rmse(tests, **multipliers):
    """The error of the solver alone, as the next user of these multipliers would run it."""
    errors = simulate(tests, **multipliers) - tests[VOIDS].to_numpy()
    return float(np.sqrt(np.mean(errors**2)))


def describe(result, others):
    summary = result.summary
    means = {name: each["mean"] for name, each in summary["parameters"].items()}
    scored = result.validation
    fitted = json.loads(calibrant.export(calibrant.distributions(result), "json"))
    return {
        "parameters": {
            name: {key: each[key] for key in ("mean", "sd", "q025", "q975")}
            for name, each in summary["parameters"].items()
        },
        "fitted": {name: each["distribution"] for name, each in fitted["parameters"].items()},
        "correlation": result.samples.corr().round(2).to_numpy().tolist(),
        "least_q2": min(each["q2"] for each in summary["emulator"].values()),
        "solver_rmse": solver_rmse(others, **means),
        "forecast_rmse": float(np.sqrt(np.mean((scored["mean"] - scored.measured) ** 2))),
        "coverage": float(scored.measured.between(scored.q025, scored.q975).mean()),
        "findings": [each["code"] for each in summary["findings"]],
        "anchoring": [x["message"] for x in summary["findings"] if x["code"] == "anchored"],
        "runs": summary["simulator_runs"],
        "converged": summary["converged"],
    }


def draw(results, truth):
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    samples = {kind: result.samples for kind, result in results.items()}
    *panels, legend = figure.subplots(2, 3).flat
    for axes, name in zip(panels, samples["modular"], strict=False):
        for kind, colour in COLOURS.items():
            draws = samples[kind][name]
            axes.hist(draws, 30, density=True, histtype="step", color=colour, lw=2, label=kind)
        axes.axvline(1, color="k", linestyle=":", label="nominal value")
        if truth:
            axes.axvline(truth[name], color="k", label="value behind the synthetic data")
        axes.set(xlabel=f"{name} multiplier", ylabel="posterior density", yticks=[])
    legend.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    legend.set_axis_off()
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, width=120, compact=True, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
