import numpy as np
import pytest
from scipy.integrate import solve_ivp

from calibrant.examples.dodecane import model


def stiff_delay(temperature, pressure, ratio, ln_a, energy):
    """The same mechanism, integrated in time with every species, in mol/m3."""
    mixture = np.array([ratio, 18.5, 18.5 * 79 / 21])
    fuel, oxygen, nitrogen = mixture / mixture.sum() * pressure * 1e5 / (8.314462 * temperature)
    capacity = fuel * model.FUEL_CV + (oxygen + nitrogen) * model.AIR_CV
    heating = np.array([model.FUEL_HEAT, model.CO_HEAT]) / capacity
    changes = np.array([[-1, 0], [-12.5, -0.5], [12, -1], [13, 0], heating])

    def slopes(_, state):
        fuel, oxygen, co, water = np.maximum(state[:4], 0) / 1e6
        rt = model.R * state[4]
        first = np.exp(ln_a - energy / rt) * fuel**0.25 * oxygen**1.25
        second = 3.98e14 * np.exp(-167.4 / rt) * co * water**0.5 * oxygen**0.25
        return 1e6 * changes @ [first, second]

    def ignited(_, state):
        return state[4] - temperature - 400

    ignited.terminal = True
    start = [fuel, oxygen, 0, 0, temperature]
    solution = solve_ivp(slopes, (0, 1e3), start, "LSODA", events=ignited, rtol=1e-7, atol=1e-9)
    return 1e6 * solution.t_events[0][0]


def test_the_fixed_steps_agree_with_a_stiff_solver():
    rng = np.random.default_rng(0)
    runs = rng.uniform([700, 10, 0.5, 7, 10], [1300, 40, 1.5, 11, 90], (30, 5))
    runs[:, 3] += runs[:, 4] / (model.R * 1000)  # from the log rate at 1000 K to ln A
    expected = [stiff_delay(*run) for run in runs]
    assert model.ignition_delay(*runs.T) == pytest.approx(expected, rel=0.02)


def test_only_the_embedded_error_covers_the_shots(case):
    figures = case("dodecane")
    none, embedded = figures["none"], figures["embedded"]
    assert none["converged"]
    assert embedded["converged"]
    assert figures["shot_scatter"] == pytest.approx(0.12, abs=0.04)
    assert none["coverage"] < 0.6
    assert embedded["coverage"] > 0.85
    assert "model_error_ignored" in none["findings"]
    assert "model_error_ignored" not in embedded["findings"]
    assert embedded["estimates"]["energy"]["sd"] > 3 * none["estimates"]["energy"]["sd"]
