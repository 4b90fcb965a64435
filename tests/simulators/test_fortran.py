import subprocess
from pathlib import Path

import numpy as np
from running import installed

from calibrant.data.conditions import Test
from calibrant.execution import Execution, Runner
from calibrant.runs import Run
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command, Extract

HERE = Path(__file__).parent


@installed("gfortran")
def test_a_compiled_program_reads_its_deck_and_is_read_back(tmp_path):
    subprocess.run(["gfortran", HERE / "cooling.f90", "-o", tmp_path / "cooling"], check=True)
    command = Command(
        command=["./cooling"],
        templates={"cooling.inp": str(HERE / "cooling.inp.j2")},
        results="cooling.out",
        finished=Extract(pattern="NORMAL END"),
        line_limit=80,
    )
    simulator = CommandSimulator(command, tmp_path, ["temperature"], ["rate", "ambient"])
    test = Test("A-1", {"start": 300}, {"time": np.array([1.0, 10.0])})
    simulator.check([test], ["rate", "ambient"])
    # Fortran would misread Python's spelling of each; negative outputs touch the field before.
    points = [(1e-05, 2), (1.23456789e-05, 20), (1 / 3, -1000 / 7), (9, 20)]
    with Runner(simulator, Execution(), tmp_path / "store") as runner:
        *good, bad = runner.run([Run(test, {"rate": r, "ambient": a}) for r, a in points])
    for (rate, ambient), outcome in zip(points, good, strict=False):
        exact = ambient + (300 - ambient) * np.exp(-rate * np.linspace(0, 10, 41))
        np.testing.assert_allclose(outcome.values["temperature"], exact, atol=1e-5, rtol=0)
    assert "end-of-run" in bad.reason
    assert bad.message == "TIME STEP TOO SMALL IN TEST A-1"
