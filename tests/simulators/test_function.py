import jax
import numpy as np
import pytest
from studies import line_study

from calibrant import InputError, SimulatorError, calibrate
from calibrant.numerics import accelerator
from calibrant.runs import Run
from calibrant.simulators.direct import DirectPredictor

TABLE = {
    "test": ["p", "q", "p", "p", "q", "r", "p"],
    "x": [1.0, 2.0, 1.0, 1.0, 2.0, 3.0, 1.0],
    "metal": ["tin", "lead", "tin", "tin", "lead", "tin", "tin"],
    "t": [3.0, 1.0, 1.0, 2.0, 0.5, 4.0, 3.0],
    "y": [1.0] * 7,
    "z": [None, 1.0, 1.0, None, None, None, None],
}


def model(x, metal, t, a, b, g):
    return {"y": a * x + b * t + g * (metal == "tin"), "z": a * b + 0 * t}


def response(function, calling):
    study = line_study(
        parameters={"a": {"normal": [0, 1]}, "g": {"value": 10}, "b": {"normal": [0, 1]}},
        data={"table": TABLE, "inputs": ["x", "metal"], "test": "test", "along": "t"},
        outputs={"y": {"noise": 1}, "z": {"noise": 1}},
        simulator={"function": function, "calling": calling},
    )
    (source,) = study.sources
    direct = DirectPredictor(source.simulator, study.parameters, source.dataset.outputs)
    return direct.at(source.dataset.conditions)


@pytest.mark.parametrize("calling", ["scalar", "numpy", "jax"])
@pytest.mark.parametrize("tests", [1, 3], ids=["shared", "per test"])
def test_every_style_gives_each_row_its_own_value(calling, tests):
    theta = np.random.default_rng(0).normal(size=(5, tests, 2))
    a, b = theta[:, np.array([0, 1, 0, 0, 1, 2, 0]) % tests].T
    expected = model(*(np.array(TABLE[name])[:, None] for name in ("x", "metal", "t")), a, b, 10)
    outputs = response(model, calling)(theta)
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name].mean, values.T, rtol=1e-13)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("calling", ["numpy", "jax"])
def test_a_loop_that_jax_compiles_anew_in_each_single_run_is_noticed(calling):
    def looped(x, a, b):
        return jax.lax.fori_loop(0, 3, lambda _, y: y + b * x, a) if calling == "jax" else a + x

    (source,) = line_study(simulator={"function": looped, "calling": calling}).sources
    run = Run(source.dataset.conditions.tests[0], {"a": 1.0, "b": 2.0})
    source.simulator.run(run)
    with source.simulator.compilations() as seconds:
        source.simulator.run(run)
    assert bool(seconds) == (calling == "jax")


def test_a_gpu_takes_batches_in_two_sizes(monkeypatch):
    monkeypatch.setattr(accelerator, "present", lambda: True)
    found, expected = response(model, "jax"), response(model, "numpy")
    for count, compiles in ((3, True), (200, False), (300, True), (5000, False)):
        theta = np.random.default_rng(0).normal(size=(count, 1, 2))
        with accelerator.compilations() as seconds:
            np.testing.assert_allclose(found(theta)["y"].mean, expected(theta)["y"].mean)
        assert bool(seconds) == compiles


def test_a_scalar_function_sees_floats_and_rising_distinct_points():
    seen = []

    def spy(x, metal, t, a, b, g):
        seen.append((type(x), type(metal), type(a), t.tolist()))
        return model(x, metal, t, a, b, g)

    response(spy, "scalar")(np.zeros((1, 1, 2)))
    assert seen == [(float, str, float, t) for t in ([1, 2, 3], [0.5, 1], [4])]


@pytest.mark.parametrize("calling", ["scalar", "numpy"])
def test_one_bad_point_fails_alone(calling):
    def picky(**arguments):
        if np.any(arguments["a"] > 1):
            raise ValueError
        return model(**arguments)

    theta = np.array([[0.0, 0], [2, 0], [0.5, 0]])[:, None]
    assert np.isnan(response(picky, calling)(theta)["y"].mean).all(axis=1).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("function", "calling", "message"),
    [
        (lambda x, a, b: a + b * np.cumsum(x), "numpy", "does not treat each element alone"),
        (lambda x, a, b: a + b * float(np.squeeze(x)), "numpy", "cannot take arrays"),
        (lambda x, a, b: a if x > 1 else b, "jax", "JAX cannot trace"),
    ],
)
def test_a_function_that_is_not_what_it_claims_is_refused(function, calling, message):
    with pytest.raises(InputError, match=message):
        calibrate(line_study(simulator={"function": function, "calling": calling}))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, a, b: {}["mesh"], "KeyError: 'mesh'"),
        (lambda x, a, b: {"why": a}, "'y' is missing"),
        (lambda x, a, b: (-1.0) ** 0.5, "not a real number"),
        (lambda x, a, b: a / x, "ZeroDivisionError"),
    ],
)
def test_a_function_that_cannot_work_is_shown_with_its_own_message(function, message):
    with pytest.raises(SimulatorError, match=message):
        calibrate(line_study(simulator=function))
