import io
import json
import subprocess
import sys

import pandas as pd
from studies import LINE_STUDY, WORKLOADS, command, write_line_study


def test_the_example_runs_and_predicts(tmp_path):
    assert command("example", "cooling", "demo").returncode == 0
    done = command("run", "demo/study.toml")
    assert done.returncode == 0, done.stderr
    for expected in ("still_air", "R-hat", "held-out", "Converged"):
        assert expected in done.stdout
    assert "Sampling" in done.stderr
    (tmp_path / "new.csv").write_text("time;Start;air_speed\n100;200,5;3\n")
    predicted = pd.read_csv(
        io.StringIO(command("predict", "demo/results", "--at", "new.csv").stdout)
    )
    assert " ".join(predicted.columns) == (
        "start air_speed time output mean sd sd_posterior sd_model_error sd_emulator sd_noise "
        "q025 q975"
    )
    assert predicted.loc[0, "start"] == 200.5
    assert 20 < predicted.loc[0, "q025"] < predicted.loc[0, "q975"] < 200.5
    assert command("example", "cooling", "demo").returncode == 2


def test_bad_input_exits_2_without_a_traceback(tmp_path):
    done = command("run", write_line_study(tmp_path, LINE_STUDY.replace("noise", "nois")))
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: {tmp_path / 'study.toml'}, outputs.y.nois:")
    assert not (tmp_path / "results").exists()


def test_a_broken_simulator_exits_1_with_its_own_message(tmp_path):
    model = "def line(x, a, b):\n    raise RuntimeError('no licence')\n"
    done = command("run", write_line_study(tmp_path, model=model))
    assert done.returncode == 1
    assert "no licence" in done.stderr


def test_an_unconverged_run_saves_its_results_and_exits_3(tmp_path):
    done = command("run", write_line_study(tmp_path, LINE_STUDY + "[sampler]\nmax_draws = 200"))
    summary = json.loads((tmp_path / "results/summary.json").read_text())
    assert done.returncode == 3
    assert "NOT converged" in done.stdout
    assert not summary["converged"]
    assert summary["findings"][0]["code"] == "unconverged"
    done = command("predict", "results", "--at", "data.csv")
    assert done.returncode == 3
    assert "did NOT converge" in done.stderr
    assert pd.read_csv(io.StringIO(done.stdout))["mean"].notna().all()


def test_allocate_lists_every_test():
    table = pd.read_csv(io.StringIO(command("allocate", WORKLOADS / "bundle/modular.toml").stdout))
    assert table["role"].value_counts().to_dict() == {"discrepancy": 59, "calibration": 19}
    assert sorted(table["order"].dropna()) == list(range(1, 20))


def imported_by(*arguments):
    words = [sys.executable, "-X", "importtime", "-m", "calibrant", *map(str, arguments)]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_slow_libraries_are_imported_only_when_needed(tmp_path):
    assert not imported_by("--help") & {"numpy", "jax", "matplotlib", "pydantic"}
    assert not imported_by("run", write_line_study(tmp_path)) & {"jax", "pandas", "scipy.stats"}
    unused = {"matplotlib", "jinja2", "scipy.optimize", "numpy.testing", "numpy.f2py", "ssl"}
    assert not imported_by("run", write_line_study(tmp_path), "--no-report") & unused


def test_a_simulator_may_use_the_parts_of_numpy_that_were_put_off(tmp_path):
    model = """
import numpy as np
from numpy import f2py, testing

def line(x, a, b):
    testing.assert_(callable(f2py.get_include))
    np.testing.assert_allclose(x, x)
    return a + b * x
"""
    done = command("check", write_line_study(tmp_path, model=model))
    assert done.returncode == 0, done.stderr
