from contextlib import contextmanager

import numpy as np
import pytest
from scipy import stats

from calibrant import Study, calibrate
from calibrant.adaptive.symmetry import symmetries
from calibrant.progress import SILENT
from calibrant.workflow.outlook import Outlook
from calibrant.workflow.setup import opened
from calibrant.workflow.training import spread_runs

X = np.linspace(0.1, 1, 6)


def bell(x, a, b):
    return a * np.exp(-((b * x) ** 2))


def lopsided(x, a, b):
    return bell(x, a, b) + 0.5 * (b < 0)


def either_way(x, a, b):
    return np.exp(a * x) + np.exp(b * x)


def study_of(function, truth, a, b, runs=160):
    return Study(
        parameters={"a": {"uniform": a}, "b": {"uniform": b}},
        data={"table": {"x": X, "y": function(X, *truth)}, "inputs": ["x"]},
        outputs={"y": {"noise": 0.02}},
        simulator={"function": function, "calling": "numpy"},
        emulator={"runs": runs},
        model_error="none",
        sampler={"ess": 300},
    )


@contextmanager
def crowded_at_one_mode(function):
    with opened(study_of(function, (2, 2), [0, 4], [-5, 6]), None, SILENT) as setup:
        setup.prepare()
        (supply,), rng = setup.supplies, np.random.default_rng(0)
        tests, parameters = supply.source.dataset.conditions.tests, supply.parameters
        near = parameters.within(np.array([[1.8, 1.8], [2.2, 2.2]]))
        supply.make(spread_runs(tests, parameters, 18, rng) + spread_runs(tests, near, 48, rng))
        yield setup, supply


def seen_from_that_mode(setup):
    rng = np.random.default_rng(1)
    return Outlook(setup, setup.treatment(), rng.normal(2, 0.015, (64, 2)), rng)


def test_each_symmetry_undoes_itself_and_the_common_ones_are_there():
    priors = {"a": {"uniform": [-1, 3]}, "b": {"loguniform": [0.1, 10]}}
    parameters = study_of(bell, (2, 2), [0, 4], [0, 4]).changed(parameters=priors).parameters
    theta = np.array([0.5, 2.0])
    for symmetry in symmetries(parameters):
        np.testing.assert_allclose(symmetry(symmetry(theta)), theta)
    images = {tuple(symmetry(theta).round(9)) for symmetry in symmetries(parameters)}
    assert images == {(-0.5, 2), (1.5, 2), (0.5, 0.5), (2, 0.5), (1.5, 0.5)}


@pytest.mark.parametrize("function", [bell, lopsided])
def test_trials_tell_a_twin_from_a_false_one_and_an_unresolved_twin_is_reported(function):
    with crowded_at_one_mode(function) as (setup, supply):
        trials = []
        for _ in range(2):
            supply.make(runs := seen_from_that_mode(setup).twins(supply).wave(8, 8))
            trials += runs
        assert any(run.parameters["b"] < -1.8 for run in trials)
        assert len(trials) <= 8
        outlook = seen_from_that_mode(setup)
        messages = " ".join(each.message for each in outlook.emulator_dominates())
        assert ("a second mode near b = -" in messages) == (function is bell)
        following = outlook.twins(supply).wave(8, 0)
        assert len(following) == (8 if function is bell else 0)


def test_an_image_where_runs_fail_is_tried_once():
    def fragile(x, a, b):
        return np.where(abs(b + 2) < 0.3, np.nan, bell(x, a, b))

    with crowded_at_one_mode(fragile) as (setup, supply):
        at_images = []
        for _ in range(2):
            supply.make(runs := seen_from_that_mode(setup).twins(supply).wave(8, 8))
            at_images += [run for run in runs if abs(run.parameters["b"] + 2) < 0.3]
        assert len(at_images) == 1


@pytest.mark.parametrize(
    ("function", "truth", "a", "b"),
    [(bell, (2, 2), [0, 4], [-6, 7]), (either_way, (2, -2), [-5, 5], [-5, 5])],
)
def test_narrow_mirror_modes_are_both_found(function, truth, a, b):
    draws = calibrate(study_of(function, truth, a, b)).samples
    assert 0.3 < np.mean(draws.b < 0) < 0.7
    assert np.all(abs(abs(draws.b) - 2) < 0.3)
    # Under the exact posterior, the real simulator's misfit is a chi-squared of two degrees.
    outputs = function(X[:, None], draws.a.to_numpy(), draws.b.to_numpy())
    misfits = np.sum(((outputs.T - function(X, *truth)) / 0.02) ** 2, axis=1)
    assert misfits.max() < stats.chi2(2).isf(0.001 / len(draws))
    assert np.median(misfits) == pytest.approx(stats.chi2(2).median(), abs=4 * 2 / np.sqrt(300))


def test_a_poor_emulator_promises_no_number_of_runs():
    def wavy(x, a, b):
        return np.sin(9 * a * x) + np.cos(11 * b)

    study = study_of(wavy, (2, 2), [0, 4], [0, 4]).changed(emulator={"design": "lhs", "runs": 20})
    with opened(study, None, SILENT) as setup:
        setup.prepare()
        (supply,) = setup.supplies
        tests = supply.source.dataset.conditions.tests
        supply.make(spread_runs(tests, supply.parameters, 20, np.random.default_rng(0)))
        (finding,) = Outlook.rough(setup).emulator_dominates()
    assert "too poorly to tell how many runs" in finding.message
    assert "should make" not in finding.message
