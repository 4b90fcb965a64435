"""The likelihood as JAX compiles it for a GPU. Without one, JAX's device is the processor."""

import os
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from studies import conjugate, design, figures, line, line_data, line_study

from calibrant import calibrate
from calibrant.numerics import accelerator
from calibrant.progress import SILENT
from calibrant.samplers import device
from calibrant.samplers.mixture import Mixture
from calibrant.samplers.walkers import Walkers
from calibrant.workflow.setup import opened


def two_lines(x, a, b):
    return {"y": a + b * x, "w": a * b - x}


TWO_OUTPUTS = {
    "table": line_data() | {"w": -0.5 - line_data()["x"]},
    "outputs": {"y": {"noise": "infer"}, "w": {"noise": 0.2}},
    "simulator": {"function": two_lines, "calling": "jax"},
}
METHODS = [
    {"kind": "none"},
    {"kind": "koh"},
    {"kind": "koh", "shared": True},
    {"kind": "modular"},
    *({"kind": "embedded", "likelihood": x} for x in ("marginal", "kde")),
]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: "-".join(map(str, method.values())))
def test_the_compiled_likelihood_is_the_same(method, tmp_path):
    priors = {name: {"normal": [0, 1], "nominal": 0.5} for name in "ab"}
    study = line_study(**TWO_OUTPUTS, parameters=priors, model_error=method)
    treatment = treatment_of(study, tmp_path)
    target = treatment.target()
    z = np.random.default_rng(0).normal(0, 0.5, (8, target.size))
    assert treatment.portable
    expected = target.log_likelihood(z)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(device.compiled(target).log_likelihood(z), expected, rtol=1e-8)


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(accelerator, "present", lambda: True)


def treatment_of(study, folder):
    with opened(study, folder, SILENT) as setup:
        setup.prepare()
        return setup.treatment()


def curve(x, t, a, b):
    return 2 + a**2 + b**2 * x * t


def curves(tests, rows, data=None, **tables):
    rng = np.random.default_rng(0)
    x, t = np.repeat(np.linspace(0, 1, tests), rows), rng.random(tests * rows)
    table = {"x": x, "t": t, "y": rng.normal(curve(x, t, 1, -0.5), 0.3)}
    data = {"table": table, "inputs": ["x"], "along": "t"} | (data or {})
    return line_study(data=data, simulator={"function": curve, "calling": "jax"}, **tables)


VARIANTS = {
    "an uncertain input": {"data": {"input_sd": {"x": 0.05}}},
    "a log scale": {"outputs": {"y": {"noise": "infer", "transform": "log"}}},
    "a discrete prior": {"parameters": {"a": {"normal": [3, 1]}, "b": {"discrete": [-1, 0, 1]}}},
    "a copula": {
        "parameters": {"a": {"lognormal": [3, 1]}, "b": {"normal": [0, 1], "bounds": [-2, 1]}},
        "correlations": {"a": {"b": 0.5}},
    },
}


