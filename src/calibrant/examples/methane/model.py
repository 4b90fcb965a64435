"""Ignition of methane in air at 1 atm, by one global step:

    CH4 + 2 O2 -> CO2 + 2 H2O    A exp(-E/RT) [CH4] [O2]

The heat of reaction and the heat capacities are constant. Rates are in mol, cm and s. Your own
reduced mechanism replaces `ignition_delay`.
"""

import numpy as np

R = 8.314462e-3  # kJ/(mol K)
PRESSURE = 1.01325e-4  # kJ/cm3
HEAT = 802.0  # kJ/mol
AIR_CP, FUEL_CP = 0.034, 0.082  # kJ/(mol K)
IGNITION_RISE = 400  # K
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)


def ignition_delay(temperature_K, equivalence_ratio, ln_a, energy):
    """In milliseconds. `energy` is in kJ/mol.

    With one step, the temperature fixes the composition, so the delay is the integral of dt/dT.
    """
    fuel = equivalence_ratio / (equivalence_ratio + 2 / 0.21)
    oxygen, capacity = 0.21 * (1 - fuel), AIR_CP + fuel * (FUEL_CP - AIR_CP)
    time = 0.0
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        rise = IGNITION_RISE * (1 + node) / 2
        rt, burnt = R * (temperature_K + rise), capacity * rise / HEAT
        heating = HEAT / capacity * (fuel - burnt) * (oxygen - 2 * burnt) * PRESSURE / rt
        time = time + weight * IGNITION_RISE / 2 / heating * np.exp(energy / rt - ln_a)
    return 1e3 * time
