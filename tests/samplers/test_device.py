"""The likelihood as JAX compiles it for a GPU. Without one, JAX's device is the processor."""

from dataclasses import replace

import numpy as np
import pytest
from studies import conjugate, design, figures, line, line_data, line_study

from calibrant import calibrate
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
    with opened(study, tmp_path, SILENT) as setup:
        setup.prepare()
        treatment = setup.treatment()
    target = treatment.target()
    z = np.random.default_rng(0).normal(0, 0.5, (8, target.size))
    assert treatment.portable
    expected = target.log_likelihood(z)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(device.compiled(target).log_likelihood(z), expected, rtol=1e-8)


@pytest.mark.parametrize("calling", ["jax", "numpy"])
def test_only_a_jax_function_goes_to_the_accelerator(calling, monkeypatch):
    sent, compiled = [], device.compiled
    monkeypatch.setattr(device, "has_accelerator", lambda: True)
    monkeypatch.setattr(device, "compiled", lambda target: sent.append(target) or compiled(target))
    result = calibrate(line_study(simulator={"function": line, "calling": calling}))
    assert bool(sent) == (calling == "jax")
    mean, covariance = conjugate(design(line_data()["x"]), line_data()["y"], 0.09 * np.eye(12))
    errors = (figures(result, "mean") - mean) / np.sqrt(covariance.diagonal() / 1000)
    assert np.abs(errors).max() < 4


def test_walkers_move_each_block_alike_on_the_device(tmp_path):
    study = line_study(**TWO_OUTPUTS, model_error="koh")
    with opened(study, tmp_path, SILENT) as setup:
        setup.prepare()
        target = setup.treatment().target()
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
