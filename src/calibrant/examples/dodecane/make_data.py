"""Makes ignition_delays.csv: a synthetic stand-in for three series of shock-tube shots."""

from pathlib import Path

import numpy as np
import pandas as pd

# Pressure in bar, equivalence ratio, coolest and hottest shot in K, shots.
SERIES = [(20, 0.5, 750, 1200, 16), (20, 1.0, 725, 1050, 18), (15, 0.5, 725, 1275, 11)]


def true_delay(temperature, pressure, ratio):
    """Has what the mechanism lacks: a cool path, which slows as the gas gets hotter."""
    hot = 1800 * np.exp(15_000 * (1 / temperature - 1 / 1000)) * ratio**-0.5
    first_stage = 300 * np.exp(14_000 * (1 / temperature - 1 / 750))
    second_stage = 700 * np.exp(-4000 * (1 / temperature - 1 / 800)) / ratio
    return 20 / pressure / (1 / hot + 1 / (first_stage + second_stage))


def shots(rng):
    rows = [
        ("synthetic", temperature, pressure, ratio)
        for pressure, ratio, *temperatures in SERIES
        for temperature in np.linspace(*temperatures).round()
    ]
    inputs = ["temperature_K", "nominal_pressure_bar", "equivalence_ratio"]
    table = pd.DataFrame(rows, columns=["study", *inputs])
    true = true_delay(*table[inputs].to_numpy().T)
    return table.assign(ignition_delay_us=rng.lognormal(np.log(true), 0.12).round())


if __name__ == "__main__":
    table = shots(np.random.default_rng(0))
    table.to_csv(Path(__file__).with_name("ignition_delays.csv"), index=False)
