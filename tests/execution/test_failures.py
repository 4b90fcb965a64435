from pathlib import Path

import pytest
from running import Heard, Model, runs_at, shell, starts, ys

from calibrant.errors import SimulatorError
from calibrant.execution import Execution, Runner, Slurm
from calibrant.execution.wave import STREAK


def sitting(simulator, folder, ks, **execution):
    with Runner(simulator, Execution(**{"workers": 2} | execution), folder / "store") as runner:
        return ys(runner.run(runs_at(ks))), runner.tally


def test_some_runs_fail_and_the_rest_finish(tmp_path):
    simulator = shell(tmp_path, "[ $1 -gt 17 ] && { echo too hot >&2; exit 3; }; echo y = $1")
    heard = Heard()
    with Runner(simulator, Execution(), tmp_path / "store", heard) as runner:
        assert ys(runner.run(runs_at(range(20)))) == [*range(18), None, None]
    assert [run.parameters["k"] for run, _ in runner.tally.failures] == [18, 19]
    failures = [failure for _, failure in runner.tally.failures]
    assert {(f.reason, f.message) for f in failures} == {
        ("The simulator exited with status 3.", "too hot")
    }
    assert set((tmp_path / "store/runs").iterdir()) == {Path(f.log).parent for f in failures}
    assert heard.updates[0][1].endswith("s left")
    assert heard.updates[-1] == (20, "2 failed")


def test_folders_of_successes_can_be_kept(tmp_path):
    sitting(shell(tmp_path, "echo y = $1"), tmp_path, range(3), keep_folders=True)
    assert len(list((tmp_path / "store/runs").iterdir())) == 3


def test_a_broken_simulator_stops_at_once_and_gets_fresh_attempts_once_fixed(tmp_path):
    script = '[ -e "$study/licence" ] || { echo no licence; exit 1; }; echo y = $1'
    with pytest.raises(SimulatorError, match=r"(?s)runs all failed.*no licence"):
        sitting(shell(tmp_path, script), tmp_path, range(100))
    assert len(starts(tmp_path)) <= STREAK + 1
    (tmp_path / "licence").touch()
    assert sitting(shell(tmp_path, script), tmp_path, range(30))[0] == list(range(30))


def test_a_simulator_that_breaks_midway_blames_no_point(tmp_path):
    script = '[ $(wc -l < "$study/starts") -gt 8 ] && [ ! -e "$study/fixed" ] && exit 1; echo y $1'
    with pytest.raises(SimulatorError, match="stopped working"):
        sitting(shell(tmp_path, script), tmp_path, range(40), workers=1)
    (tmp_path / "fixed").touch()
    values, tally = sitting(shell(tmp_path, script), tmp_path, range(40))
    assert (values, tally.reused) == (list(range(40)), 8)


def test_a_whole_wave_of_bad_points_is_not_a_broken_simulator(tmp_path):
    model = Model(fails=range(1, 99))
    with Runner(model, Execution(), tmp_path / "store") as runner:
        runner.run(runs_at([0]))
        assert ys(runner.run(runs_at(range(1, 41)))) == [None] * 40
    assert sitting(model, tmp_path, range(41))[1].new == 0


def test_quick_failures_do_not_outvote_slow_successes(tmp_path):
    simulator = shell(tmp_path, "[ $1 -gt 1 ] && exit 1; sleep 0.3; echo y $1")
    assert sitting(simulator, tmp_path, range(14), workers=14)[0] == [0, 1, *[None] * 12]


def test_failures_of_a_sitting_in_which_nothing_worked_are_tried_again(tmp_path):
    sitting(Model(), tmp_path, [1])
    assert sitting(Model(fails=range(9)), tmp_path, [1, 2, 3])[0] == [2, None, None]
    assert sitting(Model(), tmp_path, [1, 2, 3])[0] == [2, 4, 6]


@pytest.mark.parametrize(
    ("timeout", "execution", "new"),
    [(5, {}, 0), (6, {}, 1), (5, {"retries": 1}, 1), (5, {"retry_failed": True}, 1)],
)
def test_a_failure_stands_only_under_the_same_terms(tmp_path, timeout, execution, new):
    script = "[ $1 = 0 ] || echo y $1"
    sitting(shell(tmp_path, script, timeout=5), tmp_path, range(3), workers=1)
    _, tally = sitting(shell(tmp_path, script, timeout=timeout), tmp_path, range(3), **execution)
    assert (tally.new, tally.reused, tally.failed) == (new, 3 - new, 1)


@pytest.mark.parametrize(("ending", "retries"), [("exit 1", 1), ("kill -9 $$", 0)])
def test_a_second_attempt_starts_in_a_clean_folder(tmp_path, ending, retries):
    script = f'[ -e mess ] && exit 1; touch mess; mkdir "$study/$1" && {ending}; echo y $1'
    assert sitting(shell(tmp_path, script), tmp_path, range(3), retries=retries)[0] == [0, 1, 2]


def test_a_run_that_is_killed_every_time_has_failed(tmp_path):
    _, tally = sitting(shell(tmp_path, "[ $1 = 1 ] && kill -9 $$; echo y $1"), tmp_path, range(3))
    assert "memory" in tally.failures[0][1].reason


@pytest.mark.parametrize(
    ("walltime", "seconds"),
    [("30", 1800), ("1:30", 90), ("02:00:05", 7205), ("1-2", 93600), ("1-2:03", 93780)],
)
def test_a_walltime_is_read_as_sbatch_reads_it(walltime, seconds):
    assert Slurm(walltime=walltime).seconds == seconds
