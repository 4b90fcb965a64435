"""A store of format 1, which every later release must go on using. Never rewrite it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from calibrant.data.conditions import Test
from calibrant.execution import Execution, Runner
from calibrant.execution.store import FILE
from calibrant.runs import Run
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command
from calibrant.simulators.function import FunctionSimulator
from calibrant.simulators.reference import Reference
from calibrant.simulators.umbridge import Umbridge, UmbridgeSimulator

PINNED = Path(__file__).with_name("store-1")
TEST = Test("A-1", {"x": 3.0, "fuel": "é"}, {"t": np.array([0.0, 1.0])})
RUNS = [Run(TEST, {"k": k}) for k in (0.1, 2.0)]
COMMAND = Command(
    command=["./model.sh"],
    templates={"deck": "deck.j2"},
    files=["mesh"],
    results="out",
    finished="END",
)


def outcomes(store):
    """Those of the command and of the function, and how many runs had to be made."""
    command = CommandSimulator(COMMAND, PINNED, ["y"], ["k"])
    function = FunctionSimulator(Reference.parse("model.py:line", PINNED), "scalar", ("y",))
    found, new = [], 0
    for simulator in (command, function):
        with Runner(simulator, Execution(workers=1), store) as runner:
            found += runner.run(RUNS)
        new += runner.tally.new
    return found, new


def contents(store):
    with closing(sqlite3.connect(store / FILE)) as database:
        # A failure's details name its folder, which is new each time.
        query = "SELECT setting, parameters, terms, numbers, iif(numbers ISNULL, 0, checksum)"
        return sorted(database.execute(f"{query} FROM runs"), key=lambda row: row[:2])


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    return Path(shutil.copy(PINNED / FILE, tmp_path / "old")).parent


def test_its_runs_are_found_and_read(old):
    (curve, failure, *lines), new = outcomes(old)
    assert new == 0
    assert (curve.along.tolist(), curve.values["y"].tolist()) == ([0, 0.5, 1], [0.1, 3, 7])
    assert (failure.reason, failure.message) == ("The simulator exited with status 3.", "diverged")
    assert Path(failure.log).parents[1] == old / "runs"
    assert lines[1].values["y"].tolist() == [6, 7]


def test_the_same_is_written_today(old, tmp_path):
    assert outcomes(tmp_path / "new")[1] == 4
    assert contents(tmp_path / "new") == contents(old)


def test_a_servers_fingerprint_stays():
    server = Umbridge(url="http://127.0.0.1:4242", config={"level": 2})
    assert UmbridgeSimulator(server, ["y"], ["k"]).fingerprint(TEST)[:16] == "eddf7d528afc2fd3"
