"""Every treatment of model error with every predictor, on one small synthetic problem."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import calibrant

TREATMENTS = {
    "none": {},
    "koh": {},
    "modular": {},
    "embedded": {"parameters": ["size"]},
    "hierarchical": {"parameters": ["size"], "group": "rig"},
}
AT = pd.DataFrame({"x": [0.3, 0.9, 1.7], "rig": ["rig0", "", ""]})


def decay(x, size, rate):
    return size * np.exp(-rate * x)


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    rng = np.random.default_rng(0)
    x, rig = np.linspace(0, 2, 20), np.arange(20) % 5
    y = decay(x, rng.normal(2, 0.08, 5)[rig], 0.8) + rng.normal(0, 0.05, 20)

    @cache
    def calibrated(treatment, predictor):
        folder = tmp_path_factory.mktemp(f"{treatment}-{predictor}")
        study = calibrant.Study(
            parameters={
                "size": {"uniform": [0.5, 3.5], "nominal": 2},
                "rate": {"uniform": [0.4, 1.2], "nominal": 0.8},
            },
            data={"table": {"x": x, "rig": [f"rig{j}" for j in rig], "y": y}, "inputs": ["x"]},
            outputs={"y": {"noise": 0.05}},
            simulator={"function": decay, "calling": "numpy"},
            emulator={"kind": predictor} | ({} if predictor == "none" else {"runs": 100}),
            model_error={"kind": treatment} | TREATMENTS[treatment],
            # With fewer, sampling alone moves koh's quartiles by half of what is allowed.
            sampler={"ess": 4000 if treatment == "koh" else 1000},
        )
        result = calibrant.calibrate(study, store=folder / "runs")
        result.save(folder / "results")
        return result, calibrant.load(folder / "results", simulator=decay).predict(AT)

    return calibrated


@pytest.mark.parametrize("predictor", ["none", "gp", "pc"])
@pytest.mark.parametrize("treatment", TREATMENTS)
def test_it_converges_reloads_and_agrees_with_the_direct_function(calibrated, treatment, predictor):
    result, predicted = calibrated(treatment, predictor)
    assert result.summary["converged"]
    assert bool(result.summary["emulator"]) == (predictor != "none")
    pd.testing.assert_frame_equal(predicted, result.predict(AT), rtol=1e-6)
    direct, expected = calibrated(treatment, "none")
    # Quartiles, since under koh the tails are too heavy for an sd to be steady.
    ours, theirs = (each.samples.quantile([0.25, 0.5, 0.75]) for each in (result, direct))
    np.testing.assert_allclose((ours - theirs) / (theirs.max() - theirs.min()), 0, atol=0.15)
    np.testing.assert_allclose((predicted["mean"] - expected["mean"]) / expected.sd, 0, atol=0.15)
    np.testing.assert_allclose(predicted.sd, expected.sd, rtol=0.1)
