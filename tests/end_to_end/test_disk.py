"""A full disk or a read-only folder is noticed early, and loses nothing."""

import errno
import resource
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from decay_study import starts, written
from running import Model, runs_at, ys
from studies import line_study
from typer.testing import CliRunner

from calibrant import InputError, calibrate, compare, load, load_comparison
from calibrant.cli import app
from calibrant.execution import Execution, Runner
from calibrant.formats import disk
from calibrant.results.archive import write_archive
from calibrant.results.report import ReportWarning
from calibrant.workflow import running


@contextmanager
def full_at(size):
    """No file grows beyond this many bytes, not even for root."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def refuse_writing(monkeypatch, number, when=lambda: True):
    def create(dir):
        if when():
            raise OSError(number, errno.errorcode[number])
        return real(dir=dir)

    real = disk.tempfile.TemporaryFile
    monkeypatch.setattr(disk.tempfile, "TemporaryFile", create)


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@pytest.mark.parametrize("command", ["run", "compare", "check"])
def test_results_that_could_not_be_saved_cost_no_run(tmp_path, command):
    study = written(tmp_path)
    with pytest.raises(InputError, match=r"results cannot be written.*Free some"), full_at(4000):
        CliRunner().invoke(app, [command, str(study.file)], catch_exceptions=False)
    assert starts(tmp_path) == []


@pytest.mark.parametrize("emulator", [{}, {"kind": "gp"}], ids=["to be timed", "emulated"])
def test_an_unwritable_store_costs_no_run(tmp_path, emulator):
    study = written(tmp_path, emulator=emulator)
    with pytest.raises(InputError, match="store cannot be used: Not a directory"):
        calibrate(study, store=tmp_path / "data.csv/store")
    assert starts(tmp_path) == []


def test_a_read_only_folder_serves_a_function_that_needs_no_store(tmp_path, monkeypatch):
    study = written(tmp_path)
    refuse_writing(monkeypatch, errno.EROFS)
    with pytest.raises(InputError, match=r'EROFS.*emulator.kind = "none"'):
        calibrate(study)
    assert calibrate(line_study(emulator="none")).summary["converged"]


def test_runs_go_within_the_results_if_nothing_may_lie_beside_them(tmp_path, monkeypatch):
    (results := tmp_path / "home").mkdir()
    assert running.store_beside(results) == tmp_path / "calibrant-runs"
    with monkeypatch.context() as patch:
        patch.setattr(running, "access", lambda *_: False)
        running.store_beside(results).mkdir()
    assert running.store_beside(results) == results / "calibrant-runs"


def test_a_disk_that_fills_among_the_runs_keeps_the_finished_ones(tmp_path):
    model, runs = Model(), runs_at(range(400))
    with (
        Runner(model, Execution(workers=1), tmp_path) as runner,
        pytest.raises(InputError, match=r"free space.*Stored runs are kept"),
        full_at(40_000),
    ):
        runner.run(runs)
    with Runner(Model(), Execution(workers=1), tmp_path) as runner:
        assert ys(runner.run(runs)) == [2 * k for k in range(400)]
    assert runner.tally.reused == model.calls - 1 > 10


def test_a_run_that_fails_on_a_full_disk_is_not_a_bad_point(tmp_path, monkeypatch):
    model = Model(fails=(2,))
    with monkeypatch.context() as patch, Runner(model, Execution(), tmp_path) as runner:
        refuse_writing(patch, errno.ENOSPC, lambda: model.calls > 1)
        runner.run(runs_at([1]))
        with pytest.raises(InputError, match="ENOSPC"):
            runner.run(runs_at([2]))
    with Runner(Model(), Execution(), tmp_path) as runner:
        assert ys(runner.run(runs_at([1, 2]))) == [2, 4]


def test_a_disk_that_fills_while_saving_leaves_the_earlier_results(tmp_path):
    earlier, later = (calibrate(line_study(seed=seed, sampler={"ess": 200})) for seed in (1, 2))
    earlier.save("out", report=False)
    later.save("sizes", report=False)
    before, sizes = contents(tmp_path / "out"), map(len, contents(tmp_path / "sizes").values())
    for size in sizes:
        with pytest.raises(InputError, match="Free some space"), full_at(size - 1):
            later.save("out", report=False)
        assert contents(tmp_path / "out") == before


def test_a_disk_that_fills_among_a_comparisons_folders_leaves_the_earlier_one(monkeypatch):
    def full_at_the_second(*arguments):
        calls.append(arguments)
        with full_at(0) if len(calls) > 1 else nullcontext():
            write_archive(*arguments)

    def rivals(seed):
        return compare({name: line_study(seed=seed, sampler={"ess": 200}) for name in "pq"})

    earlier, calls = rivals(1), []
    earlier.save("out", report=False)
    monkeypatch.setattr("calibrant.results.files.write_archive", full_at_the_second)
    with pytest.raises(InputError, match="Free some space"):
        rivals(2).save("out", report=False)
    assert load_comparison("out").summary == earlier.summary


def test_a_disk_too_full_for_the_report_keeps_the_results(monkeypatch):
    monkeypatch.setattr("calibrant.report.page.page", lambda _: (" " * 3_000_000, []))
    result = calibrate(line_study(sampler={"ess": 200}))
    with pytest.warns(ReportWarning, match="saved, but without a report"), full_at(2_000_000):
        result.save("out")
    assert load("out").summary == result.summary


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_output_that_does_not_fit_is_an_error_without_a_traceback(tmp_path):
    words = [sys.executable, "-m", "calibrant", "design", written(tmp_path).file, "-n", "12"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("Error: No space left on device")
