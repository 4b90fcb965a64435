"""How often screening finds the active parameters among 36, and how often its intervals hold.

python benchmarks/screening.py [SEEDS]
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np

from calibrant.progress import Progress
from calibrant.study import Study
from calibrant.workflow.screening import screen

BUNDLE = Path(__file__).resolve().parents[1] / "workloads/bundle"
NAMES = [f"p{i}" for i in range(36)]


class Counter(Progress):
    runs = 0

    def say(self, message):
        if "took " in message:
            self.runs = int(message.split("took ")[1].split()[0].replace(",", ""))


def bundle(file, failing=0.0):
    """Five real multipliers, 15 faint ones and 16 inert ones."""
    model = runpy.run_path(BUNDLE / "model.py")["void_fraction"]
    base = Study.from_file(BUNDLE / file)

    def padded(**given):
        extra = [given.pop(name) - 1 for name in NAMES[:31]]
        broken = (1e4 * (sum(extra) + given["wall_drag"])) % 1 < failing
        factor = np.where(broken, np.nan, 1 + 2e-5 * sum(extra[:15]))
        return {name: factor * value for name, value in model(**given).items()}

    names = [*NAMES[:31], *base.parameters.names]
    study = base.changed(
        parameters={name: {"uniform": [0, 5], "nominal": 1} for name in names},
        simulator={"function": padded, "calling": "numpy"},
    )
    return study, set(base.parameters.names)


def regimes():
    """Two of the five active parameters each act in one test of 60."""

    def model(x, **p):
        rare = (abs(x - 0.305) < 0.005) * p["p7"]
        rare = rare + (abs(x - 0.61) < 0.005) * 4 * (p["p30"] - 0.5) ** 2
        return p["p1"] * np.exp(-x * p["p12"]) + x * p["p20"] + rare + 1e-3 * (p["p2"] + p["p3"])

    x = np.linspace(0, 1, 60)
    study = Study(
        parameters={name: {"uniform": [0, 1]} for name in NAMES},
        data={"table": {"x": x, "y": x}, "inputs": ["x"]},
        outputs={"y": {"noise": 0.05}},
        simulator={"function": model, "calling": "numpy"},
    )
    return study, {"p1", "p7", "p12", "p20", "p30"}


def report(title, study, active, seeds, store):
    reference = screen(study.changed(emulator="none"), method="morris", store=store)
    truth = {row["parameter"]: row["effect"] for row in reference}
    exact, lost, runs, held = 0, 0, [], []
    for seed in range(seeds):
        counter = Counter()
        rows = screen(study.changed(seed=seed), runs=400, store=store, progress=counter)
        kept = {row["parameter"] for row in rows if row["keep"]}
        exact, lost = exact + (kept == active), lost + bool(active - kept)
        runs.append(counter.runs)
        held += [
            row["effect_low"] <= truth[row["parameter"]] <= row["effect_high"]
            for row in rows
            if row["parameter"] in active and row["effect_high"] is not None
        ]
    print(
        f"{title}: exactly right in {exact} of {seeds}, lost one in {lost}, "
        f"{min(runs)} to {max(runs)} runs, intervals held {np.mean(held):.0%}"
    )


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 50
    cases = {"regimes": regimes()}
    if BUNDLE.exists():
        cases["bundle, 19 tests"] = bundle("exact.toml")
        cases["bundle, 78 tests"] = bundle("koh.toml")
        cases["bundle, 19 tests, 10% of runs fail"] = bundle("exact.toml", 0.1)
    with tempfile.TemporaryDirectory() as folder:
        for title, case in cases.items():
            report(title, *case, count, folder)
