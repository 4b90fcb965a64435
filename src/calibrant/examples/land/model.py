"""A reduced land surface: leaves that follow the warmth, over one bucket of soil water.

It stands in for a land model such as E3SM's. To use your own, name it under [simulator].
"""

import numpy as np

W_M2_PER_MM_DAY = 28.4  # the latent heat of that much water
DAYS = 30.4
WATER_USE = 9.5  # gC per kg of water at a deficit of 1 hPa; latent heat says nothing of it


def forest(
    time,
    air_temperature_degC,
    shortwave_in_W_m2,
    vapour_pressure_deficit_hPa,
    precipitation_mm_day,
    canopy,
    ground,
    leaf_out,
    storage,
):
    """Monthly means. The weather is one site's history, and the parameters broadcast against it."""
    temperature = air_temperature_degC
    slope = 2503 * np.exp(17.27 * temperature / (temperature + 237.3)) / (temperature + 237.3) ** 2
    demand = 0.65 * slope / (slope + 0.066) * shortwave_in_W_m2 / W_M2_PER_MM_DAY  # Makkink's
    # Leaves lag the air, in spring and in autumn.
    warmth = 0.6 * temperature + 0.4 * np.append(temperature[0], temperature[:-1])
    leaves = 1 / (1 + np.exp((leaf_out - warmth) / 3))
    by_leaves, by_ground = canopy * leaves * demand, ground * (1 - leaves) * demand
    wetness = bucket(DAYS * precipitation_mm_day, DAYS * (by_leaves + by_ground), storage)
    return {
        "latent_heat_W_m2": W_M2_PER_MM_DAY * wetness * (by_leaves + by_ground),
        "gpp_gC_m2_day": WATER_USE * wetness * by_leaves / np.sqrt(vapour_pressure_deficit_hPa),
    }


def bucket(rain, demand, storage):
    """The share of each month's demand that the soil meets. It starts full; all are in mm."""
    rain, demand, storage = np.broadcast_arrays(rain, demand, storage)
    wetness, water = np.empty(demand.shape), storage[..., 0]
    for month in range(demand.shape[-1]):
        at_hand = water + rain[..., month]
        wetness[..., month] = at_hand / np.hypot(at_hand, demand[..., month])
        water = np.minimum(at_hand - wetness[..., month] * demand[..., month], storage[..., month])
    return wetness
