import re
from pathlib import Path

import numpy as np
import pytest
from studies import line_study

from calibrant import calibrate
from calibrant.cli.display import show_summary


def test_a_log_output_is_scored_in_logs(capsys):
    x = np.linspace(0, 8, 200)
    errors = np.random.default_rng(0).normal(0, 0.5, len(x))
    study = line_study(
        {"x": x, "y": np.exp(1 + x + errors)},
        outputs={"y": {"noise": 0.5, "transform": "log"}},
        simulator={"function": lambda x, a, b: np.exp(a + b * x), "calling": "numpy"},
        validation={"holdout": list(range(1, 201, 2))},
    )
    summary = calibrate(study).summary
    scores, logs = summary["validation"]["y"], 1 + x + errors
    fitted = summary["parameters"]["a"]["mean"] + summary["parameters"]["b"]["mean"] * x
    assert scores["log_rmse"] == pytest.approx(np.sqrt(np.mean((fitted - logs)[::2] ** 2)), 0.005)
    assert scores["log_rmse_nominal"] == pytest.approx(np.sqrt(np.mean(logs[::2] ** 2)))
    assert scores["rmse"] > 100
    show_summary(summary, Path())
    assert re.search(rf"ln y +{scores['log_rmse']:.3g} ", capsys.readouterr().out)


def test_an_embedding_shows_its_correlations(capsys):
    summary = calibrate(line_study(model_error="embedded", sampler={"ess": 100})).summary
    assert "log_rmse" not in summary["validation"]["y"]
    correlation = summary["embedding"]["parameters"]["a"]["correlation"]
    show_summary(summary, Path())
    assert f"b {correlation['b']:+.2f}" in capsys.readouterr().out
    for each in summary["embedding"]["parameters"].values():
        each["correlation"] = {"a": 0.0, "b": 0.0}
    show_summary(summary, Path())
    assert "correlation with" not in capsys.readouterr().out
