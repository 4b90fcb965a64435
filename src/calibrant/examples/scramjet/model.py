"""The coarse model of a scramjet-like duct: one-dimensional flow, with no shock waves.

The duct is synthetic. To use your own solver, name it under [simulator].
"""

import numpy as np

GAMMA = 1.3
HEIGHT, DIVERGENCE = 0.04, 0.02  # m at the inlet, and the slope of the upper wall
INJECTOR = 0.1  # m from the inlet
INLET_KPA, TOTAL_ENTHALPY, FUEL_HEAT = 50.0, 2.0, 2.9  # MJ per kg of air, stoichiometric
CELLS = 4


def inflow(mach):
    """The fluxes of mass and of momentum per unit area, in kPa and km/s."""
    speed = mach * np.sqrt((GAMMA - 1) * TOTAL_ENTHALPY / (1 + (GAMMA - 1) / 2 * mach**2))
    return INLET_KPA * GAMMA * mach**2 / speed, INLET_KPA * (1 + GAMMA * mach**2)


def supersonic_speed(impulse, enthalpy):
    """From the stream thrust and the total enthalpy, both per unit mass. Choked flow is sonic."""
    excess = np.maximum((GAMMA * impulse) ** 2 - 2 * (GAMMA**2 - 1) * enthalpy, 0)
    return (GAMMA * impulse + np.sqrt(excess)) / (GAMMA + 1)


def burnt(x, efficiency, mixing_length):
    return efficiency * -np.expm1(-np.maximum(x - INJECTOR, 0) / mixing_length)


def wall_pressure(x_m, mach, equivalence_ratio, efficiency, mixing_length, drag):
    """In kPa. `drag` is the share of the inlet's stream thrust that the injector takes."""
    mass, momentum = inflow(mach)

    def pressure(x, thrust):
        impulse = (thrust - drag * momentum * (x > INJECTOR)) / mass
        heat = FUEL_HEAT * equivalence_ratio * burnt(x, efficiency, mixing_length)
        speed = supersonic_speed(impulse, TOTAL_ENTHALPY + heat)
        return mass * (impulse - speed) / (1 + DIVERGENCE * x / HEIGHT)

    # Each tap has its own cells from the inlet, so that all are solved at once.
    step, thrust = x_m / CELLS, momentum
    push = step * DIVERGENCE / HEIGHT
    middle = INLET_KPA
    for cell in range(CELLS):
        middle = pressure((cell + 0.5) * step, thrust + push * middle / 2)
        thrust = thrust + push * middle
    return pressure(x_m, thrust)
