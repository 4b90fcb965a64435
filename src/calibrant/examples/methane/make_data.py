"""Makes ignition_delays.csv: synthetic delays from GRI-Mech 3.0, with no noise.

It needs Cantera, which the `chemistry` extra installs. Your own detailed mechanism goes here.
"""

from itertools import product
from pathlib import Path

import cantera
import numpy as np
import pandas as pd
from model import IGNITION_RISE

TEMPERATURES = range(1000, 1301, 50)
RATIOS = [0.6, 0.8, 1.0, 1.2, 1.4, 1.6]


def detailed_delay(gas, temperature, ratio):
    """In milliseconds, at 1 atm."""
    gas.TP = temperature, cantera.one_atm
    gas.set_equivalence_ratio(ratio, "CH4", "O2:0.21, N2:0.79")
    reactor = cantera.IdealGasConstPressureReactor(gas, clone=False)
    network = cantera.ReactorNet([reactor])
    history = [(temperature, 0.0)]
    while temperature + IGNITION_RISE > reactor.T:
        time = network.step()
        history.append((reactor.T, time))
    return 1e3 * np.interp(temperature + IGNITION_RISE, *zip(*history[-2:], strict=True))


def delays(conditions):
    gas = cantera.Solution("gri30.yaml", transport_model=None)
    rows = [(*each, detailed_delay(gas, *each)) for each in conditions]
    return pd.DataFrame(rows, columns=["temperature_K", "equivalence_ratio", "ignition_delay_ms"])


if __name__ == "__main__":
    table = delays(product(TEMPERATURES, RATIOS))
    table.to_csv(Path(__file__).with_name("ignition_delays.csv"), index=False, float_format="%.5g")
