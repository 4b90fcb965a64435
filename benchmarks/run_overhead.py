"""What the runner adds to each run, and whether that grows with the store.

python benchmarks/run_overhead.py [--runs 10000] [--folder DIR] [--only command]
"""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from calibrant.data.conditions import Test
from calibrant.execution import Execution, Runner
from calibrant.runs import Run
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command
from calibrant.simulators.outputs import collect

TEST = Test(1, {"x": 2.0})
PARTS = 5


@dataclass
class Trivial:
    timeout: float | None = None  # with one, the function runs in worker processes

    def run(self, run):
        return collect({"y": run.parameters["k"]}, ["y"], run.test)

    def fingerprint(self, test):
        return "trivial"


def milliseconds(work, count):
    """Per item: elapsed, and of processor time with that of the children that have ended."""
    wall, processor = time.perf_counter(), sum(os.times()[:4])
    work()
    return (
        1000 * (time.perf_counter() - wall) / count,
        1000 * (sum(os.times()[:4]) - processor) / count,
    )


def measure(name, simulator, store, count):
    def sitting(runs):
        with Runner(simulator, Execution(workers=1), store) as runner:
            runner.run(runs)
        assert not runner.tally.failed

    runs, size = [Run(TEST, {"k": k / 7}) for k in range(count)], count // PARTS
    parts = [runs[at * size : (at + 1) * size] for at in range(PARTS)]
    times = [milliseconds(lambda part=part: sitting(part), size) for part in [*parts, parts[0]]]
    print(f"{name:20}", *(f"{wall:5.2f} ({processor:4.2f})" for wall, processor in times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--folder", help="where to put the stores; default: the temporary folder")
    parser.add_argument("--only", choices=["function", "function in worker", "command"])
    options = parser.parse_args()
    print("Milliseconds a run, elapsed (processor): each fifth of the runs, then runs reused.")
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        (folder / "deck.j2").write_text("y = {{ k | fortran(12) }}\n")
        command = Command(
            command=["cp", "deck", "out"], templates={"deck": "deck.j2"}, results="out", timeout=60
        )
        simulators = {
            "function": Trivial(),
            "function in worker": Trivial(timeout=60),
            "command": CommandSimulator(command, folder, ["y"], ["k"]),
        }
        for label, simulator in simulators.items():
            if options.only in (None, label):
                measure(label, simulator, folder / label, options.runs)
        bare = ["cp", folder / "deck.j2", folder / "out"]
        wall, processor = milliseconds(
            lambda: [subprocess.run(bare, check=True) for _ in range(500)], 500
        )
        print(f"The command itself takes {wall:.2f} ({processor:.2f}) of that.")


if __name__ == "__main__":
    main()
