import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from calibrant.data.conditions import Conditions, Test
from calibrant.data.outputs import Output
from calibrant.emulators import restore, train
from calibrant.errors import InputError
from calibrant.parameters import Continuous, Parameter, Parameters
from calibrant.runs import Run, Success

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data sets are absent")
Y = [Output("y")]


def uniform(**bounds):
    priors = (Parameter(name, Continuous(*pair), np.mean(pair)) for name, pair in bounds.items())
    return Parameters(tuple(priors))


AB = uniform(a=(0.5, 2), b=(0, 1))


def conditions_of(inputs, **profiles):
    """Each profile is a list with an array per test."""
    count = len(next(iter((inputs | profiles).values()), [0]))
    sizes = [len(each) for each in next(iter(profiles.values()))] if profiles else 1
    return Conditions(
        tuple(range(count)),
        {name: np.array(values) for name, values in inputs.items()},
        np.repeat(np.arange(count), sizes),
        {name: np.concatenate(arrays) for name, arrays in profiles.items()},
    )


def simulate(simulator, test, named):
    return np.atleast_1d(simulator(**test.inputs, **test.profile, **named))


def runs_of(simulator, conditions, count, parameters=AB, grid=None):
    rng, runs = np.random.default_rng(0), []
    for position, theta in enumerate(parameters.from_unit(rng.random((count, len(parameters))))):
        test, named = conditions.tests[position % len(conditions.tests)], parameters.named(theta)
        along = None if grid is None else grid(rng)
        own = test if grid is None else Test(test.label, test.inputs, {"t": along})
        runs.append((Run(test, named), Success({"y": simulate(simulator, own, named)}, along)))
    return runs


def trained(runs, kind="gp", parameters=AB, outputs=Y, **options):
    return train(kind, runs, parameters, outputs, np.random.default_rng(1), **options)


def draws(count, parameters=AB, tests=1):
    return parameters.from_unit(np.random.default_rng(2).random((count, tests, len(parameters))))


def on_fresh_runs(emulator, simulator, conditions, parameters=AB):
    """The error as a share of the spread between runs, and the coverage."""
    theta = draws(200, parameters)
    truth = np.array(
        [
            np.concatenate([simulate(simulator, test, named) for test in conditions.tests])
            for named in map(parameters.named, theta[:, 0])
        ]
    )[:, conditions.points[1]]
    mean, variance, _ = emulator.at(conditions)(theta, "variance")["y"]
    covered = np.abs(mean - truth) <= 1.96 * np.sqrt(variance) + 1e-12
    return np.sqrt(np.mean((mean - truth) ** 2) / truth.var(axis=0).mean()), covered.mean()


def steady(x, fluid, a, b):
    return np.exp(-a * x) + b**2 * (2 if fluid == "water" else 1)


def decay(x, t, a, b):
    return x * np.exp(-a * t) + b * np.sin(2 * t)


STEADY = conditions_of({"x": [0.0, 0.4, 1, 0.2, 0.9], "fluid": ["water"] * 3 + ["oil"] * 2})
DECAY = conditions_of({"x": [1.0, 2, 3]}, t=[np.linspace(0, end, 4 * end) for end in (2, 4, 3)])


@pytest.fixture(scope="module", params=["gp steady", "pc steady", "gp decay", "pc decay"])
def case(request):
    kind, name = request.param.split()
    simulator, conditions = (steady, STEADY) if name == "steady" else (decay, DECAY)
    runs = runs_of(simulator, conditions, 60)
    return kind, runs, trained(runs, kind), simulator, conditions


def test_it_is_accurate_and_honest_on_fresh_runs(case):
    kind, _, emulator, simulator, conditions = case
    error, coverage = on_fresh_runs(emulator, simulator, conditions)
    assert error < 0.1
    assert coverage > 0.9
    assert emulator.checks["y"]["q2"] > 0.99
    assert emulator.notes == ()
    assert not emulator.exact
    assert emulator.degree is None if kind == "gp" else emulator.degree >= 2


