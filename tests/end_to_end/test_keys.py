"""Mistakes in the keys are named by their place in the study file."""

import pytest
from line_study import COMMAND, calibrated, starts, write

from calibrant import InputError, Study

FUNCTION = 'function = "model.py:f"'


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        ("timeout = 5", "simulator: Found none. Give exactly one of: function, command"),
        (f"{COMMAND}\n{FUNCTION}", "Found function and command"),
        ('comand = ["x"]', "simulator.comand: Unknown key. Did you mean 'command'"),
        (f'{FUNCTION}\nresults = "out"', "simulator.results: This goes with command, not function"),
        (f'{COMMAND}\ncalling = "jax"', "simulator.calling: This goes with function"),
        ('runs = "r.csv"\ntimeout = 5', "simulator.timeout: .* not runs"),
        ('command = "./solver input"', "simulator.command: .*no shell"),
        (f"{COMMAND}\nverbatim = true", 'simulator.verbatim: This needs protocol = "dakota"'),
        (f'{COMMAND}\nprotocol = "Dakota"', "simulator.protocol: .*Did you mean 'dakota'"),
        (f"{COMMAND}\ntimeout = 0", "simulator.timeout: .*greater than 0"),
        (f'{COMMAND}\nresults = "../out"', "simulator.results: .*within a run's folder"),
        ('command = ["x"]\ntemplates = { "/deck" = "t" }', "within a run's folder"),
        (f'{COMMAND}\nextract.y = "y = .*"', "simulator.extract.y: The pattern has 0 groups"),
        (f'{COMMAND}\nextract.y.pattern = "("', "extract.y.pattern: .*not a regular expression"),
        ('umbridge.url = "localhost:4242"', "simulator.umbridge.url: .*not a server's address"),
        ('uqtk = { layout = "pc", ranges.a = [2, 1] }', "uqtk.ranges.a: The range is empty"),
        (f"{COMMAND}\n[execution]\nworkers = 0", "execution.workers: .*greater than 0"),
        (f'{COMMAND}\n[execution.slurm]\nwalltime = "2h"', "execution.slurm.walltime: Found"),
        (f'{COMMAND}\n[execution.slurm]\nmemory = "4000"', "execution.slurm.memory: .*unit"),
        (f"{COMMAND}\n[execution.slurm]\ncores_per_run = 4", "execution.slurm.cores: .*4 cores"),
        (f'{COMMAND}\n[execution]\nscheduler = "http://x"', "execution.scheduler: .*tcp://HOST"),
        (f'{COMMAND}\n[execution]\nslurm.jobs = 2\nscheduler = "x:1"', "execution: .*Keep one"),
    ],
)
def test_a_wrong_key_is_named(tmp_path, simulator, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        Study.from_file(write(tmp_path, simulator=simulator) / "study.toml")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"variances": True}, 'data.variances: This goes with format = "dakota"'),
        ({"format": "uqtk", "sheet": "a"}, 'data.sheet: This goes with format = "table"'),
        ({"format": "dakota-field"}, "data.along: Name the fields' coordinate"),
    ],
)
def test_a_wrong_key_of_the_data_is_named(tmp_path, keys, message):
    study = Study.from_file(write(tmp_path) / "study.toml")
    with pytest.raises(InputError, match=message):
        study.changed(data={"file": "data.csv", **keys})


def test_a_template_that_omits_a_parameter_costs_no_run(tmp_path):
    (write(tmp_path) / "deck.j2").write_text("x={{ x }} a={{ a }} b=0\n")
    with pytest.raises(InputError, match="uses 'b'"):
        calibrated(tmp_path)
    assert starts(tmp_path) == []
