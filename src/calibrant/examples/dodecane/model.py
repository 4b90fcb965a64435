"""Ignition of n-dodecane in air at constant volume, by a two-step global mechanism:

    C12H26 + 12.5 O2 -> 12 CO + 13 H2O    A exp(-E/RT) [C12H26]^0.25 [O2]^1.25
    CO + 0.5 O2 -> CO2                    Westbrook and Dryer's rate, not calibrated

Heats of reaction and heat capacities are constant, and CO2 does not dissociate. Rates are in
mol, cm and s. Your own mechanism, or a call to your own solver, replaces `ignition_delay`.
"""

from itertools import pairwise

import numpy as np

R = 8.314462e-3  # kJ/(mol K)
FUEL_HEAT, CO_HEAT = 4270.0, 278.0  # kJ/mol, of each step
AIR_CV, FUEL_CV = 0.0255, 0.56  # kJ/(mol K)
RISES = 400 * np.linspace(0, 1, 9) ** 1.25  # K; the mixture has ignited at the last


def ignition_delay(temperature_K, nominal_pressure_bar, equivalence_ratio, ln_a, energy):
    """In microseconds. `energy` is in kJ/mol.

    Stepping in temperature, not time, lets every run take the same few steps at once. Each is an
    implicit midpoint step for the CO, which is the stiff part.
    """
    fuel_share = equivalence_ratio / (equivalence_ratio + 18.5 / 0.21)
    moles = nominal_pressure_bar * 1e-4 / (R * temperature_K)  # per cm3
    fuel, oxygen = moles * fuel_share, moles * 0.21 * (1 - fuel_share)
    capacity = moles * (AIR_CV + fuel_share * (FUEL_CV - AIR_CV))

    time = burnt = co2 = 0.0
    co2_per_heat = 0.0  # as in the last step: the guess for the middle of the next
    for low, high in pairwise(RISES):
        heat, rt = capacity * (high - low), R * (temperature_K + (low + high) / 2)
        mid_co2 = co2 + co2_per_heat * heat / 2
        mid_burnt = burnt + (1 - CO_HEAT * co2_per_heat) * heat / (2 * FUEL_HEAT)
        mid_oxygen = oxygen - 12.5 * mid_burnt - 0.5 * mid_co2
        oxygen_root = np.sqrt(np.sqrt(mid_oxygen))
        fuel_rate = np.exp(ln_a - energy / rt) * np.sqrt(np.sqrt(fuel - mid_burnt))
        fuel_rate *= mid_oxygen * oxygen_root
        co_decay = 3.98e14 * np.exp(-167.4 / rt) * np.sqrt(13 * mid_burnt) * oxygen_root

        # The two steps together release `heat`: a quadratic in the fuel that burns meanwhile.
        co, ratio = 12 * burnt - co2, co_decay / fuel_rate
        square = ratio * (FUEL_HEAT / 2 + 6 * CO_HEAT)
        linear = FUEL_HEAT + ratio * (CO_HEAT * co - heat / 2)
        step = 2 * heat / (linear + np.sqrt(linear**2 + 4 * square * heat))

        co2_per_heat = (1 - FUEL_HEAT * step / heat) / CO_HEAT
        time, burnt, co2 = time + step / fuel_rate, burnt + step, co2 + co2_per_heat * heat
    return 1e6 * time
