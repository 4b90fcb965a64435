"""A coarse duct model against a finer one: its error ignored, called noise, or embedded.

All data are synthetic. For your own, give the folder of a wall_pressure.csv like the one here.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from model import INJECTOR

import calibrant

HERE = Path(__file__).parent
PRESSURE = "pressure_kPa"


def run(data=None, small=False):
    taps = pd.read_csv(Path(data or HERE) / "wall_pressure.csv")
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"table": taps}, sampler={"ess": 200 if small else 1000}
    )
    studies = {
        "none": study.changed(model_error="none"),
        "noise inferred": study.changed(model_error="none", outputs={PRESSURE: {"noise": "infer"}}),
        "embedded": study,
    }
    held_out, figures, bands = taps[taps.test == 3], {}, {}
    for kind, treated in studies.items():
        result = calibrant.calibrate(treated)
        bands[kind] = result.predict(held_out).assign(fine=held_out[PRESSURE].to_numpy())
        figures[kind] = describe(result.summary, bands[kind])
    return figures, draw(figures, bands)


def describe(summary, band):
    unknowns = summary["parameters"] | summary["model_error_parameters"]
    upstream = band.x_m <= INJECTOR
    misfit = (band.fine - band["mean"]) / band.sd
    return {
        "estimates": {name: (each["mean"], each["sd"]) for name, each in unknowns.items()},
        "held_out": summary["validation"][PRESSURE],
        "misfit_in_sds": float(np.sqrt(misfit.pow(2).mean())),
        "sd_upstream": float(band.sd[upstream].mean()),
        "sd_downstream": float(band.sd[~upstream].mean()),
        "log_evidence": summary["log_evidence"],
        "findings": sorted({each["code"] for each in summary["findings"]}),
        "converged": summary["converged"],
    }


def draw(figures, bands):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, len(bands), sharey=True)
    for panel, (kind, band) in zip(panels, bands.items(), strict=True):
        colour = "tab:blue" if kind == "embedded" else "tab:orange"
        panel.plot(band.x_m, band.fine, "k.:", lw=0.7)
        panel.plot(band.x_m, band["mean"], color=colour)
        panel.fill_between(band.x_m, band.q025, band.q975, color=colour, alpha=0.35, lw=0)
        title = f"{kind}: band holds {figures[kind]['held_out']['coverage']:.0%}"
        panel.set(title=title, xlabel="distance from the inlet (m)")
    panels[0].set_ylabel("wall pressure (kPa)")
    entries = ["fine model, held-out test", "coarse model, calibrated", "95%"]
    figure.legend(
        [*panels[-1].lines, *panels[-1].collections], entries, loc="outside lower center", ncols=3
    )
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
