"""Makes sites.csv, and the responses of any number of transport models. All are synthetic.

Each model is the steady balance of zonal wind and eddy mixing on a sphere, plus the CO2 that a
boundary layer traps over a source. The measurements come from one more such model, number 0.
"""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
PPM_PER_GTC, NOISE = 0.47, 0.2
SITES = 100  # 77 to invert, and the rest to check
ROWS, COLUMNS = 18, 36
CENTRES = {  # degrees north and east
    "boreal_america": (60, -110),
    "temperate_america": (38, -95),
    "tropical_america": (0, -65),
    "south_america": (-28, -60),
    "north_africa": (15, 15),
    "south_africa": (-15, 25),
    "boreal_asia": (60, 110),
    "temperate_asia": (35, 90),
    "tropical_asia": (5, 110),
    "australia": (-25, 135),
    "europe": (52, 20),
    "north_pacific": (35, -175),
    "west_pacific": (0, 160),
    "east_pacific": (0, -120),
    "south_pacific": (-30, -140),
    "northern_ocean": (70, -20),
    "north_atlantic": (32, -45),
    "tropical_atlantic": (0, -25),
    "south_atlantic": (-30, -15),
    "southern_ocean": (-60, 60),
    "tropical_indian": (0, 70),
    "south_indian": (-30, 80),
}


def true_fluxes():
    """One draw from the study's priors."""
    priors = tomllib.loads((HERE / "study.toml").read_text("utf-8"))["parameters"]
    rng = np.random.default_rng(1000)
    return {name: rng.normal(*prior["normal"]) for name, prior in priors.items()}


def responses(model):
    """[sites, regions], in ppm above the global mean per GtC a year."""
    rng = np.random.default_rng(model)
    wind, mixing, barrier = rng.lognormal(np.log([50, 2.5, 1]), 0.3)  # rates per year
    trapped = rng.lognormal(np.log(0.1), 0.3, len(CENTRES))  # years
    edges = np.linspace(-1, 1, ROWS + 1)  # in the sine of latitude, so cells have equal areas
    latitude, sine = np.arcsin((edges[1:] + edges[:-1]) / 2), edges[1:-1]
    north, east = np.meshgrid(latitude, np.arange(COLUMNS) * 2 * np.pi / COLUMNS, indexing="ij")
    lat, lon = np.radians(list(CENTRES.values())).T[..., None, None]
    cosine = np.sin(lat) * np.sin(north) + np.cos(lat) * np.cos(north) * np.cos(lon - east)
    source = np.exp((cosine - 1) / 0.3**2).reshape(len(CENTRES), -1).T
    source = PPM_PER_GTC * (source / source.mean(axis=0) - 1)

    across = np.diff(np.eye(ROWS), axis=0) * ROWS / 2
    diffusion = mixing * (1 - sine**2) / (1 + 3 * barrier * np.exp(-((sine / 0.2) ** 2)))
    upwind = (np.eye(COLUMNS) - np.roll(np.eye(COLUMNS), -1, axis=1)) * COLUMNS / (2 * np.pi)
    speed = -wind * np.cos(4 * latitude)  # westerlies, and easterlies in the tropics
    loss = (
        np.kron(across.T * diffusion @ across, np.eye(COLUMNS))
        + np.kron(np.diag(speed.clip(min=0)), upwind)
        + np.kron(np.diag(-speed.clip(max=0)), upwind.T)
        + np.kron(np.diag(mixing / np.cos(latitude) ** 2), upwind.T @ upwind)
    )
    # Adding a constant to the matrix fixes the global mean at zero.
    field = np.linalg.solve(loss + 1 / len(loss), source) + trapped * source
    weight = 1.5 + np.sin(north.ravel())  # most sites are in the north
    cells = np.random.default_rng(1001).choice(len(field), SITES, False, weight / weight.sum())
    return pd.DataFrame(field[cells], columns=[f"to_{name}" for name in CENTRES]).round(3)


if __name__ == "__main__":
    fluxes = true_fluxes()
    true = responses(0) @ [fluxes[name] for name in CENTRES]
    measured = np.random.default_rng(1002).normal(true, NOISE).round(3)
    table = pd.DataFrame({"site": np.arange(1, SITES + 1), "anomaly_ppm": measured})
    table.join(responses(1)).to_csv(HERE / "sites.csv", index=False)
