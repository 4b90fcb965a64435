"""The usual correlation for ignition of n-heptane above 1100 K: Arrhenius times power laws.

Your own correlation, or a call to your own kinetics solver, replaces `ignition_delay`.
"""

import numpy as np

R = 8.314462e-3  # kJ/(mol K)


def ignition_delay(
    temperature_K,
    pressure_bar,
    fuel_mole_fraction,
    o2_mole_fraction,
    reference_delay,
    energy,
    pressure_order,
    fuel_order,
    oxygen_order,
):
    """In microseconds. `reference_delay` is that at 1300 K and 5 bar, with 1% fuel and 11% O2."""
    return reference_delay * np.exp(
        energy / R * (1 / temperature_K - 1 / 1300)
        + pressure_order * np.log(pressure_bar / 5)
        + fuel_order * np.log(fuel_mole_fraction / 0.01)
        + oxygen_order * np.log(o2_mole_fraction / 0.11)
    )
