"""As data grow, the posterior's share of the uncertainty vanishes and model error is left."""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
from matplotlib.figure import Figure
from model import measure, truth

import calibrant

HERE = Path(__file__).parent
GRID = np.linspace(-0.99, 0.99, 100)
PARTS = {"sd_model_error": "model error", "sd_posterior": "posterior"}


def run(data=None, small=False):
    if data is not None:
        raise calibrant.InputError("This case makes its own data.", "Give no folder.")
    study = calibrant.Study.from_file(HERE / "study.toml")
    study = study.changed(sampler={"ess": 200 if small else 1000})
    curve = truth(GRID)
    nearest = np.polynomial.Polynomial.fit(GRID, curve, 2)(GRID)
    figures, bands = {"least_error": float(np.std(curve - nearest)), "counts": {}}, {}
    for count in (50, 300) if small else (50, 100, 300, 1000):
        result = calibrant.calibrate(study.updated(data={"table": measure(count)}))
        band = bands[count] = result.predict({"x": GRID}, noise=False)
        figures["counts"][count] = {
            **{part: float(np.sqrt(np.mean(band[part] ** 2))) for part in PARTS},
            "truth_covered": float(np.mean((band.q025 <= curve) & (curve <= band.q975))),
            "converged": result.summary["converged"],
        }
    return figures, draw(figures, bands)


def draw(figures, bands):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    few, many, trend = figure.subplots(1, 3)
    for axes, count in ((few, 50), (many, max(bands))):
        band = bands[count]
        for part, label in PARTS.items():
            axes.fill_between(GRID, -2 * band[part], 2 * band[part], alpha=0.5, label=label)
        axes.plot(GRID, truth(GRID) - band["mean"], "k--", label="truth")
        axes.set(title=f"{count} measurements", xlabel="x", ylim=(-1.8, 1.8))
    few.set_ylabel("y − predicted mean, with ±2 sd")
    few.legend(loc="upper center")
    for part, label in PARTS.items():
        sds = [each[part] for each in figures["counts"].values()]
        trend.loglog(list(bands), sds, "o-", label=label)
    trend.axhline(figures["least_error"], color="k", linestyle="--", label="best quadratic's error")
    trend.set(xlabel="measurements", ylabel="sd of y, rms over x")
    trend.set_xticks(list(bands), map(str, bands))
    trend.set_yticks(levels := [0.01, 0.03, 0.1, 0.3], map(str, levels))
    trend.minorticks_off()
    trend.legend(loc="lower left", fontsize="small")
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
