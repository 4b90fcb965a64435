"""Whole-process time and memory of everything but a calibration, on synthetic studies.

Each operation runs at a usual size and at ten times that, from the command line and from Python.
Run it on a quiet machine, after `python -m compileall -q src`.
"""

import argparse
import math
import random
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from speed import timed

INPUTS = ("load", "speed", "heat")
# A synthetic law of wear. Parameters past the first three have ever fainter effects.
MODEL = """
import numpy as np

def wear(load, speed, heat, rate, onset, softening, **faint):
    extra = sum(value * load / 4**j for j, value in enumerate(faint.values()))
    return rate * load * np.sqrt(speed) + onset + softening * softening * heat + extra
"""
STUDY = """
data = {{ file = "tests.csv", inputs = ["load", "speed", "heat"] }}
outputs.depth = {{ noise = 0.05 }}
simulator = {{ function = "model.py:wear", calling = "numpy" }}
{treatment}

[parameters]
rate = {{ uniform = [0, 4], nominal = 1.8 }}
onset = {{ normal = [0, 2]{nominal} }}
softening = {{ lognormal = [1, 0.5]{nominal} }}
"""
TREATMENTS = {
    "none": 'model_error.kind = "none"',
    "koh": 'model_error.kind = "koh"',
    "embedded": 'model_error = { kind = "embedded", parameters = ["rate", "onset"] }',
    "hierarchical": 'model_error = { kind = "hierarchical", parameters = ["rate", "onset"] }',
    "modular": 'model_error.kind = "modular"',
    "emulator": 'model_error.kind = "none"\nemulator = { kind = "gp", runs = 100, design = "lhs" }',
    "misspelt": 'model_error.knid = "koh"',
}
FITTED_TESTS = 40  # behind a prediction


class Calls(NamedTuple):
    words: list  # after `calibrant`
    python: str  # after `import calibrant`
    succeeds: bool = True


def write_table(file, count, low, high, measured):
    rng = random.Random(count)
    with file.open("w") as stream:
        print(*INPUTS, *["depth"] * measured, sep=",", file=stream)
        for _ in range(count):
            load, speed, heat = row = [rng.uniform(low, high) for _ in INPUTS]
            depth = 2 * load * math.sqrt(speed) + 0.5 + 1.2 * heat + 0.2 * math.sin(4 * load * heat)
            print(*row, *[rng.gauss(depth, 0.05)] * measured, sep=",", file=stream)


def study(scratch, treatment, tests, faint=0):
    folder = scratch / f"{treatment}-{tests}-{faint}"
    folder.mkdir(exist_ok=True)
    (folder / "model.py").write_text(MODEL)
    write_table(folder / "tests.csv", tests, 0.5, 1.5, measured=True)
    others = "".join(f"faint{j} = {{ uniform = [-1, 1] }}\n" for j in range(faint))
    nominal = ", nominal = 1" if treatment == "modular" else ""  # `compare` would take it up
    text = STUDY.format(treatment=TREATMENTS[treatment], nominal=nominal)
    (folder / "study.toml").write_text(text + others)
    return str(folder / "study.toml")


def results(scratch, treatment, tests):
    """Calibrated once, outside the timing."""
    file = study(scratch, treatment, tests)
    if not (folder := Path(file).with_name("results")).exists():
        timed(["-m", "calibrant", "run", file, "--no-report"])
    return str(folder)


def usage(scratch, size):
    return Calls(["--help"], "")


def error(scratch, tests):
    file = study(scratch, "misspelt", tests)
    return Calls(["run", file], f"calibrant.Study.from_file({file!r})", succeeds=False)


def check(scratch, tests):
    """Python has no `check`; reading the study is its nearest."""
    file = study(scratch, "koh", tests)
    return Calls(["check", file], f"calibrant.Study.from_file({file!r})")


def allocate(scratch, tests):
    file = study(scratch, "none", tests)
    table = str(Path(file).with_name("tests.csv"))
    inputs = f"numpy.loadtxt({table!r}, delimiter=',', skiprows=1)[:, :-1]"
    code = f"import numpy, calibrant.allocation; calibrant.allocation.allocate({inputs})"
    return Calls(["allocate", file], code)


def screen(scratch, tests):
    file = study(scratch, "none", tests, faint=12)
    return Calls(["screen", file], f"calibrant.screen(calibrant.Study.from_file({file!r}))")


def compare(scratch, tests):
    file = study(scratch, "embedded", tests)
    code = f"calibrant.compare(calibrant.Study.from_file({file!r}))"
    return Calls(["compare", file, "--no-report"], code)


def load(scratch, tests):
    """The command line has no `load`; one draw is its nearest."""
    folder = results(scratch, "none", tests)
    return Calls(["sample", folder, "-n", "1"], f"calibrant.load({folder!r})")


def report(scratch, tests):
    folder = results(scratch, "none", tests)
    return Calls(["report", folder], f"calibrant.load({folder!r}).save({folder + '-again'!r})")


def predict(treatment, scratch, rows):
    folder, file = results(scratch, treatment, FITTED_TESTS), str(scratch / f"new-{rows}.csv")
    write_table(Path(file), rows, 0.6, 1.4, measured=False)
    return Calls(["predict", folder, "--at", file], f"calibrant.load({folder!r}).predict({file!r})")


# By name: what to call, its usual size, and the unit of that.
OPERATIONS = {
    "help": (usage, 0, ""),
    "error": (error, 1000, "tests"),
    "check": (check, 1000, "tests"),
    "allocate": (allocate, 1000, "tests"),
    "screen": (screen, 50, "tests"),
    "compare": (compare, 12, "tests"),
    "load": (load, 200, "tests"),
    "report": (report, 200, "tests"),
    **{
        f"predict-{treatment}": (partial(predict, treatment), 10_000, "rows")
        for treatment in ("none", "koh", "modular", "embedded", "hierarchical", "emulator")
    },
}


def cells(words, succeeds):
    seconds, memory, output = timed(words)
    return f"{seconds:.2f} | {memory:.0f}" if (output is not None) == succeeds else "failed | -"


def rows(name, scratch):
    make, usual, unit = OPERATIONS[name]
    for size in dict.fromkeys([usual, 10 * usual]):
        words, code, succeeds = make(scratch, size)
        command = cells(["-m", "calibrant", *words], succeeds)
        python = cells(["-c", f"import calibrant\n{code}"], succeeds)
        yield f"| `{name}` | {f'{size:,} {unit}' if size else '-'} | {command} | {python} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="*", choices=OPERATIONS, help="default: all")
    names = parser.parse_args().operations or OPERATIONS
    print("| Operation | Size | Command, s | MB | Python, s | MB |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            for row in rows(name, Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
