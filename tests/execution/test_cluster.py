"""A real Dask scheduler and workers, each in its own process, on loopback."""

from contextlib import ExitStack

import pytest
from running import Dask, Heard, Model, is_running, runs_at, shell, starts, wait_until, ys

from calibrant.errors import SimulatorError
from calibrant.execution import Execution, Runner, cluster

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture(scope="module")
def worker(dask):
    return dask.worker()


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
