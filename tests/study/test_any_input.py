"""Whatever a study holds, reading it gives a study or our own error."""

import copy
import random
import re
import tomllib
from datetime import date
from math import inf, nan

import numpy as np
import pytest

from calibrant import InputError, Study
from calibrant.study.limits import check_limits

ROUNDS = 400
ONE_SOURCE = """
seed = 1
[parameters]
a = { normal = [0, 1], bounds = [-2, inf], nominal = 0.5 }
b = { loguniform = [1, 9], nominal = 2 }
c = { discrete = [1, 2], weights = [1, 3] }
d = { lognormal = [1, 0.5] }
e = { uniform = [0, 1] }
f = { value = 3 }
[correlations]
a.b = 0.5
[data]
file = "data.csv"
inputs = ["x", "fluid"]
test = "id"
along = "t"
forcing = ["q"]
input_sd = { x = 0.1 }
[outputs]
y = { noise = { column = "sd", default = { relative = 0.1, floor = 0.2 } }, transform = "log" }
z = { noise = "infer" }
w = { observed = false }
[simulator]
command = ["solver", "{{ a }}"]
templates = { deck = "deck.j2" }
extract = { y = { file = "log", pattern = 'y=(.*)' } }
finished = "done"
timeout = 5
[execution]
workers = 2
slurm = { jobs = 2, memory = "4GB", walltime = "1:00:00" }
[emulator]
kind = "pc"
order = 2
runs = 50
[model_error]
kind = "embedded"
parameters = ["a"]
order = 2
[validation]
holdout = [2]
[sampler]
ess = 100
[screening]
keep = ["a"]
"""
THREE_SOURCES = """
parameters = { a = { uniform = [0, 1] }, b = { normal = [0, 1] } }
model_error = { kind = "koh", shared = false }
validation.holdout = ["one.1"]
[datasets.one]
parameters = ["a"]
data = { file = "data.csv", inputs = ["x"], format = "table" }
outputs = { y.noise.covariance = "noise.csv", z.noise.covariance = "noise.csv" }
simulator = { function = "model.py:f", calling = "numpy" }
[datasets.two]
data = { file = "data.dat", inputs = ["x"], format = "dakota", variances = true }
outputs.y = { noise = { column = "y_sd" } }
simulator.umbridge = { url = "http://127.0.0.1:4242", config = { level = 1 } }
[datasets.three]
data = { file = "data.dat", columns = ["id", "x", "y", "v"], inputs = ["x"] }
outputs.y = { noise = 0.1 }
simulator.runs = "runs.csv"
"""
STUDIES = pytest.mark.parametrize("text", [ONE_SOURCE, THREE_SOURCES], ids=["one", "three"])
KEYS = sorted(set(re.findall(r"[a-z_]+", ONE_SOURCE + THREE_SOURCES)))
KEYS += ["table", "covariances", "posterior", "taken", "uqtk", "sheet", "group", "hierarchical"]
NUMBERS = [0, 1, -1, 0.5, 1e308, -1e308, 5e-324, 10**30, 10**400, inf, -inf, nan, True]
TEXTS = ["", " ", ".", "\0", "é\n", "x" * 5000, "{{", "(", "a{99999999999}", "9" * 5000, "http://["]
OTHERS = [[], {}, [[]], date(2020, 1, 1), None, np.ones(2), np.ones((2, 2)), len, {1: 2}, b"x"]
TOKENS = [*"[]{}=,.\"'#\n\\", "[[", '"""', "inf", "1e999", "0x1f", "true", "1979-05-27", "\ufeff"]


@pytest.fixture
def file(tmp_path):
    rows = [f"{i},{i},water,{t},{t},{i + t + 1},{i - t},0.1" for i in range(4) for t in (0, 1)]
    (tmp_path / "data.csv").write_text("\n".join(["id,x,fluid,t,q,y,z,sd", *rows]))
    (tmp_path / "data.dat").write_text("1 0.5 2.0 0.04\n2 1.5 3.0 0.04\n")
    (tmp_path / "noise.csv").write_text("2,1\n1,2\n")
    return tmp_path / "study.toml"


def is_read(read, *arguments, **tables):
    try:
        study = read(*arguments, **tables)
        check_limits(study)
        study.method.plan(study.parameters, study.data.only(study.training))
    except InputError as error:
        assert error.problem  # noqa: PT017
        return False
    assert np.isfinite(study.parameters.nominal).all()
    assert np.isfinite(study.parameters.box).all()
    assert np.isfinite(study.data.values).all()
    return True


def any_value(rng):
    simple = rng.choice(rng.choice([NUMBERS, NUMBERS, TEXTS, KEYS, OTHERS]))
    shapes = [[simple], [simple, rng.choice(NUMBERS)], {rng.choice(KEYS): simple}]
    return copy.deepcopy(rng.choice(shapes) if rng.random() < 0.25 else simple)


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


@STUDIES
def test_any_change_to_the_text(file, text):
    rng, read = random.Random(0), 0
    for _ in range(ROUNDS):
        words = re.findall(r"\w+|\W", text)
        for _ in range(rng.randint(1, 2)):
            at = rng.choice([i for i, word in enumerate(words) if word != " "])
            others = [rng.choice(each) for each in (TOKENS, KEYS, NUMBERS, words)]
            words[at] = str(rng.choice(["", words[at].upper(), *others]))
        file.write_text("".join(words), "utf-8")
        read += is_read(Study.from_file, file)
    assert 0 < read < ROUNDS


@STUDIES
def test_any_change_to_the_tables(file, text):
    rng, read = random.Random(0), 0
    for _ in range(ROUNDS):
        tables = tomllib.loads(text)
        for _ in range(rng.randint(1, 2)):
            node, key = rng.choice(list(places(tables)))
            if (chance := rng.random()) < 0.15:
                del node[key]
            else:
                added = chance < 0.35 and isinstance(node, dict)
                node[rng.choice(KEYS) if added else key] = any_value(rng)
        read += is_read(Study, file, **tables)
    assert 0 < read < ROUNDS


def test_any_bytes(file):
    rng = random.Random(0)
    for _ in range(100):
        file.write_bytes(rng.choice([b"", b"\xff\xfe", b"\xef\xbb\xbf"]) + rng.randbytes(40))
        assert not is_read(Study.from_file, file)
