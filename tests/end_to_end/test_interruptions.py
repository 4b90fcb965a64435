"""Studies that are killed, stopped, or let down by their simulator."""

import random
import signal
import time
from collections import Counter
from pathlib import Path

from line_study import (
    assert_least_squares,
    calibrated,
    run,
    start,
    starts,
    stored,
    summary,
    write,
)
from running import is_running, wait_until

from calibrant.execution.wave import STREAK

TWO = "[execution]\nworkers = 2"


def test_ten_kills_repeat_no_finished_run_and_change_no_number(tmp_path):
    # No run gets past the start numbered in `limit`, so each sitting is alive to be killed.
    gate = 'while [ $(wc -l < "$study/starts") -gt $(cat "$study/limit") ]; do sleep 0.05; done'
    whole, broken = (write(tmp_path / name, gate, TWO) for name in ("whole", "broken"))
    (whole / "limit").write_text("9999")
    assert run(whole)[0] == 0
    total, rng, kills = len(starts(whole)), random.Random(0), []
    for goal in sorted(rng.sample(range(1, total - 2), 10)):
        before = len(starts(broken))
        limit = before + max(goal - len(stored(broken)), 0)
        (broken / "limit").write_text(str(limit))
        with start(broken) as study:
            try:
                seen = rng.randint(before + 1, limit + 1)
                wait_until(lambda seen=seen: len(starts(broken)) >= seen, 120)
                time.sleep(rng.uniform(0, 0.1))
            finally:
                study.kill()
        assert study.returncode == -signal.SIGKILL
        wait_until(lambda: not any(is_running(each[3]) for each in starts(broken)[-3:]))
        kills.append((len(starts(broken)), Counter(stored(broken))))
    (broken / "limit").write_text("9999")
    assert run(broken)[0] == 0
    wanted = Counter(stored(whole))
    for made, finished in kills:
        later = Counter((a, b) for _, a, b in {each[:3] for each in starts(broken)[made:]})
        assert later == wanted - finished
    assert len(starts(broken)) <= total + 2 * len(kills)
    assert summary(broken)["simulator_runs"]["reused"] == kills[-1][1].total() > 0
    samples = [(each / "results/samples.csv").read_text() for each in (whole, broken)]
    assert samples[0] == samples[1]
    assert_least_squares(summary(broken))


def test_ctrl_c_leaves_no_traceback_no_child_and_every_finished_run(tmp_path):
    hang = (
        '[ $(wc -l < "$study/starts") -gt 5 ] && [ ! -e "$study/resumed" ] && '
        '{ setsid sleep 999 & echo $$ $! >> "$study/hanging"; wait; }'
    )
    hanging = write(tmp_path, hang, TWO) / "hanging"
    with start(tmp_path) as study:
        try:
            wait_until(lambda: hanging.exists() and len(hanging.read_text().split()) == 4, 120)
        finally:
            study.send_signal(signal.SIGINT)
        messages = study.communicate()[1]
    assert study.returncode == 130
    assert "Traceback" not in messages
    wait_until(lambda: not any(map(is_running, hanging.read_text().split())))
    assert not (tmp_path / "results").exists()
    finished = len(starts(tmp_path)) - 2
    (tmp_path / "resumed").touch()
    counts = calibrated(tmp_path).summary["simulator_runs"]
    assert (counts["reused"], counts["failed"]) == (finished, 0)


def test_a_simulator_that_never_works_stops_the_study_with_its_own_words(tmp_path):
    status, messages = run(write(tmp_path, "echo licence server is down >&2; exit 4", TWO))
    assert status == 1
    assert "licence server is down" in messages
    assert "Traceback" not in messages
    assert len(starts(tmp_path)) <= STREAK + 1


def test_a_fifth_of_the_runs_fail_hang_or_write_garbage(tmp_path):
    faults = ["echo diverged; exit 3", "sleep 999", "echo 'y = ******'; exit", "echo y = NaN; exit"]
    cases = " ".join(f"{5 * at + 5}) {fault};;" for at, fault in enumerate(faults))
    script = f'n=$(wc -l < "$study/starts"); case $n in {cases} *[05]) exit 1;; esac'
    write(tmp_path, script, "timeout = 3\n[execution]\nworkers = 1")
    result = calibrated(tmp_path)
    result.save(tmp_path / "results")
    found, bad = summary(tmp_path), starts(tmp_path)[4::5]
    assert found["simulator_runs"]["failed"] == len(bad) >= len(faults)
    assert "failed_runs" in {finding["code"] for finding in found["findings"]}
    assert_least_squares(found)
    assert not any(is_running(each[3]) for each in bad)
    used = {run.parameters["a"] for run, _ in result.fit.emulations[""].runs}
    assert not used & {a for _, a, _, _ in bad} - {1.0}  # the nominal value is run at every test

    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name} moved"))
    again = calibrated(moved).summary
    assert again["simulator_runs"]["new"] == 0
    reasons = " ".join(failure["reason"] for failure in again["failures"])
    assert all(word in reasons for word in ("status 3", "timeout", "overflow", "finite"))
    assert "diverged\n" in [Path(failure["log"]).read_text() for failure in again["failures"]]
