"""Makes towers.csv: a synthetic stand-in for the monthly means of two flux towers."""

from pathlib import Path

import numpy as np
import pandas as pd
from model import forest

YEARS = 6


def tower(site, canopy, rain, rng):
    time = 2007 + (np.arange(12 * YEARS) + 0.5) / 12
    summer, sun = (-np.cos(2 * np.pi * (time - lag)) for lag in (0.06, -0.03))
    temperature = rng.normal(7 + 13 * summer, 2)
    weather = {
        "time": time,
        "air_temperature_degC": temperature,
        "shortwave_in_W_m2": (155 + 110 * sun) * rng.lognormal(0, 0.08, time.size),
        "vapour_pressure_deficit_hPa": rng.lognormal(0.9 + 0.06 * temperature, 0.15),
        "precipitation_mm_day": rng.gamma(4, rain / 4, time.size),
    }
    # What the model lacks: stomata that close in dry air, good and bad years, shifting leaf dates.
    closing = (weather["vapour_pressure_deficit_hPa"] / 6) ** -0.3
    vigour = rng.lognormal(0, 0.1, YEARS).repeat(12)
    leaf_out = rng.normal(12, 1, YEARS).repeat(12) + 2 * np.sin(2 * np.pi * time)
    true = forest(
        **weather, canopy=canopy * closing * vigour, ground=0.15, leaf_out=leaf_out, storage=250
    )
    measured = {
        "latent_heat_W_m2": rng.normal(true["latent_heat_W_m2"], 2),
        "tower_gpp_gC_m2_day": rng.normal(true["gpp_gC_m2_day"], 0.2),
    }
    return pd.DataFrame({"site": site, **weather, **measured}).round(3)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table = pd.concat([tower("first", 1.0, 2.0, rng), tower("second", 0.7, 3.3, rng)])
    table.to_csv(Path(__file__).with_name("towers.csv"), index=False)
