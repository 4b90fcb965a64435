from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from calibrant.examples.scramjet import model

GAMMA = model.GAMMA


def warming(mach):
    return 1 + (GAMMA - 1) / 2 * mach**2


def expanded(measure, inlet, gain):
    """The pressure after an isentropic expansion that adds `gain` to a function of Mach number."""
    mach = brentq(lambda mach: measure(mach) - measure(inlet) - gain, inlet, 10)
    return model.INLET_KPA * (warming(inlet) / warming(mach)) ** (GAMMA / (GAMMA - 1))


def log_area(mach):
    return (GAMMA + 1) / (2 * GAMMA - 2) * np.log(warming(mach)) - np.log(mach)


def prandtl_meyer(mach):
    ratio, cotangent = np.sqrt((GAMMA + 1) / (GAMMA - 1)), np.sqrt(mach**2 - 1)
    return ratio * np.arctan(cotangent / ratio) - np.arctan(cotangent)


def test_the_coarse_model_is_isentropic_without_fuel_or_drag():
    for x, mach in np.random.default_rng(0).uniform([0.01, 2], [0.6, 4], (20, 2)):
        expected = expanded(log_area, mach, np.log1p(model.DIVERGENCE * x / model.HEIGHT))
        assert model.wall_pressure(x, mach, 0, 1, 0.1, 0) == pytest.approx(expected, rel=0.002)


def test_the_fine_model_turns_the_inlet_corner_as_theory_says():
    taps = pd.read_csv(Path(model.__file__).with_name("wall_pressure.csv"))
    taps = taps[taps.x_m <= model.INJECTOR]
    expected = [expanded(prandtl_meyer, mach, np.arctan(model.DIVERGENCE)) for mach in taps.mach]
    assert abs((taps.pressure_kPa - expected).mean()) < 3 / np.sqrt(len(taps))


def test_the_embedding_covers_the_shocks_and_spreads_only_downstream(case):
    figures = case("scramjet")
    none, inflated, embedded = figures.values()
    assert all(each["converged"] for each in figures.values())
    assert "model_error_ignored" in none["findings"]
    assert none["held_out"]["coverage"] < 0.5
    assert embedded["held_out"]["coverage"] > 0.8
    assert embedded["misfit_in_sds"] < 2 < 5 < none["misfit_in_sds"]
    assert embedded["sd_upstream"] == pytest.approx(1)
    assert min(embedded["sd_downstream"], inflated["sd_upstream"]) > 5
    for fit, least, most in ((none, 5, np.inf), (embedded, 0, 2)):
        mean, sd = fit["estimates"]["mixing_length"]
        assert least < abs(mean - 0.15) / sd < most  # from the fine model's own
