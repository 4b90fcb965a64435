import os
import subprocess
import sys
import threading

from running import Heard, Model, is_running, python, runs_at, wait_until, ys

from calibrant.execution import Execution, Runner


def pids(outcomes):
    return {int(outcome.values["pid"].item()) for outcome in outcomes}


def test_importing_the_runner_is_cheap():
    code = "import sys, calibrant.execution; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"dask", "jinja2", "multiprocessing", "cloudpickle", "jax", "pandas"}


def test_a_quick_function_gets_no_pool(tmp_path):
    with Runner(Model(), Execution(workers=2), tmp_path) as runner:
        assert pids(runner.run(runs_at(range(50)))) == {os.getpid()}


def test_a_slow_function_runs_in_workers_without_jax(tmp_path):
    with Runner(Model(seconds=0.05), Execution(workers=2), tmp_path) as runner:
        outcomes = runner.run(runs_at(range(12)))
    assert ys(outcomes) == [2 * k for k in range(12)]
    workers = pids(outcomes) - {os.getpid()}
    assert len(workers) == 2
    assert not any(each.values["jax"] for each in outcomes if pids([each]) <= workers)
    assert not any(map(is_running, workers))


def test_a_crash_or_a_hang_costs_one_run(tmp_path):
    with Runner(Model(crashes=(1,), hangs=(3,), timeout=1), Execution(), tmp_path) as runner:
        outcomes = runner.run(runs_at(range(5)))
    assert ys(outcomes) == [0, None, 4, None, 8]
    assert "signal 11" in outcomes[1].reason
    assert "running.py" in outcomes[1].message
    assert "timeout" in outcomes[3].reason


def test_a_function_that_cannot_be_pickled_still_runs(tmp_path):
    model, heard = Model(timeout=5), Heard()
    model.lock = threading.Lock()
    with Runner(model, Execution(workers=2), tmp_path, heard) as runner:
        assert ys(runner.run(runs_at(range(3)))) == [0, 2, 4]
    assert len(heard.lines) == 1
    assert "one at a time" in heard.lines[0]


def test_a_function_that_workers_cannot_load_still_runs(tmp_path):
    # This module is not importable by its name.
    model = Model(timeout=5)
    model.helper = pids
    with Runner(model, Execution(workers=2), tmp_path) as runner:
        assert ys(runner.run(runs_at(range(3)))) == [0, 2, 4]


def script(folder, text):
    header = (
        "from running import *\nfrom calibrant.execution import *\nhere = Path(__file__).parent"
    )
    (folder / "study.py").write_text(f"{header}\n{text}")
    return python(folder / "study.py", stdout=subprocess.PIPE)


def test_a_script_without_a_main_guard_runs_once_and_its_function_in_workers(tmp_path):
    study = script(
        tmp_path,
        "print('started')\nclass Own(Model):\n"
        "    def run(self, run): print('noise'); return Model.run(self, run)\n"
        "with Runner(Own(timeout=9), Execution(), here / 'store') as runner:\n"
        "    print(runner.run(runs_at([1]))[0].values['pid'] != os.getpid())",
    )
    assert study.communicate()[0] == "started\n[ True]\n"


def test_after_a_quick_function_crashes_the_study_a_rerun_isolates_it(tmp_path):
    text = (
        "with Runner(Model(crashes=(2,)), Execution(), here / 'store') as runner:\n"
        "    print(ys(runner.run(runs_at(range(4)))))"
    )
    assert script(tmp_path, text).communicate()[0] == ""
    assert script(tmp_path, text).communicate()[0] == "[0.0, 2.0, None, 6.0]\n"


def test_workers_do_not_outlive_a_killed_study(tmp_path):
    text = (
        "runner = Runner(Model(hangs=(2,), timeout=999), Execution(), here / 'store')\n"
        "print(int(runner.run(runs_at([1]))[0].values['pid'][0]), flush=True)\n"
        "runner.run(runs_at([2]))"
    )
    with script(tmp_path, text) as study:
        try:
            worker = int(study.stdout.readline())
            wait_until(lambda: any(tmp_path.glob("store/runs/*/simulator.log")))
        finally:
            study.kill()
    wait_until(lambda: not is_running(worker))
