"""Against a real Slurm, which tests/slurm/run starts."""

import os
import ssl
import subprocess

import line_study
import pytest
from running import Model, runs_at, shell, starts, wait_until, ys

from calibrant.errors import InputError, SimulatorError
from calibrant.execution import Execution, Runner, Slurm

pytestmark = pytest.mark.skipif(
    "CALIBRANT_TEST_SLURM" not in os.environ, reason="start it with tests/slurm/run"
)


@pytest.fixture(autouse=True)
def no_job_is_left(monkeypatch, tmp_path):
    monkeypatch.setattr("calibrant.execution.slurm._ASK_EVERY", 1)
    yield
    wait_until(lambda: not subprocess.check_output(["squeue", "--noheader"]))
    assert str(tmp_path) not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)


def on_slurm(**keys):
    return Execution(slurm=Slurm(**{"queue": "test", "interface": "lo", "memory": "1GB"} | keys))


def test_a_whole_study_runs_in_jobs_and_is_stored(tmp_path):
    slurm = """[execution.slurm]
        queue = "test"
        interface = "lo"
        jobs = 2
        cores = 2
        memory = "1GB"
        setup = ["export LICENCE=1"]"""
    script = '[ -n "$SLURM_JOB_ID" ] && [ -n "$LICENCE" ] || exit 1'
    folder = line_study.write(tmp_path / "the study", script, slurm)
    for first in (True, False):
        status, messages = line_study.run(folder)
        assert status == 0, messages
        found, made = line_study.summary(folder), len(line_study.starts(folder))
        new = made if first else 0
        assert found["simulator_runs"] == {"new": new, "reused": made - new, "failed": 0}
    line_study.assert_least_squares(found)


def test_a_cancelled_job_is_replaced_and_its_run_is_no_failure(tmp_path):
    script = (
        '[ $1 = 2 ] && mkdir "$study/once" && { scancel $SLURM_JOB_ID; sleep 999; }\n'
        "echo y $SLURM_JOB_ID"
    )
    with Runner(shell(tmp_path, script), on_slurm(), tmp_path / "store") as runner:
        jobs = ys(runner.run(runs_at(range(4))))
    assert None not in jobs
    assert len(set(jobs)) == 2
    assert sorted(k for k, _ in starts(tmp_path) if k != 2) == [0, 1, 3]


def test_a_run_longer_than_the_walltime_blames_the_walltime(tmp_path):
    simulator = shell(tmp_path, "[ $1 = 1 ] && sleep 999; echo y $1")
    with Runner(simulator, on_slurm(walltime="00:00:04"), tmp_path / "store") as runner:
        with pytest.raises(SimulatorError, match=r"1 of 3 runs.*walltime"):
            runner.run(runs_at(range(3)))
        assert (runner.stored(runs_at(range(3))), runner.tally.failed) == (2, 0)


def test_functions_run_too_and_the_scheduler_wants_the_studys_key(tmp_path):
    with Runner(Model(), on_slurm(), tmp_path) as runner:
        assert ys(runner.run(runs_at(range(3)))) == [0, 2, 4]
        scheduler = runner._backend._jobs.cluster.scheduler
        assert scheduler.address.startswith("tls://127.0.0.1:")
        assert scheduler.security.get_listen_args("scheduler")["ssl_context"].verify_mode == (
            ssl.CERT_REQUIRED
        )
    assert not list(tmp_path.rglob("*.pem"))


def test_a_refused_job_is_explained(tmp_path):
    with (
        Runner(Model(), on_slurm(queue="missing"), tmp_path) as runner,
        pytest.raises(InputError, match=r"(?s)Slurm refused.*partition"),
    ):
        runner.run(runs_at([1]))


def test_jobs_that_die_as_they_start_show_their_log(tmp_path):
    with (
        Runner(Model(), on_slurm(setup=("echo no such module; exit 1",)), tmp_path) as runner,
        pytest.raises(SimulatorError, match="no such module"),
    ):
        runner.run(runs_at([1]))
