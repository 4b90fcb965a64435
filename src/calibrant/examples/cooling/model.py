"""A hot steel ball cools in a stream of air. The model leaves out radiation, so it is wrong."""

import numpy as np

AIR = 20.0  # °C
HEAT_CAPACITY = 12_000.0  # J/K for each square metre of surface


def temperature(start, air_speed, time, still_air, forced):
    """°C after `time` seconds. Heat transfer is `still_air + forced * sqrt(air_speed)` W/m²K."""
    transfer = still_air + forced * np.sqrt(air_speed)
    return AIR + (start - AIR) * np.exp(-transfer * time / HEAT_CAPACITY)
