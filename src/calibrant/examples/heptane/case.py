"""n-Heptane across facilities: one pooled fit against a population, on facilities not yet seen.

The real data are the n-heptane files of the ChemKED database (pr-omethe-us/ChemKED-database on
GitHub, CC BY 4.0). Give the folder of an ignition_delays.csv that holds them in the columns of
the synthetic file here. Each published study counts as one facility.
"""

import sys
from pathlib import Path
from pprint import pprint

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import calibrant

DATA = "ignition_heptane"
HERE = Path(__file__).parent
DELAY = "ignition_delay_us"
COOLEST = 1100  # K, as in study.toml
COLOURS = {"hierarchical": "lightsteelblue", "none": "orange"}


def run(data=None, small=False):
    shots = pd.read_csv(Path(data or HERE) / "ignition_delays.csv")
    shots["shot"] = (shots.index + 1).astype(str)
    shots = shots[shots.temperature_K >= COOLEST]
    study = calibrant.Study.from_file(HERE / "study.toml").updated(
        data={"table": shots, "test": "shot"}, sampler={"ess": 200 if small else 1000}
    )
    names, count = sorted(set(shots.study)), 2 if small else 4
    folds = [{"study": names[n::count]} for n in range(count)]
    figures, summaries = {"shots": len(shots), "facilities": len(names)}, {}
    for kind, treated in {"none": study.changed(model_error="none"), "hierarchical": study}.items():
        whole = calibrant.calibrate(treated).summary
        parts = [calibrant.calibrate(treated.changed(validation={"holdout": x})) for x in folds]
        unseen = pd.concat(each.validation for each in parts)
        summaries[kind] = [whole, *(each.summary for each in parts)]
        unknowns = whole["parameters"] | whole["model_error_parameters"]
        figures[kind] = {
            "estimates": {name: (each["mean"], each["sd"]) for name, each in unknowns.items()},
            "largest_shift": largest_shift(*summaries[kind]),
            "known_facility_coverage": whole["validation"][DELAY]["coverage"],
            "new_facility": scores(unseen, shots),
            "findings": [(each["code"], each["subject"]) for each in whole["findings"]],
            "converged": all(each["converged"] for each in summaries[kind]),
        }
    return figures, draw(summaries, "measured" if data else "synthetic")


def scores(unseen, shots):
    facility = unseen.test.map(shots.set_index("shot").study).to_numpy()
    covered = unseen.measured.between(unseen.q025, unseen.q975)
    return {
        "coverage": float(covered.mean()),
        "least_covered": covered.groupby(facility).mean().nsmallest(2).to_dict(),
        "interval_factor": float(np.sqrt(unseen.q975 / unseen.q025).median()),
        "log_density": float(unseen.log_density.mean()),
        "log_density_by_facility": float(unseen.log_density.groupby(facility).mean().mean()),
    }


def largest_shift(whole, *parts):
    """How far leaving some facilities out moves each parameter, in the sds of that smaller fit."""
    return {
        name: max(
            abs(own["mean"] - full["mean"]) / own["sd"]
            for own in (part["parameters"][name] for part in parts)
        )
        for name, full in whole["parameters"].items()
    }


def draw(summaries, origin):
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    labels = {"reference_delay": "reference delay (µs)", "energy": "activation energy (kJ/mol)"}
    groups = summaries["hierarchical"][0]["hierarchy"]["groups"]
    panels = figure.subplots(1, 2, sharey=True)
    for panel, (name, label) in zip(panels, labels.items(), strict=True):
        own = pd.DataFrame({group: each[name] for group, each in groups.items()}).T
        errors = [own["mean"] - own.q025, own.q975 - own["mean"]]
        panel.errorbar(own["mean"], own.index, None, errors, "k.", label="each facility, 95%")
        for kind, colour in COLOURS.items():
            centre = summaries[kind][0]["parameters"][name]
            legend = "none: the one value, 95%" if kind == "none" else f"{kind}: the centre, 95%"
            panel.axvspan(centre["q025"], centre["q975"], fc=colour, alpha=0.7, label=legend)
        panel.set_xlabel(label)
    panels[0].set_xscale("log")
    panels[0].invert_yaxis()
    figure.suptitle(f"n-Heptane above {COOLEST} K, {origin}", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


if __name__ == "__main__":
    figures, figure = run(*sys.argv[1:2])
    pprint(figures, sort_dicts=False)
    figure.savefig(HERE / "figure.png")
