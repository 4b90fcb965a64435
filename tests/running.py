"""Shared by the tests that start simulators."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from calibrant.data.conditions import Test
from calibrant.progress import Progress
from calibrant.runs import Run, Success
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command
from calibrant.simulators.outputs import collect

TEST = Test(1, {"x": 2.0})


def runs_at(values, test=TEST):
    return [Run(test, {"k": float(k)}) for k in values]


def ys(outcomes):
    return [each.values["y"].item() if isinstance(each, Success) else None for each in outcomes]


def shell(folder, script, **settings):
    """A command that notes each start in `starts`, then runs the script with k as $1."""
    (folder / "model.sh").write_text(
        f'study=$(dirname "$0"); echo $1 $$ >> "$study/starts"\n{script}\n'
    )
    command = Command(command=["sh", "{{ study }}/model.sh", "{{ k | integer }}"], **settings)
    return CommandSimulator(command, folder, ["y"], ["k"])


def starts(folder):
    """(k, process) of each start so far."""
    file = folder / "starts"
    lines = file.read_text().splitlines() if file.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def python(script, *arguments, **options):
    """Starts a script that can import this module."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, script, *arguments]
    return subprocess.Popen(command, env=environment, text=True, **options)


def installed(program):
    import pytest  # late, since worker processes import this module too

    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


@contextmanager
def umbridge_server():
    script = Path(__file__).parent / "simulators/umbridge_server.py"
    with python(script, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/"
        finally:
            process.kill()


LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")


class Dask:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        file = folder / "scheduler.json"
        self.start("scheduler", "--port=0", f"--scheduler-file={file}")
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start(self, role, *arguments):
        module = f"distributed.cli.dask_{role}"
        process = python("-m", module, *LOOPBACK, *arguments, stderr=subprocess.DEVNULL)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def worker(self):
        scratch = f"--local-directory={self.folder}"
        return self.start("worker", self.address, "--no-nanny", "--nthreads=1", scratch)


class Heard(Progress):
    def __init__(self):
        self.lines, self.updates = [], []

    def say(self, message):
        self.lines.append(message)

    def update(self, done, detail=""):
        self.updates.append((done, detail))


@dataclass
class Model:
    """y = k x. The rest of its outputs say where it ran."""

    version: str | None = "1"
    fails: tuple = ()
    crashes: tuple = ()
    hangs: tuple = ()
    seconds: float = 0
    timeout: float | None = None
    calls: int = 0

    def run(self, run):
        k = run.parameters["k"]
        self.calls += 1
        if k in self.crashes:
            os.kill(os.getpid(), signal.SIGSEGV)
        if self.seconds or k in self.hangs:
            time.sleep(600 if k in self.hangs else self.seconds)
        y = math.nan if k in self.fails else k * run.test.inputs["x"]
        values = {"y": y, "pid": os.getpid(), "jax": "jax" in sys.modules}
        return collect(values, list(values), run.test)

    def fingerprint(self, test):
        return self.version
