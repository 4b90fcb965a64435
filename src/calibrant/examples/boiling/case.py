"""Subcooled boiling, with and without model error: held-out tests, and two halves of the data.

The real data are those of Bartolomey et al., Teploenergetika no. 3 (1982), as the OpenSTREAM
database (+Bartolomey/+src/Bartolomey.xml, MIT licence) read them from NUREG/IA-0025. Give the
folder of a void_profiles.csv that holds them in the columns of the synthetic file here.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
from matplotlib.figure import Figure

import calibrant

DATA = "boiling_void"
HERE = Path(__file__).parent
COLOURS = {"none": "tab:orange", "koh": "tab:blue"}


def run(data=None, small=False):
    file = Path(data or HERE).absolute() / "void_profiles.csv"
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"file": file}, sampler={"ess": 200 if small else 1000}
    )
    figures, scored = {}, {}
    for kind in COLOURS:
        treated = study.changed(model_error=kind)
        result = calibrant.calibrate(treated)
        scored[kind], summary = result.validation, result.summary
        labels = sorted(summary["tests"]["calibration"] + summary["tests"]["holdout"], key=int)
        # Honest intervals from two halves of one campaign should overlap.
        halves = [
            calibrant.calibrate(treated.changed(validation={"holdout": others})).summary
            for others in (() if small else (labels[1::2], labels[::2]))
        ]
        figures[kind] = {
            "parameters": estimates(summary),
            "noise": summary["model_error_parameters"]["void_fraction.noise"]["mean"],
            "held_out": summary["validation"]["void_fraction"],
            "halves": list(map(estimates, halves)),
            "sds_between_halves": gaps(*map(estimates, halves)) if halves else None,
            "findings": sorted({each["code"] for each in summary["findings"]}),
            "converged": all(each["converged"] for each in (summary, *halves)),
        }
    return figures, draw(figures, scored, "measured" if data else "synthetic")


def estimates(summary):
    return {name: (each["mean"], each["sd"]) for name, each in summary["parameters"].items()}


def gaps(one, other):
    return {
        name: float(abs(mean - other[name][0]) / np.hypot(sd, other[name][1]))
        for name, (mean, sd) in one.items()
    }


def draw(figures, scored, origin):
    figure = Figure(figsize=(9, 4), layout="constrained")
    names = list(figures["koh"]["parameters"])
    panels = figure.subplot_mosaic([["tests", "tests", name] for name in names])
    tests, points = panels["tests"], scored["koh"].assign(at=scored["koh"].index)
    for _, own in points.groupby("test", sort=False):
        tests.fill_between(own.index, own.q025, own.q975, color=COLOURS["koh"], alpha=0.35, lw=0)
        band = scored["none"].loc[own.index]
        tests.fill_between(own.index, band.q025, band.q975, fc="none", ec=COLOURS["none"])
        tests.plot(own.index, own.nominal, "k:")
        tests.plot(own.index, own.measured, "k.", markersize=4)
    middles = points.groupby("test", sort=False)["at"].mean()
    tests.set_xticks(middles, [f"test {label}" for label in middles.index])
    tests.set(xlabel="held-out points, in order along the tube", ylabel="void fraction")
    entries = ["koh, 95%", "none, 95%", "nominal model", origin]
    tests.legend(entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
    for name in names:
        for row, (kind, colour) in enumerate(COLOURS.items()):
            whole, halves = figures[kind]["parameters"], figures[kind]["halves"]
            for fit, shift, marker in zip([whole, *halves], (-0.25, 0, 0.25), "o||", strict=False):
                mean, sd = fit[name]
                panels[name].errorbar(mean, row + shift, xerr=2 * sd, marker=marker, color=colour)
        panels[name].set_yticks([0, 1], COLOURS)
        panels[name].set(xlabel=f"{name} multiplier", ylim=(1.5, -0.5))
    panels[names[0]].set_title("Main fit (●) and two halves, ±2 sd", fontsize="medium")
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
