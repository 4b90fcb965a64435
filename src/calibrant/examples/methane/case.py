"""One step against GRI-Mech 3.0, with no noise: is the fit centred, and as wide as its misfit?

The delays are synthetic (make_data.py). For your own, give the folder of an ignition_delays.csv
with the same columns.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import calibrant

HERE = Path(__file__).parent
DELAY, INPUTS = "ignition_delay_ms", ["temperature_K", "equivalence_ratio"]


def run(data=None, small=False):
    delays = pd.read_csv(Path(data or HERE) / "ignition_delays.csv")
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"table": delays}, sampler={"ess": 200 if small else 1000}
    )
    figures, fits = {}, {}
    for likelihood in ["abc"] if small else ["abc", "marginal"]:
        result = calibrant.calibrate(study.updated(model_error={"likelihood": likelihood}))
        fit = fits[likelihood] = at_map(result, delays)
        summary = result.summary
        figures[likelihood] = {
            "parameters": {name: (x["mean"], x["sd"]) for name, x in summary["parameters"].items()},
            "mean_misfit": float(fit.misfit.mean()),
            "rms_misfit": float(np.sqrt(np.mean(fit.misfit**2))),
            "rms_sd": float(np.sqrt(np.mean(fit.sd**2))),
            "misfit_follows_ratio": float(fit.misfit.corr(np.log(fit.equivalence_ratio))),
            "misfit_by_ratio": fit.groupby("equivalence_ratio").misfit.mean().to_dict(),
            "coverage": summary["validation"][DELAY]["coverage"],
            "findings": sorted({each["code"] for each in summary["findings"]}),
            "converged": summary["converged"],
        }
    return figures, draw(fits["abc"])


def at_map(result, delays):
    """The prediction's centre, sd and misfit in the log delay, which is all but Gaussian."""
    low, high = np.log(result.predict(delays[INPUTS], at_map=True)[["q025", "q975"]].to_numpy().T)
    centre = (low + high) / 2
    return delays.assign(
        centre=centre, sd=(high - low) / (2 * 1.96), misfit=np.log(delays[DELAY]) - centre
    )


def draw(fit):
    figure = Figure(figsize=(9, 4), layout="constrained")
    delays, misfits = figure.subplots(1, 2)
    temperatures = np.unique(fit.temperature_K)
    for temperature in temperatures[::3]:
        own = fit[fit.temperature_K == temperature].sort_values("equivalence_ratio")
        x, edges = own.equivalence_ratio, np.exp([own.centre - own.sd, own.centre + own.sd])
        delays.semilogy(x, own[DELAY], "k.")
        delays.plot(x, np.exp(own.centre), color="tab:blue")
        delays.fill_between(x, *edges, color="tab:blue", alpha=0.3, lw=0)
        delays.text(x.mean(), 1.25 * edges[1].mean(), f"{temperature:g} K", ha="center")
    delays.set(xlabel="equivalence ratio", ylabel="ignition delay (ms)")
    delays.margins(y=0.1)
    labels = ["GRI-Mech 3.0", "one step, at the MAP", "±1 sd of model error"]
    figure.legend(labels, loc="outside lower center", ncols=3)

    sd = fit.groupby("temperature_K").sd.mean()
    misfits.fill_between(sd.index, -sd, sd, color="tab:blue", alpha=0.3, lw=0)
    misfits.axhline(0, color="tab:blue")
    dots = misfits.scatter(fit.temperature_K, fit.misfit, 18, fit.equivalence_ratio, cmap="copper")
    misfits.set(xlabel="initial temperature (K)", ylabel="ln (detailed delay / one-step delay)")
    figure.colorbar(dots, label="equivalence ratio")
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
