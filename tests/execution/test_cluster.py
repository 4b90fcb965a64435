"""A real Dask scheduler and workers, each in its own process, on loopback."""

import json
import subprocess
import threading
from contextlib import ExitStack

import pytest
from running import Heard, Model, is_running, python, runs_at, shell, starts, wait_until, ys

from calibrant.errors import SimulatorError
from calibrant.execution import Execution, Runner, cluster

pytest.importorskip("distributed")
LOCAL = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")


class Dask:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.start("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start(self, role, *arguments):
        module = f"distributed.cli.dask_{role}"
        process = python("-m", module, *LOCAL, *arguments, stderr=subprocess.DEVNULL)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def worker(self):
        scratch = f"--local-directory={self.folder}"
        return self.start("worker", self.address, "--no-nanny", "--nthreads=1", scratch)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture(scope="module")
def worker(dask):
    return dask.worker()


def test_a_worker_killed_midway_loses_nothing(dask, worker, tmp_path):
    victim = dask.worker()
    # The victim's first run hangs; the other worker's runs wait until that has happened.
    script = (
        f'if [ $PPID = {victim.pid} ]; then echo $$ > "$study/doomed"; sleep 999; fi\n'
        'until [ -s "$study/doomed" ]; do sleep 0.05; done; [ $1 = 7 ] && exit 1; echo y $1'
    )
    doomed = tmp_path / "doomed"

    def kill():
        wait_until(lambda: len(starts(tmp_path)) > 4)
        victim.kill()

    killer = threading.Thread(target=kill)
    killer.start()
    execution = Execution(scheduler=dask.address)
    with Runner(shell(tmp_path, script), execution, tmp_path / "store") as runner:
        outcomes = runner.run(runs_at(range(12)))
    killer.join()
    assert ys(outcomes) == [None if k == 7 else k for k in range(12)]
    assert len(starts(tmp_path)) == 13
    wait_until(lambda: not is_running(int(doomed.read_text())))


def test_a_function_that_crashes_does_not_take_the_worker_down(dask, worker, tmp_path):
    with Runner(Model(crashes=(1,)), Execution(scheduler=dask.address), tmp_path) as runner:
        assert ys(runner.run(runs_at(range(3)))) == [0, None, 4]
    assert worker.poll() is None


def test_ctrl_c_ends_the_runs_on_the_cluster(dask, worker, tmp_path):
    class Interrupts(Heard):
        def update(self, done, detail=""):
            wait_until(lambda: len(starts(tmp_path)) == 2)
            raise KeyboardInterrupt

    simulator = shell(tmp_path, '[ $(wc -l < "$study/starts") = 2 ] && sleep 999; echo y $1')
    execution = Execution(workers=2, scheduler=dask.address)
    with Runner(simulator, execution, tmp_path / "store", Interrupts()) as runner:
        with pytest.raises(KeyboardInterrupt):
            runner.run(runs_at(range(2)))
        assert runner.stored(runs_at(range(2))) == 1
    wait_until(lambda: not is_running(starts(tmp_path)[1][1]))


def test_a_run_that_outlives_its_workers_is_not_a_bad_point(dask, worker, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_MOST_STARTS", 1)
    dask.worker()
    script = '[ $1 = 1 ] && { mkdir "$study/once" && kill -9 $PPID; sleep 999; }; echo y $1'
    execution = Execution(scheduler=dask.address)
    with Runner(shell(tmp_path, script), execution, tmp_path / "store") as runner:
        runner.run(runs_at([0]))
        with pytest.raises(SimulatorError, match=r"no fault of their parameters.*walltime"):
            runner.run(runs_at([0, 1]))
        assert (runner.stored(runs_at([0, 1])), runner.tally.failed) == (1, 0)
