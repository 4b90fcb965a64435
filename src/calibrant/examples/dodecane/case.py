"""n-Dodecane with and without embedded model error: fit, noise and extrapolation.

The real data are shots of Vasu et al., Proc. Combust. Inst. 32 (2009), and of Mao et al. (2019),
as main.py of the GitHub repository Aalto-CFD/test lists them. Give the folder of an
ignition_delays.csv that holds them in the columns of the synthetic file here.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import calibrant

DATA = "ignition_dodecane"
HERE = Path(__file__).parent
DELAY, SERIES = "ignition_delay_us", ["nominal_pressure_bar", "equivalence_ratio"]
HOT = 1100  # K; the shots above this test extrapolation
TITLES = {"none": "No model error", "embedded": "ln A and E embedded"}


def run(data=None, small=False):
    shots = pd.read_csv(Path(data or HERE) / "ignition_delays.csv")
    shots["shot"] = shots.index + 1  # two shots may have equal inputs
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"table": shots, "test": "shot"}, sampler={"ess": 200 if small else 1000}
    )
    figures, curves = {"shot_scatter": scatter(shots)}, {}
    for kind, treated in {"none": study.changed(model_error="none"), "embedded": study}.items():
        result = calibrant.calibrate(treated)
        curves[kind] = [(own, curve(result, own)) for _, own in shots.groupby(SERIES)]
        figures[kind] = describe(result)
        if not small:
            unknown_noise = treated.updated(outputs={DELAY: {"noise": "infer"}})
            figures[f"{kind}, noise inferred"] = describe(calibrant.calibrate(unknown_noise))
            cool_only = treated.updated(validation={"holdout": {"temperature_K": {"min": HOT}}})
            figures[f"{kind}, hot shots held out"] = describe(calibrant.calibrate(cool_only))
    return figures, draw(figures, curves, "measured" if data else "synthetic")


def scatter(shots):
    """The noise in the log delay, from each shot's distance to the line through its neighbours."""
    distances = []
    for _, own in shots.sort_values("temperature_K").groupby(SERIES):
        x, y = own.temperature_K.to_numpy(), np.log(own[DELAY].to_numpy())
        weight = (x[2:] - x[1:-1]) / (x[2:] - x[:-2])
        distance = weight * y[:-2] + (1 - weight) * y[2:] - y[1:-1]
        distances.extend(distance / np.sqrt(1 + weight**2 + (1 - weight) ** 2))
    return float(np.sqrt(np.mean(np.square(distances))))


def describe(result):
    summary, scored = result.summary, result.validation
    unknowns = summary["parameters"] | summary["model_error_parameters"]
    return {
        "estimates": {
            name: {key: each[key] for key in ("mean", "sd", "q025", "q975")}
            for name, each in unknowns.items()
            if ".xi" not in name
        },
        "scored": len(scored),
        "coverage": summary["validation"][DELAY]["coverage"],
        "interval_factor": float(np.sqrt(scored.q975 / scored.q025).median()),
        "log_density": float(scored.log_density.mean()),
        "findings": sorted({each["code"] for each in summary["findings"]}),
        "converged": summary["converged"],
    }


def curve(result, shots):
    temperatures = np.linspace(shots.temperature_K.min(), shots.temperature_K.max(), 15)
    return result.predict(pd.DataFrame({"temperature_K": temperatures, **shots[SERIES].iloc[0]}))


def draw(figures, curves, origin):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(curves["none"]), sharex=True, sharey=True, squeeze=False)[0]
    for kind, colour in {"embedded": "tab:blue", "none": "tab:orange"}.items():
        label = f"{TITLES[kind]}: 95% band, coverage {figures[kind]['coverage']:.0%}"
        for panel, (_, band) in zip(panels, curves[kind], strict=True):
            x = 1000 / band.temperature_K
            panel.fill_between(x, band.q025, band.q975, color=colour, alpha=0.4, lw=0, label=label)
    for panel, (shots, _) in zip(panels, curves["none"], strict=True):
        panel.semilogy(1000 / shots.temperature_K, shots[DELAY], "k.", label=origin)
        pressure, ratio = shots[SERIES].iloc[0]
        panel.set(title=f"{pressure:.0f} bar, φ = {ratio:g}", xlabel="1000 K / temperature")
    panels[0].set_ylabel("ignition delay (µs)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