@pytest.mark.parametrize("kind", ["none", "koh", "embedded"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_whatever_is_sent_to_the_device_compiles(variant, kind, gpu, tmp_path):
    treatment = treatment_of(curves(4, 3, model_error=kind, **VARIANTS[variant]), tmp_path)
    assert treatment.on_device == ((kind, variant) != ("none", "an uncertain input"))
    if treatment.on_device:
        target = treatment.target()
        z = np.random.default_rng(0).normal(0.3, 0.2, (3, target.size))
        expected = target.log_likelihood(z)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(device.compiled(target).log_likelihood(z), expected, rtol=1e-8)


@pytest.mark.parametrize("kind", ["koh", "modular"])
def test_a_large_study_is_searched_and_validated_alike_on_the_device(
    kind, gpu, tmp_path, monkeypatch
):
    monkeypatch.setattr("calibrant.model_error.treatment.LARGE_BELOW", np.inf)
    monkeypatch.setattr(device, "MOST_ROWS", 4)
    priors = {name: {"normal": [0, 1], "nominal": 0.5} for name in "ab"}
    there = treatment_of(curves(12, 3, model_error=kind, parameters=priors), tmp_path)
    here = replace(there, problem=replace(there.problem, on_device=False))
    assert there.fastest_target.on_device
    assert not here.fastest_target.on_device
    z = np.random.default_rng(0).normal(0, 0.5, (9, len(here.names)))

    def figures_of(treatment):
        target, values = treatment.fastest_target, treatment.values(z)
        yield target.log_likelihood(z)
        yield target.shared_given(z[0]).log_likelihood(z[:, :2])
        yield target.term_given(0, z[0]).log_likelihood(z[:, 2:])
        yield treatment.pointwise(values)
        yield from treatment.leave_out(values)

    for found, expected in zip(figures_of(there), figures_of(here), strict=True):
        np.testing.assert_allclose(*np.broadcast_arrays(found, expected), rtol=1e-8)


def test_batches_of_any_size_share_one_compilation_and_matrices_stay_on_the_device():
    traced = []

    def outer(z):
        traced.append(z.shape)
        return z[:, :, None] * z[:, None]

    prepare = device.Compiled(outer, 4, keep=True)
    apply = device.Compiled(lambda x, matrices: (matrices @ x[..., None])[..., 0], 4)
    for count in (1, 3, 4, 9):
        z = np.random.default_rng(count).normal(size=(count, 2))
        kept = prepare(z)
        assert len(kept) == count
        assert all(isinstance(each, jax.Array) for each in kept.parts)
        np.testing.assert_allclose(apply(z, kept), z * np.vecdot(z, z)[:, None], rtol=1e-14)
    assert len(traced) == 1


def test_a_kept_batch_takes_only_the_accepted_rows():
    keep, fetch = device.Compiled(lambda z: z, 4, keep=True), device.Compiled(lambda z: z, 4)
    old, new = np.random.default_rng(0).normal(size=(2, 10, 3, 3))
    accepted = np.arange(10) % 3 == 0
    expected = np.where(accepted[:, None, None], new, old)
    np.testing.assert_array_equal(fetch(keep(old).taking(keep(new), accepted)), expected)


@pytest.mark.parametrize(("given", "expected"), [(None, "false"), ("true", "true")])
def test_memory_is_taken_as_needed_unless_the_user_says_otherwise(given, expected):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    settings = {k: x for k, x in (os.environ | {name: given}).items() if x is not None}
    code = f"import os, calibrant.numerics.accelerator; print(os.environ[{name!r}], end='')"
    assert subprocess.check_output([sys.executable, "-c", code], env=settings) == expected.encode()


@pytest.mark.parametrize("calling", ["jax", "numpy"])
def test_only_a_jax_function_goes_to_the_accelerator(calling, gpu, monkeypatch):
    sent, compiled = [], device.compiled
    monkeypatch.setattr(device, "compiled", lambda target: sent.append(target) or compiled(target))
    result = calibrate(line_study(simulator={"function": line, "calling": calling}))
    assert bool(sent) == (calling == "jax")
    mean, covariance = conjugate(design(line_data()["x"]), line_data()["y"], 0.09 * np.eye(12))
    errors = (figures(result, "mean") - mean) / np.sqrt(covariance.diagonal() / 1000)
    assert np.abs(errors).max() < 4


def test_walkers_move_each_block_alike_on_the_device(tmp_path):
    study = line_study(**TWO_OUTPUTS, model_error="koh")
    target = treatment_of(study, tmp_path).target()
    sizes = [target.shared, *(term.size for term in target.terms)]
    start, ends = np.random.default_rng(0).normal(0, 0.5, (8, target.size)), []
    for each in (target, replace(target, on_device=True)):
        walkers = Walkers(each, start, tuple(map(Mixture.standard, sizes)))
        rng = np.random.default_rng(0)
        for _ in range(10):
            walkers.sweep(rng)
        ends.append(walkers.points)
    assert np.mean(ends[0] != start) > 0.5
    np.testing.assert_allclose(*ends)
