import signal
import subprocess

import pytest
from running import is_running, python, runs_at, shell, starts, wait_until, ys

from calibrant.execution import Execution, Runner

# One child stays in the process group; the other leaves it, as mpirun's do.
HANG = 'sleep 999 & a=$!; setsid sleep 999 & echo $$ $a $! >> "$study/hanging"; wait'


def hanging(folder):
    file = folder / "hanging"
    return file.read_text().split() if file.exists() else []


def test_a_timeout_ends_the_whole_process_tree(tmp_path):
    simulator = shell(tmp_path, f"[ $1 = 1 ] && {{ {HANG}; }}; echo y $1", timeout=1)
    with Runner(simulator, Execution(), tmp_path / "store") as runner:
        outcomes = runner.run(runs_at(range(3)))
        assert len(hanging(tmp_path)) == 3
        wait_until(lambda: not any(map(is_running, hanging(tmp_path))))
    assert ys(outcomes) == [0, None, 2]
    assert outcomes[1].reason == "The run passed its timeout of 1 s."


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_study_leaves_no_child_and_repeats_no_finished_run(tmp_path, stop):
    # After twelve runs, each writes half of its result and hangs.
    script = (
        '[ -e out ] && exit 1; echo y 1 > out; if [ ! -e "$study/resumed" ] && '
        f'! head -12 "$study/starts" | grep -q "^$1 "; then {HANG}; fi\n'
        "[ $1 = 5 ] && exit 1; echo y $1 > out"
    )
    (tmp_path / "study.py").write_text(
        "from running import *\nfrom calibrant.execution import *\n"
        f"here = Path(__file__).parent\nsimulator = shell(here, {script!r}, results='out')\n"
        "with Runner(simulator, Execution(workers=2), here / 'store') as runner:\n"
        "    runner.run(runs_at(range(20)))\n"
    )
    with python(tmp_path / "study.py", stderr=subprocess.DEVNULL) as study:
        try:
            wait_until(lambda: len(hanging(tmp_path)) == 6)
        finally:
            study.send_signal(stop)
    wait_until(lambda: not any(map(is_running, hanging(tmp_path))))
    (tmp_path / "resumed").touch()
    with Runner(shell(tmp_path, script, results="out"), Execution(), tmp_path / "store") as runner:
        assert ys(runner.run(runs_at(range(20)))) == [None if k == 5 else k for k in range(20)]
    assert (runner.tally.reused, runner.tally.new, len(starts(tmp_path))) == (12, 8, 22)
