import numpy as np
import pytest

from calibrant.examples.land.model import bucket


def test_the_bucket_gives_no_more_than_it_gets():
    rng = np.random.default_rng(0)
    rain, demand = rng.exponential([[[20]], [[80]]], (2, 50, 36))
    storage = rng.uniform(10, 400, (50, 1))
    wetness = bucket(rain, demand, storage)
    assert ((wetness > 0) & (wetness <= 1)).all()
    assert ((wetness * demand - rain).cumsum(axis=1) <= storage).all()
    assert bucket(rain[7], demand[7], storage[7]) == pytest.approx(wetness[7])


def test_only_embedded_error_reaches_the_unobserved_output(case):
    figures = case("land")
    none, embedded = figures["none"], figures["embedded"]
    assert none["converged"]
    assert embedded["converged"]
    assert embedded["surrogate"]["latent_heat_W_m2"]["q2"] > 0.95
    noise, inflated = (each["estimates"]["latent_heat_W_m2.noise"] for each in (embedded, none))
    assert abs(noise[0] - 2) < 3 * noise[1]  # the stand-in's
    assert inflated[0] > 2 * noise[0]
    assert embedded["fitted"]["shares"]["model_error"] > 0.5
    assert none["unobserved"]["summer_coverage"] < 0.7
    assert embedded["unobserved"]["summer_coverage"] > 0.85
    assert embedded["second site"]["summer_coverage"] > none["second site"]["summer_coverage"]
    # The band widens, but no treatment can know that the second forest transpires less.
    assert embedded["second site"]["summer_bias"] > 15
