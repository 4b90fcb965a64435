import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import TEST, Model, python, runs_at, ys

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.execution import Execution, Runner
from calibrant.execution.keys import Case, Key
from calibrant.execution.store import FILE, Store
from calibrant.runs import Run, Success


def sitting(simulator, store, runs, **execution):
    with Runner(simulator, Execution(**execution), store) as runner:
        return runner.run(runs), runner.tally


def test_order_is_kept_and_duplicates_run_once_across_waves(tmp_path):
    model = Model(version=None)
    with Runner(model, Execution(), tmp_path) as runner:
        assert ys(runner.run(runs_at([3, 1, 3, 2]))) == [6, 2, 6, 4]
        assert ys(runner.run(runs_at([2, 5]))) == [4, 10]
        assert runner.run([]) == []
    assert (model.calls, runner.tally.new, runner.tally.reused) == (4, 4, 0)


def test_nothing_is_written_until_a_run_is_made(tmp_path):
    with Runner(Model(), Execution(), tmp_path / "store") as runner:
        assert (runner.stored(runs_at([1])), runner.previous([TEST]), runner.run([])) == (0, [], [])
    assert not list(tmp_path.iterdir())


def test_a_run_is_keyed_by_all_that_determines_it_and_no_more(tmp_path):
    sitting(Model(), tmp_path, [Run(TEST, {"k": 1.0, "c": 0.0})])

    def stored(test=TEST, model=None, **parameters):
        with Runner(model or Model(), Execution(), tmp_path) as runner:
            return runner.stored([Run(test, {"c": -0.0, "k": 1} | parameters)])

    assert stored() == stored(Test("renamed", {"x": 2})) == 1
    assert stored(k=np.nextafter(1, 2)) == stored(Test(1, {"x": 3.0})) == 0
    assert stored(Test(1, {"x": 2.0}, {"t": np.array([0.0])})) == 0
    assert stored(model=Model("2")) == stored(model=Model(None)) == 0


def test_previous_gives_the_successes_of_this_simulator(tmp_path):
    sitting(Model(fails=(2,)), tmp_path, runs_at([3, 2, 1]))
    sitting(Model("2"), tmp_path, runs_at([7]))
    with Runner(Model(), Execution(), tmp_path) as runner:
        found = runner.previous([TEST, Test(2, {"x": 9.0})])
    assert [run for run, _ in found] == runs_at([1, 3])
    assert ys(outcome for _, outcome in found) == [2, 6]


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.text(), st.booleans())
def test_values_come_back_bit_for_bit(tmp_path_factory, numbers, name, has_grid):
    array, key = np.array(numbers), Key(Case("case", True), "{}")
    with closing(Store(tmp_path_factory.mktemp("store"))) as store:
        store.put(key, Success({name: array}, -array if has_grid else None), 0, None)
        found = store.get([key], None)[key]
    assert found.values[name].tobytes() == array.tobytes()
    assert found.along.tobytes() == (-array).tobytes() if has_grid else found.along is None


def test_two_processes_share_a_store(tmp_path):
    (tmp_path / "study.py").write_text(
        "import pathlib, sys\nfrom running import *\nfrom calibrant.execution import *\n"
        "ks = range(int(sys.argv[2]), int(sys.argv[2]) + 600)\nprint(flush=True)\ninput()\n"
        "with Runner(Model(), Execution(), pathlib.Path(sys.argv[1])) as runner:\n"
        "    assert ys(runner.run(runs_at(ks))) == [2 * k for k in ks]\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    arguments = tmp_path / "study.py", tmp_path / "store"
    with python(*arguments, "0", **pipes) as one, python(*arguments, "300", **pipes) as two:
        assert one.stdout.readline() == two.stdout.readline() == "\n"
        for process in (one, two):
            print(file=process.stdin, flush=True)
    assert one.returncode == two.returncode == 0
    outcomes, tally = sitting(Model(), tmp_path / "store", runs_at(range(900)))
    assert (ys(outcomes), tally.new) == ([2 * k for k in range(900)], 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 99", "Upgrade calibrant"),
        ("PRAGMA application_id = 1", "another program"),
        ("UPDATE runs SET numbers = zeroblob(24)", "damaged.*checksum"),
        ("ALTER TABLE runs DROP COLUMN details", "damaged"),
        (b"not a database" * 99, "damaged"),
    ],
    ids=["newer", "foreign", "altered", "reshaped", "overwritten"],
)
def test_a_newer_or_damaged_store_is_named_and_left_alone(tmp_path, change, message):
    sitting(Model(), tmp_path, runs_at([1]))
    if isinstance(change, bytes):
        (tmp_path / FILE).write_bytes(change)
    else:
        with closing(sqlite3.connect(tmp_path / FILE, autocommit=True)) as database:
            database.execute(change)
    before = (tmp_path / FILE).read_bytes()
    with pytest.raises(InputError, match=f"{FILE}.*{message}"):
        sitting(Model(), tmp_path, runs_at([1]))
    assert (tmp_path / FILE).read_bytes() == before


def test_an_unusable_store_is_refused_before_any_run(tmp_path):
    (tmp_path / "file").touch()
    model = Model()
    with pytest.raises(InputError, match="cannot be used"):
        sitting(model, tmp_path / "file" / "store", runs_at([1]))
    assert model.calls == 0