def test_rows_may_be_shuffled_repeated_or_left_out(case):
    _, _, emulator, _, conditions = case
    rows = np.random.default_rng(3).integers(len(conditions) - 1, size=12)
    whole = emulator.at(conditions)(draws(3), "covariance")["y"]
    response = emulator.at(conditions.take(rows))
    part = response(draws(3), "covariance")["y"]
    np.testing.assert_allclose(part.mean, whole.mean[:, rows], atol=1e-7)
    np.testing.assert_allclose(part.variance, whole.variance[:, rows], rtol=0.02)
    np.testing.assert_allclose(response(draws(3), "variance")["y"].variance, part.variance, 0.02)
    assert np.linalg.eigvalsh(whole.covariance).min() > -1e-15
    assert response(draws(0), "covariance")["y"].covariance.shape == (0, 12, 12)


def test_each_test_may_have_its_own_parameters(case):
    _, _, emulator, _, conditions = case
    response, theta = emulator.at(conditions), draws(2, tests=len(conditions.labels))
    own = response(theta, "covariance")["y"]
    for test in range(len(conditions.labels)):
        shared, rows = response(theta[:, [test]], "variance")["y"], conditions.test == test
        np.testing.assert_allclose(own.mean[:, rows], shared.mean[:, rows], atol=1e-7)
        np.testing.assert_allclose(own.variance[:, rows], shared.variance[:, rows], rtol=0.02)


def test_a_restored_emulator_predicts_the_same(case, tmp_path):
    kind, runs, emulator, _, conditions = case
    np.savez(tmp_path / "state.npz", allow_pickle=False, **emulator.state())
    with np.load(tmp_path / "state.npz") as file:
        state = dict(file)
    again = restore(kind, state, runs, AB, Y)
    expected = emulator.at(conditions)(draws(4), "covariance")["y"]
    np.testing.assert_equal(again.at(conditions)(draws(4), "covariance")["y"], expected)
    assert again.checks == emulator.checks
    cut = restore(kind, state, runs, AB.within(np.array([[0.9, 0.2], [1.5, 0.7]])), Y)
    np.testing.assert_allclose(cut.at(conditions)(draws(4))["y"].mean, expected.mean, atol=1e-6)
    with pytest.raises(InputError, match="does not belong"):
        restore(kind, state, runs[1:], AB, Y)
    with pytest.raises(InputError, match="format"):
        restore(kind, state | {"format": np.array([99])}, runs, AB, Y)


@pytest.mark.parametrize("case", ["pc steady", "gp decay"], indirect=True)
@pytest.mark.parametrize("own_theta", [False, True])
def test_jax_can_differentiate_it(case, own_theta):
    _, _, emulator, _, conditions = case
    response = emulator.at(conditions)
    theta = draws(2, tests=len(conditions.labels) if own_theta else 1)

    def total(theta):
        full = response(theta, "covariance")["y"]
        return full.mean.sum() + full.covariance.sum() + response(theta, "variance")["y"][1].sum()

    with jax.enable_x64():
        value, gradient = jax.jit(jax.value_and_grad(total))(theta)
    step = 1e-3 * np.random.default_rng(4).normal(size=theta.shape)
    assert float(value) == pytest.approx(total(theta))
    slope = (total(theta + step) - total(theta - step)) / 2
    assert np.sum(np.asarray(gradient) * step) == pytest.approx(slope, rel=1e-3)


def test_numpy_calls_import_nothing_heavy():
    code = (
        "import sys, numpy as np; from calibrant.emulators import PolynomialChaos;"
        "x = np.random.default_rng(0).random((20, 2)); PolynomialChaos.fit(x, x[:, 0]).predict(x);"
        "assert not {'jax', 'pandas', 'scipy.stats', 'scipy.optimize'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", ["gp", "pc"])
def test_units_do_not_matter(kind):
    scaled = uniform(a=(0.5e-5, 2e-5), b=(0, 1))
    there = conditions_of({**STEADY.inputs, "x": 1e7 * STEADY.inputs["x"] + 1e5})
    runs = runs_of(
        lambda x, fluid, a, b: 1e9 * steady((x - 1e5) / 1e7, fluid, 1e5 * a, b), there, 30, scaled
    )
    other = trained(runs, kind, scaled).at(there)(draws(9, scaled), "variance")["y"]
    plain = trained(runs_of(steady, STEADY, 30), kind).at(STEADY)(draws(9), "variance")["y"]
    np.testing.assert_allclose(other.mean / 1e9, plain.mean, rtol=1e-4)
    np.testing.assert_allclose(other.variance / 1e18, plain.variance, rtol=0.02)


