"""Makes void_profiles.csv: a synthetic stand-in with the columns of the real measurements."""

from pathlib import Path

import numpy as np
import pandas as pd
from model import saturation, void_fraction

TESTS = 21


def profiles(rng, points=10):
    pressure, mass_flux, heat_flux = rng.uniform([3, 400, 400], [15, 2100, 2200], (TESTS, 3)).T
    onset_quality = -154 * heat_flux / (mass_flux * saturation(pressure)[2])
    quality = np.linspace(np.maximum(1.3 * onset_quality, -0.3), 0.05, points).T
    inputs = {
        "pressure_MPa": pressure,
        "mass_flux_kg_m2_s": mass_flux,
        "heat_flux_kW_m2": heat_flux,
    }
    table = pd.DataFrame({"test": np.arange(1, TESTS + 1), **inputs}).round(1)
    table = table.loc[table.index.repeat(points)]
    table["equilibrium_quality"] = quality.ravel().round(4)

    # What the model lacks: an onset that moves with the flow, and differs from test to test.
    onset = 1.2 * (mass_flux / 1000) ** 0.3 * rng.lognormal(0, 0.1, TESTS)
    true = void_fraction(
        **table.drop(columns="test"), onset=onset.repeat(points), spread=1.0, drift=1.5
    )
    return table.assign(void_fraction=rng.normal(true, 0.015).round(4))


if __name__ == "__main__":
    table = profiles(np.random.default_rng(0))
    table.to_csv(Path(__file__).with_name("void_profiles.csv"), index=False)
