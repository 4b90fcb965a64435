from pathlib import Path

import numpy as np
import pytest
from studies import command, line_data, line_study, write_line_study

from calibrant import InputError, SimulatorError, Study, simulate


def test_the_default_is_the_nominal_values_at_the_tests():
    study = line_study(emulator="none").updated(parameters={"a": {"nominal": 0.5}})
    table = simulate(study)
    assert list(table) == ["test", "x", "y"]
    assert table.y.tolist() == [0.5] * 12
    assert simulate(study, {"b": 2}).y.to_numpy() == pytest.approx(0.5 + 2 * line_data()["x"])
    assert not Path("calibrant-runs").exists()


def test_rows_keep_their_order_and_outputs_their_unit():
    def decay(time, start, rate, floor):
        return {"y": start * np.exp(-rate * time), "rest": floor + 0 * time}

    study = Study(
        parameters={"rate": {"uniform": [0, 2]}, "floor": {"value": 1}},
        data={"table": {"start": [1], "time": [1], "y": [1]}, "inputs": ["start"], "along": "time"},
        outputs={"y": {"noise": 0.1, "transform": "log"}, "rest": {"observed": False}},
        simulator=decay,
    )
    at = {"start": [2, 0, 2, 2], "time": [3, 1, 0, 3]}
    table = simulate(study, {"rate": 0.5, "floor": 7}, at)
    assert table.y.tolist() == pytest.approx([2 * np.exp(-1.5), 0, 2, 2 * np.exp(-1.5)])
    assert table.rest.tolist() == [7] * 4


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"aa": 1}, "Did you mean 'a'"), ({"a": 3}, "outside its bounds"), ({"b": "1"}, "finite")],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        simulate(line_study().updated(parameters={"a": {"uniform": [0, 1]}}), parameters)


def test_what_cannot_run_says_why():
    with pytest.raises(SimulatorError, match=r"Test 1, .*ZeroDivisionError"):
        simulate(line_study(simulator=lambda x, a, b: 1 / x))
    with pytest.raises(InputError, match="table of runs"):
        simulate(line_study(simulator={"runs": "runs.csv"}))


def test_the_command_writes_a_table_and_stores_its_runs(tmp_path):
    model = (
        "def line(x, a, b):\n    with open('calls', 'a') as f: f.write('.')\n    return a + b * x"
    )
    study = write_line_study(tmp_path, model=model)
    Path("new.csv").write_text("x\n1\n4\n")
    for _ in range(2):
        done = command("simulate", study, "--set", "a=1", "--set", "b = -2", "--at", "new.csv")
        assert done.stdout == "x,y\n1.0,-1.0\n4.0,-7.0\n"
    assert Path("calls").read_text() == ".."
    done = command("simulate", study, "--set", "a")
    assert (done.returncode, "--set drag=1.5" in done.stderr) == (2, True)