def test_without_inputs_a_log_output_is_emulated_in_logs():
    lone, outputs = conditions_of({}), [Output("y", log=True)]
    emulator = trained(runs_of(lambda a, b: np.exp(9 * a - b), lone, 15), outputs=outputs)
    assert emulator.at(lone)(np.array([[[1.0, 0.5]]]))["y"].mean[0] == pytest.approx(8.5, abs=0.01)
    with pytest.raises(InputError, match="Remove the log transform"):
        trained(runs_of(lambda a, b: a - 1, lone, 15), outputs=outputs)


@pytest.mark.parametrize("kind", ["gp", "pc"])
@pytest.mark.parametrize("conditions", [STEADY, DECAY])
def test_a_constant_output_is_predicted_and_noted(kind, conditions):
    emulator = trained(runs_of(lambda **_: 0.3, conditions, 12), kind)
    mean, _, covariance = emulator.at(conditions)(draws(2), "covariance")["y"]
    np.testing.assert_allclose(mean, 0.3)
    np.testing.assert_allclose(covariance, 0, atol=1e-25)
    assert emulator.checks["y"]["q2"] is None
    assert "says nothing about the parameters" in emulator.notes[0]


@pytest.mark.parametrize("kind", ["gp", "pc"])
def test_the_fewest_runs_are_enough(kind):
    emulator = trained(runs_of(steady, STEADY.take(np.array([0, 1])), 3), kind)
    assert np.isfinite(emulator.left_out["y"]).all()


