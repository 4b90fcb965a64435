"""Whole-process time and memory beside hand-written NumPyro, with the two posteriors compared.

Run it on a quiet machine. `boiling` is timed only if FOLDER holds it, since its data are not ours.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

STUDIES = {
    "exact": "bundle/exact.toml",
    "table": "bundle/table.toml",
    "koh": "bundle/koh.toml",
    "quadratic": "quadratic/study.toml",
    "exponential": "exponential/study.toml",
    "boiling": "boiling/study.toml",
}


def timed(words, patience=None):
    """Seconds, peak megabytes, and standard output; None for that if it did not finish."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *words], stdout=output, stderr=subprocess.DEVNULL
        )
        alarm = threading.Timer(patience or threading.TIMEOUT_MAX, process.kill)
        alarm.start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        alarm.cancel()
        output.seek(0)
        return seconds, usage.ru_maxrss / 1024, None if process.returncode else output.read()


def row(name, folder, patience):
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results")
        command = [
            "-m",
            "calibrant",
            "run",
            folder / STUDIES[name],
            "--out",
            results,
            "--no-report",
        ]
        first, memory, output = timed(command)
        if output is None:
            return f"| `{name}` | failed or did not converge |"
        repeat = timed(command)[0]
        ours = json.loads((results / "summary.json").read_text())["parameters"]
    seconds, peer_memory, output = timed([folder / "peer.py", name], patience)
    over, gap = "" if output else "over ", "-"
    if output:
        peer = json.loads(output)["parameters"]
        gap = f"{max(abs(x['mean'] - peer[key]['mean']) / x['sd'] for key, x in ours.items()):.2f}"
    return (
        f"| `{name}` | {first:.1f} | {repeat:.1f} | {over}{seconds:.1f} "
        f"| {over}{seconds / first:.1f} | {memory:.0f} | {over}{peer_memory:.0f} | {gap} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(__file__).parents[1] / "workloads"
    )
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    # On boiling the peer's memory grows without end.
    parser.add_argument("--patience", type=float, default=75, help="seconds allowed to the peer")
    given = parser.parse_args()
    print("| Study | First, s | Repeat, s | Peer, s | Ratio | MB | Peer, MB | Means apart, sd |")
    print("| --- " * 8 + "|")
    for name in given.studies:
        if (given.folder / STUDIES[name]).exists():
            print(row(name, given.folder, given.patience), flush=True)


if __name__ == "__main__":
    main()
