"""Makes wall_pressure.csv, which is synthetic: the finer model, read at taps with 1 kPa of noise.

It marches the steady two-dimensional Euler equations down the duct. Unlike the coarse model it has
the injector as a ramp, whose shock reflects from wall to wall, and more heat near the lower wall.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from model import (
    DIVERGENCE,
    FUEL_HEAT,
    GAMMA,
    HEIGHT,
    INJECTOR,
    TOTAL_ENTHALPY,
    burnt,
    inflow,
    supersonic_speed,
)

TRUE = {"efficiency": 0.8, "mixing_length": 0.15}
TESTS = [(2.8, 0.1), (3.2, 0.2), (3.0, 0.15)]  # Mach number and equivalence ratio
TAPS = np.linspace(0.02, 0.6, 30)
RAMP = 0.002  # m high: it rises over 30 mm and falls over 60


def upper_wall_pressure(taps, mach, equivalence_ratio, ramp=RAMP, cells=200):
    x = np.linspace(0, taps[-1], round(1.5 * cells * taps[-1] / HEIGHT))
    lower = np.interp(x - INJECTOR, [0, 0.03, 0.09], [0, ramp, 0])
    gap = HEIGHT + DIVERGENCE * x - lower
    across, step = np.linspace(0, 1, cells + 1), x[1]
    near_wall = 1 + 0.3 * np.cos(np.pi * (across[1:] + across[:-1]) / 2)
    heat = FUEL_HEAT * equivalence_ratio * np.diff(burnt(x, **TRUE))
    mass, momentum = inflow(mach)
    # What crosses each cell: mass, momentum along and across the duct, and energy.
    flow = np.outer([mass, momentum, 0, mass * TOTAL_ENTHALPY], np.full(cells, HEIGHT / cells))
    wall = []
    for i in range(len(x) - 1):
        flux = flow * cells / gap[i]
        impulse, v, enthalpy = flux[1:] / flux[0]
        u = supersonic_speed(impulse, enthalpy - v**2 / 2)
        pressure = flux[0] * (impulse - u)
        upward = v / u * (flux - np.outer([0, 1, 0, 0], pressure)) + np.outer(
            [0, 0, 1, 0], pressure
        )
        slope = (lower[i + 1] - lower[i] + across * (gap[i + 1] - gap[i])) / step
        steepest = (np.abs(v / u) + (flux[0] * u / (GAMMA * pressure) - 1) ** -0.5).max()
        faces = np.empty((4, cells + 1))  # Rusanov's fluxes; a wall only pushes
        faces[:, 1:-1] = (upward[:, 1:] + upward[:, :-1] - steepest * np.diff(flux)) / 2
        faces[:, 1:-1] -= slope[1:-1] * (flux[:, 1:] + flux[:, :-1]) / 2
        for end in (0, -1):
            faces[:, end] = pressure[end] * np.array([0, -slope[end], 1, 0])
        flow -= step * np.diff(faces)
        flow[3] += flow[0] * near_wall * heat[i]
        wall.append(pressure[-1])
    return np.interp(taps, x[:-1], wall)


if __name__ == "__main__":
    rng, tests = np.random.default_rng(0), []
    for test, (mach, ratio) in enumerate(TESTS, 1):
        inputs = {"test": test, "mach": mach, "equivalence_ratio": ratio, "x_m": TAPS}
        read = rng.normal(upper_wall_pressure(TAPS, mach, ratio), 1)
        tests.append(pd.DataFrame({**inputs, "pressure_kPa": read}).round(2))
    pd.concat(tests).to_csv(Path(__file__).with_name("wall_pressure.csv"), index=False)
