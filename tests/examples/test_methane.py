import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from calibrant.examples.methane import model

FOLDER = Path(model.__file__).parent


def stiff_delay(temperature, ratio, ln_a, energy):
    """The same step, integrated in time, in mole fractions."""
    mixture = np.array([ratio, 2, 2 * 79 / 21])
    fuel, oxygen, _ = mixture / mixture.sum()
    changes = np.array([-1, -2, model.HEAT / (fuel * model.FUEL_CP + (1 - fuel) * model.AIR_CP)])

    def slopes(_, state):
        moles = 101_325 / (8.314462 * state[2]) / 1e6
        return changes * np.exp(ln_a - energy / (model.R * state[2])) * moles * state[0] * state[1]

    def ignited(_, state):
        return state[2] - temperature - model.IGNITION_RISE

    ignited.terminal = True
    start = [fuel, oxygen, temperature]
    solution = solve_ivp(slopes, (0, 1e9), start, "LSODA", events=ignited, rtol=1e-9, atol=1e-12)
    return 1e3 * solution.t_events[0][0]


def test_the_quadrature_agrees_with_a_stiff_solver():
    runs = np.random.default_rng(0).uniform([1000, 0.6, 28, 150], [1300, 1.6, 36, 280], (10, 4))
    expected = [stiff_delay(*run) for run in runs]
    assert model.ignition_delay(*runs.T) == pytest.approx(expected, rel=1e-4)


def test_cantera_gives_the_shipped_delays(monkeypatch):
    pytest.importorskip("cantera", reason="needs the chemistry extra")
    monkeypatch.setitem(sys.modules, "model", model)
    shipped = pd.read_csv(FOLDER / "ignition_delays.csv").to_numpy()[[0, 20, -1]]
    computed = runpy.run_path(str(FOLDER / "make_data.py"))["delays"](shipped[:, :2])
    assert computed.to_numpy() == pytest.approx(shipped, rel=1e-3)


def test_abc_is_centred_and_as_wide_as_its_misfit(case):
    abc = case("methane")["abc"]
    assert abc["converged"]
    assert abs(abc["mean_misfit"]) < 0.25 * abc["rms_misfit"]
    assert abc["rms_sd"] == pytest.approx(abc["rms_misfit"], rel=0.25)
    assert abc["coverage"] > 0.85
    assert abc["misfit_follows_ratio"] > 0.9
