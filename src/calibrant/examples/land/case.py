"""A land model with and without embedded error: the fit, an unobserved output and a second site.

The real data are monthly FLUXNET2015 means (Pastorello et al., Scientific Data 7, 225, 2020) of
AmeriFlux towers US-UMB and US-Bar. Give the folder of monthly_us_umb.csv and monthly_us_bar.csv,
with the columns of towers.csv, but `year` and `month` for `time`, and no `tower_` before `gpp`.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import calibrant

DATA = "flux_us_umb"
HERE = Path(__file__).parent
HEAT, GPP, TOWER_GPP = "latent_heat_W_m2", "gpp_gC_m2_day", "tower_gpp_gC_m2_day"
PARTS = ["posterior", "model_error", "emulator", "noise"]


def run(data=None, small=False):
    months = real_towers(Path(data)) if data else pd.read_csv(HERE / "towers.csv")
    first, second = months.site.unique()
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"table": months}, validation={"holdout": [second]}
    )
    if small:
        rough = {"kind": "pc", "order": 3, "runs": 60, "design": "lhs"}
        study = study.changed(emulator=rough, sampler={"ess": 100})
    views = {
        "fitted": (first, HEAT, HEAT),
        "unobserved": (first, GPP, TOWER_GPP),
        "second site": (second, HEAT, HEAT),
    }
    figures, bands = {}, {}
    for kind, treated in {"none": study.changed(model_error="none"), "embedded": study}.items():
        result = calibrant.calibrate(treated)
        # Not `predict`, which would warn that the second site's weather is beyond the first's.
        predicted = pd.DataFrame(result.predictions(months).columns)
        figures[kind] = describe(result.summary)
        for view, (site, output, column) in views.items():
            band = predicted[predicted.output == output].assign(
                site=months.site.to_numpy(), tower=months[column].to_numpy()
            )
            bands[kind, view] = band[band.site == site]
            figures[kind][view] = score(bands[kind, view])
    return figures, draw(figures, bands, views, "tower" if data else "synthetic tower")


def real_towers(folder):
    table = pd.concat(pd.read_csv(folder / f"monthly_us_{site}.csv") for site in ("umb", "bar"))
    table = table.rename(columns={GPP: TOWER_GPP}).assign(
        time=table.year + (table.month - 0.5) / 12
    )
    return table[table.year >= 2007]  # the years that both have


def describe(summary):
    unknowns = summary["parameters"] | summary["model_error_parameters"]
    return {
        "estimates": {name: (each["mean"], each["sd"]) for name, each in unknowns.items()},
        "surrogate": summary["emulator"],
        "findings": sorted({each["code"] for each in summary["findings"]}),
        "converged": summary["converged"],
    }


def score(band):
    """`summer` is May to September, when there are leaves."""
    error, inside = band["mean"] - band.tower, band.tower.between(band.q025, band.q975)
    summer = (band.time % 1).between(4 / 12, 9 / 12)
    variance = band.sd.pow(2).sum()
    return {
        "rmse": float(np.sqrt(error.pow(2).mean())),
        "summer_bias": float(error[summer].mean()),
        "summer_coverage": float(inside[summer].mean()),
        "winter_coverage": float(inside[~summer].mean()),
        "shares": {part: float(band[f"sd_{part}"].pow(2).sum() / variance) for part in PARTS},
    }


def draw(figures, bands, views, origin):
    figure = Figure(figsize=(8, 4.3), layout="constrained")
    panels = figure.subplots(len(views), sharex=True)
    for panel, (view, (site, output, _)) in zip(panels, views.items(), strict=True):
        wide, plain = (bands[kind, view][:48] for kind in ("embedded", "none"))
        panel.fill_between(wide.time, wide.q025, wide.q975, color="tab:blue", alpha=0.35, lw=0)
        panel.fill_between(plain.time, plain.q025, plain.q975, fc="none", ec="tab:orange", lw=0.8)
        panel.plot(plain.time, plain.tower, "k.", markersize=4)
        held = (f"{each[view]['summer_coverage']:.0%} {kind}" for kind, each in figures.items())
        title = f"{view.capitalize()} ({site}). Summer months in the band: {', '.join(held)}"
        panel.set_title(title, loc="left", fontsize="medium")
        panel.set_ylabel("latent heat\n(W/m²)" if output == HEAT else "GPP\n(gC/m²/day)")
    panels[-1].set_xlabel("year")
    panels[-1].locator_params(axis="x", integer=True)
    figure.legend(["embedded, 95%", "none, 95%", origin], loc="outside lower center", ncols=3)
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
