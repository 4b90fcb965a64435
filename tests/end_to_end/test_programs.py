"""Real programs, servers and clusters behind a study file."""

import csv
import json
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from line_study import X, assert_least_squares, calibrated, starts, write
from running import Dask, installed, is_running, umbridge_server, wait_until
from scipy.optimize import curve_fit

import calibrant

SIMULATORS = Path(__file__).parents[1] / "simulators"
COOLING = """
[parameters]
rate = { uniform = [0.1, 0.6] }
ambient = { uniform = [10, 30] }
[data]
file = "data.csv"
inputs = ["start"]
along = "time"
[outputs]
temperature = { noise = 0.5 }
[simulator]
command = ["./cooling"]
templates = { "cooling.inp" = "cooling.inp.j2" }
results = "cooling.out"
finished = "NORMAL END"
line_limit = 80
[model_error]
kind = "none"
[sampler]
ess = 400
"""


@installed("gfortran")
def test_a_fortran_program_with_a_fixed_column_deck(tmp_path):
    def exact(at, rate, ambient):
        return ambient + (at[0] - ambient) * np.exp(-rate * at[1])

    subprocess.run(["gfortran", SIMULATORS / "cooling.f90", "-o", tmp_path / "cooling"], check=True)
    shutil.copy(SIMULATORS / "cooling.inp.j2", tmp_path)
    at = np.array([(start, time) for start in (60, 90) for time in (1, 2, 4, 7, 10)]).T
    measured = exact(at, 0.3, 21) + np.random.default_rng(0).normal(0, 0.5, 10)
    table = np.column_stack([*at, measured])
    np.savetxt(tmp_path / "data.csv", table, header="start time temperature")
    (tmp_path / "study.toml").write_text(COOLING)
    found = calibrated(tmp_path).summary
    means, covariance = curve_fit(exact, at, measured, (0.3, 21), [0.5] * 10, absolute_sigma=True)
    for name, mean, sd in zip(("rate", "ambient"), means, np.diag(covariance) ** 0.5, strict=True):
        assert found["parameters"][name]["mean"] == pytest.approx(mean, abs=0.25 * sd)
        assert found["parameters"][name]["sd"] == pytest.approx(sd, rel=0.18)
    assert found["simulator_runs"]["failed"] == 0


def test_a_dask_worker_killed_midway_changes_nothing(tmp_path):
    pytest.importorskip("distributed")
    with ExitStack() as stack:
        dask = Dask(tmp_path, stack)
        victim, doomed = dask.worker(), tmp_path / "cluster/doomed"
        # The victim works alone until its fifth run, which hangs.
        script = (
            f'[ $PPID = {victim.pid} ] && [ $(wc -l < "$study/starts") = 5 ] && '
            '{ echo $$ > "$study/doomed"; sleep 999; }'
        )

        def replace_the_victim():
            wait_until(lambda: doomed.exists() and doomed.read_text(), 120)
            victim.kill()
            dask.worker()

        more = f'[execution]\nworkers = 2\nscheduler = "{dask.address}"'
        folder = write(tmp_path / "cluster", script, more)
        killer = threading.Thread(target=replace_the_victim)
        killer.start()
        found = calibrated(folder).summary
        killer.join()
    local = calibrated(write(tmp_path / "local", more="[execution]\nworkers = 2")).summary
    assert found["parameters"] == local["parameters"]
    assert found["simulator_runs"] == local["simulator_runs"]
    assert len(starts(folder)) == len(starts(tmp_path / "local")) + 1
    wait_until(lambda: not is_running(int(doomed.read_text())))


def test_an_umbridge_server(tmp_path):
    pytest.importorskip("umbridge")
    with umbridge_server() as url:
        simulator = f'umbridge = {{ url = "{url}", model = "forward" }}\ntimeout = 600'
        result = calibrated(write(tmp_path, simulator=simulator, priors="k = { uniform = [0, 2] }"))
    assert_least_squares(result.summary, X[:, None], names="k")
    result.save(tmp_path / "results")
    predicted = calibrant.load(tmp_path / "results").predict_columns({"x": [2.0]})
    assert predicted["mean"] == pytest.approx(2 * result.draws["k"].mean(), rel=0.01)


def test_labels_and_values_reach_the_simulator_as_text(tmp_path):
    tests = {
        "a'b\" $(touch gotcha) `id`; {{ a }}": "{% raw %} {PARAMETERS} \\n é *",
        "=1+1 ../{{ study }}": "$HOME {{ b }} -n",
    }
    echo = 'import json, sys; print(json.dumps([*sys.argv[1:], open("text").read()]))'
    script = f""" "$1" -I -S -c '{echo}' "$2" "$3" >> "$study/seen" """
    simulator = (
        f'command = ["./model.sh", "{sys.executable}", "{{{{ test }}}}", "-f{{{{ fuel }}}}"]\n'
        'templates = { deck = "deck.j2", text = "text.j2" }\n[emulator]\nruns = 8'
    )
    study = write(tmp_path, script, simulator=simulator) / "study.toml"
    study.write_text(study.read_text().replace('["x"]', '["x", "fuel"]\ntest = "name"'))
    (tmp_path / "text.j2").write_text("{{ test }}|{{ fuel }}")
    with (tmp_path / "data.csv").open("w", newline="") as stream:
        rows = [(*pair, x, x) for x, pair in enumerate(tests.items(), 1)]
        csv.writer(stream).writerows([("name", "fuel", "x", "y"), *rows])
    calibrated(tmp_path).save(tmp_path / "results")
    seen = {tuple(json.loads(line)) for line in (tmp_path / "seen").read_text().splitlines()}
    assert seen == {(label, f"-f{fuel}", f"{label}|{fuel}") for label, fuel in tests.items()}
    assert list(calibrant.load(tmp_path / "results").study.data.labels) == list(tests)
    assert not list(tmp_path.rglob("gotcha"))
