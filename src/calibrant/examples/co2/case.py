"""One set of CO2 measurements, inverted with each of 14 transport models. Do their fluxes agree?

All of it is synthetic, so the true fluxes are known. To invert your own measurements with your own
responses, put them in sites.csv and run study.toml.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from make_data import responses, true_fluxes
from matplotlib.figure import Figure

import calibrant

HERE = Path(__file__).parent
MODELS = 14
COLOURS = {"none": "tab:orange", "noise inferred": "tab:green", "embedded": "tab:blue"}


def run(data=None, small=False):
    if data is not None:
        raise calibrant.InputError("This case makes its own data.", "Give no folder.")
    study = calibrant.Study.from_file(HERE / "study.toml")
    sites, true = pd.read_csv(HERE / "sites.csv"), pd.Series(true_fluxes())
    if small:  # the first five regions, with the others' fluxes and responses known
        known = {name: {"value": flux} for name, flux in true[5:].items()}
        study, true = study.updated(parameters=known), true[:5]
    exact = responses(0)
    summaries = {kind: [] for kind in COLOURS}
    for model in range(1, 1 + (4 if small else MODELS)):
        matrix = exact.assign(**responses(model)["to_" + true.index])
        own = study.updated(data={"table": sites.assign(**matrix)})
        studies = {
            "none": own.changed(model_error="none"),
            "noise inferred": own.changed(
                model_error="none", outputs={"anomaly_ppm": {"noise": "infer"}}
            ),
            "embedded": own,
        }
        for kind, treated in studies.items():
            summaries[kind].append(calibrant.calibrate(treated).summary)
    figures = {kind: describe(own, true) for kind, own in summaries.items()}
    return figures, draw(figures, summaries, true)


def fluxes(summaries, key):
    """[models, regions]"""
    return pd.DataFrame(
        {name: flux[key] for name, flux in each["parameters"].items()} for each in summaries
    )


def describe(summaries, true):
    mean, sd, low, high = (fluxes(summaries, key) for key in ("mean", "sd", "q025", "q975"))
    checks = pd.DataFrame(each["validation"]["anomaly_ppm"] for each in summaries)
    return {
        "spread_between_models": rms(mean.std()),
        "spread_by_region": mean.std().round(3).to_dict(),
        "posterior_sd": rms(sd),
        "error": rms(mean - true),
        "truth_covered": float(((low < true) & (true < high)).mean(axis=None)),
        "check_sites": checks[["rmse", "coverage"]].mean().to_dict(),
        "converged": all(each["converged"] for each in summaries),
    }


def rms(values):
    return float(np.sqrt(np.mean(np.square(values.to_numpy()))))


def draw(figures, summaries, true):
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    panel, regions = figure.subplots(), np.arange(len(true))
    for shift, (kind, colour) in zip((-0.25, 0, 0.25), COLOURS.items(), strict=True):
        errors = (fluxes(summaries[kind], "mean") - true).to_numpy()
        label = f"{kind}: models differ by {figures[kind]['spread_between_models']:.2f} (sd)"
        at = np.tile(regions + shift, len(errors))
        panel.plot(at, errors.ravel(), ".", color=colour, markersize=4, alpha=0.7, label=label)
    panel.axhline(0, color="black", lw=0.6)
    names = true.index.str.replace("_", " ").str.title()
    panel.set_xticks(regions, names, rotation=45, ha="right", rotation_mode="anchor")
    panel.set(ylabel="inferred less true flux (GtC/year)", xlim=(-0.6, len(true) - 0.4))
    panel.set_title("A dot for each synthetic transport model", fontsize="medium")
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", markerscale=2)
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
