"""Runs the solver outside a study, to make the data and to compare it with them."""

import subprocess
from pathlib import Path

import numpy as np

INPUTS = ["pressure", "flow", "power", "subcooling"]
VOIDS = ["void1", "void2", "void3", "void4"]
CARDS = {
    "liquid_htc": 1008,
    "subcooled_htc": 1012,
    "wall_drag": 1022,
    "bundle_drag": 1028,
    "vessel_drag": 1029,
}


def simulate(tests, **multipliers):
    """Void fractions in per cent, as [tests, levels]. Multipliers not named are nominal."""
    command = ["awk", "-f", Path(__file__).with_name("solver.awk")]
    cards = [f"{CARDS[name]} 3 {value}" for name, value in multipliers.items()]
    voids = []
    for inputs in tests[INPUTS].to_numpy():
        lines = [f"&inopts nSensCoefs={len(cards)} &end", *cards, " ".join(map(str, inputs)), ""]
        printed = subprocess.check_output(command, input="\n".join(lines), text=True)
        voids.append([float(line.split("=")[1]) for line in printed.splitlines()])
    return np.array(voids)
