"""Makes ignition_delays.csv: a synthetic stand-in for the shots of twelve shock tubes."""

from pathlib import Path

import numpy as np
import pandas as pd
from model import ignition_delay

FACILITIES, SHOTS, NOISE = 12, 12, 0.15
COMMON = {"pressure_order": -0.6, "fuel_order": 0.6, "oxygen_order": -1.2}
DELAY, DELAY_SPREAD = 250, 0.3  # the population's median, and the sd of its log
ENERGY, ENERGY_SPREAD = 160, 20


def facility(name, rng):
    """Each has a delay and an activation energy of its own, and works in its own corner."""
    coolest, pressure, oxygen = rng.uniform([1100, 0.5, 0.03], [1350, 3.5, 0.21])
    ratio = rng.choice([0.5, 1, 2], SHOTS)
    inputs = {
        "temperature_K": np.sort(rng.uniform(coolest, coolest + 250, SHOTS)).round(),
        "pressure_bar": rng.lognormal(pressure, 0.3, SHOTS).round(2),
        "fuel_mole_fraction": (ratio * oxygen / 11).round(5),
        "o2_mole_fraction": round(oxygen, 4),
    }
    own = {
        "reference_delay": rng.lognormal(np.log(DELAY), DELAY_SPREAD),
        "energy": rng.normal(ENERGY, ENERGY_SPREAD),
    }
    delays = ignition_delay(**inputs, **own, **COMMON) * rng.lognormal(0, NOISE, SHOTS)
    return pd.DataFrame({"study": name, **inputs, "ignition_delay_us": delays.round(1)})


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table = pd.concat(facility(f"Synthetic {n + 1:02}", rng) for n in range(FACILITIES))
    table.to_csv(Path(__file__).with_name("ignition_delays.csv"), index=False)