@pytest.mark.parametrize("kind", ["gp", "pc"])
def test_runs_may_reach_far_beyond_the_priors(kind):
    runs, narrow = runs_of(steady, STEADY, 40), uniform(a=(1, 1.001), b=(0.5, 0.501))
    theta = draws(5, narrow)
    expected = trained(runs, kind).at(STEADY)(theta)["y"].mean
    mean = trained(runs, kind, narrow).at(STEADY)(theta)["y"].mean
    np.testing.assert_allclose(mean, expected, rtol=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_any_small_ragged_study_gives_finite_predictions(seed):
    def simulator(x, t, a, b, power=0.0):
        return decay(x, t, a, b) + power

    rng = np.random.default_rng(seed)
    grids = [np.sort(rng.uniform(0, 3, rng.integers(1, 5))) for _ in range(rng.integers(1, 5))]
    forcing = {"power": [rng.random(len(grid)) for grid in grids]} if seed % 3 else {}
    measured = conditions_of({"x": rng.choice([1.0, 2], len(grids))}, t=grids, **forcing)
    runs = runs_of(simulator, measured, rng.integers(4, 16))
    emulator = trained(runs, ("gp", "pc")[seed % 2])
    for conditions in (measured, measured.take(np.array([0]))):
        mean, variance, covariance = emulator.at(conditions)(draws(3), "covariance")["y"]
        assert np.isfinite(mean).all()
        assert np.linalg.eigvalsh(covariance).min() > -1e-9 * variance.max()


def test_repeated_runs_are_noted_only_if_they_disagree():
    runs = runs_of(steady, STEADY, 20)
    assert trained([*runs, runs[0]]).notes == ()
    other = Success({"y": runs[0][1].values["y"] + 0.2})
    assert "disagree on y, at 1 point." in trained([*runs, (runs[0][0], other)]).notes[0]


def test_what_the_runs_never_varied_is_refused():
    runs = runs_of(steady, STEADY.take(np.array([0, 1, 2])), 12)
    with pytest.raises(InputError, match="No run has fluid = 'oil'"):
        trained(runs).at(STEADY)
    with pytest.raises(InputError, match="Every run has x = 0,"):
        trained(runs[::3]).at(STEADY.take(np.array([1])))
    fixed = [(Run(run.test, {**run.parameters, "b": 1.0}), done) for run, done in runs]
    with pytest.raises(InputError, match="Every run has b = 1,"):
        trained(fixed)


def test_long_histories_on_grids_of_their_own():
    def grid(rng):
        return np.sort(np.append(rng.uniform(0, 4, rng.integers(1500, 2500)), [0, 4.1]))

    measured = conditions_of({"x": [1.0, 2]}, t=[np.linspace(0, 4, 3000), np.linspace(1, 2, 50)])
    emulator = trained(runs_of(decay, measured, 40, grid=grid))
    error, coverage = on_fresh_runs(emulator, decay, measured)
    assert error < 0.02
    assert coverage > 0.9
    assert emulator.at(measured)(draws(2), "covariance")["y"].covariance is None
    with pytest.raises(InputError, match=r"t from 0 to 4\.1, and not 5"):
        emulator.at(conditions_of({"x": [1.0]}, t=[np.array([1.0, 5])]))


def test_a_moving_front_keeps_its_truncation_error():
    def front(t, a, b):
        return (1 + b) * np.tanh(100 * (t - a))

    measured = conditions_of({}, t=[np.linspace(0, 2.5, 700)])
    assert on_fresh_runs(trained(runs_of(front, measured, 80)), front, measured)[1] > 0.92


def test_error_bars_hold_between_and_beyond_the_points_of_a_test():
    emulator = trained(runs_of(decay, DECAY, 60))
    between = conditions_of({"x": [1.0]}, t=[np.linspace(0.1, 1.9, 30)])
    beyond = conditions_of({"x": [1.0]}, t=[np.linspace(2.1, 3.5, 30)])
    assert on_fresh_runs(emulator, decay, between)[1] > 0.9
    assert on_fresh_runs(emulator, decay, beyond)[1] > 0.9


def test_tests_that_differ_only_in_their_forcing_are_told_apart():
    def heated(t, power, a, b):
        return a * np.cumsum(power) * (t[1] - t[0]) + b * power

    def driven(*powers):
        return conditions_of({}, t=[t] * len(powers), power=list(powers))

    t = np.linspace(0, 1, 41)
    known = driven(*(level + slope * t for level in (1, 2, 3) for slope in (-1, 0, 1)))
    emulator = trained(runs_of(heated, known, 90))
    for conditions in (known, known.take(np.flatnonzero(known.along < 0.5)), driven(1.6 + t / 2)):
        error, coverage = on_fresh_runs(emulator, heated, conditions)
        assert error < 0.05
        assert coverage > 0.9
    with pytest.raises(InputError, match="power varies unlike"):
        emulator.at(driven(2 + np.sin(20 * t)))


def shared_table(path):
    return np.genfromtxt(SHARED / path, delimiter=",", names=True)


@needs_shared
@pytest.mark.parametrize("kind", ["gp", "pc"])
def test_the_bundle_table(kind):
    table = shared_table("workloads/bundle/runs.csv")
    model = runpy.run_path(str(SHARED / "workloads/bundle/model.py"))["void_fraction"]
    inputs, names = table.dtype.names[:4], table.dtype.names[4:9]
    parameters = uniform(**dict.fromkeys(names, (0, 5)))
    runs = [
        (
            Run(Test(0, {name: row[name] for name in inputs}), {name: row[name] for name in names}),
            Success({"y": np.array([row["void1"]])}),
        )
        for row in table
    ]
    emulator = trained(runs, kind, parameters)
    tests = conditions_of({name: np.unique(table[list(inputs)])[name] for name in inputs})
    assert emulator.checks["y"]["q2"] > 0.95
    assert on_fresh_runs(emulator, lambda **all: model(**all)["void1"], tests, parameters)[1] > 0.92


@needs_shared
def test_the_boiling_profiles():
    table = shared_table("data/boiling_void/void_profiles.csv")
    model = runpy.run_path(str(SHARED / "workloads/boiling/model.py"))["void_fraction"]
    labels, first, test = np.unique(table["test"], return_index=True, return_inverse=True)
    inputs = {name: table[name][first] for name in table.dtype.names[1:4]}
    along = {"equilibrium_quality": table["equilibrium_quality"]}
    measured = Conditions(tuple(labels), inputs, test, along)
    parameters = uniform(onset=(0.2, 5), spread=(0.5, 2), drift=(0, 5))
    emulator = trained(runs_of(model, measured, 315, parameters), parameters=parameters)
    error, coverage = on_fresh_runs(emulator, model, measured, parameters)
    assert error < 0.1
    assert coverage > 0.92
