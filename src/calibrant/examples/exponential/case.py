"""Without model error, more data make a wrong model more certain."""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
from matplotlib.figure import Figure
from model import measure, truth

import calibrant

HERE = Path(__file__).parent
GRID = np.linspace(-0.95, 0.95, 96)
SHOWN = 50  # the count whose fits are drawn
COLOURS = {"none": "tab:orange", "embedded": "tab:blue"}


def run(data=None, small=False):
    if data is not None:
        raise calibrant.InputError("This case makes its own data.", "Give no folder.")
    study = calibrant.Study.from_file(HERE / "study.toml")
    studies = {"none": study.changed(model_error="none"), "embedded": study}
    figures, bands = {kind: {} for kind in studies}, {}
    for count in (SHOWN, 200) if small else (SHOWN, 100, 200, 1000):
        for kind, each in studies.items():
            result = calibrant.calibrate(each.updated(data={"table": measure(count)}))
            band = bands[kind, count] = result.predict({"x": GRID}, noise=False)
            inside = (band.q025 <= truth(GRID)) & (truth(GRID) <= band.q975)
            figures[kind][count] = {
                "truth_covered": float(inside.mean()),
                "sd": rms(band.sd),
                "error": rms(band["mean"] - truth(GRID)),
                "findings": sorted({each["code"] for each in result.summary["findings"]}),
                "converged": result.summary["converged"],
            }
    return figures, draw(figures, bands)


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


def draw(figures, bands):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    *fits, trend = figure.subplots(1, 3)
    for axes, (kind, colour) in zip(fits, COLOURS.items(), strict=True):
        band = bands[kind, SHOWN]
        axes.fill_between(GRID, band.q025, band.q975, color=colour, alpha=0.4, label="95% band")
        axes.plot(GRID, truth(GRID), "k--", label="truth")
        axes.plot("x", "y", "k.", data=measure(SHOWN), markersize=4, label="synthetic data")
        axes.set(title=f"{kind}, {SHOWN} measurements", xlabel="x", ylabel="y", ylim=(-1.8, 2.6))
        axes.legend(loc="upper left")
        covered = [100 * each["truth_covered"] for each in figures[kind].values()]
        trend.semilogx(list(figures[kind]), covered, "o-", color=colour, label=kind)
    trend.set(xlabel="measurements", ylabel="truth inside the band (% of x)", ylim=(0, 104))
    trend.set_xticks(list(figures["none"]), map(str, figures["none"]))
    trend.minorticks_off()
    trend.legend()
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
