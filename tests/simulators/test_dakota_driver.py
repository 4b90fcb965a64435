import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from running import installed

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.execution import Execution, Runner
from calibrant.formats.driver_dakota import parameters_text, parse_results
from calibrant.formats.driver_dprepro import DpreproTemplate
from calibrant.runs import Run
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command

HERE = Path(__file__).parent
SAMPLES = HERE.parents[2] / "shared/data/dakota_files"
TEST = Test(1, {"load": 100.0})
POINTS = [(1 / 3, 2.0), (2.5, 1e-3)]
TEMPLATE = "w = {w=1.0} {t = 2}\n\\{ {2*w + sqrt(t)} \\} {E=29e6} {w/3} {name} {t**-2} 5% }\n"


def beam(folder, points, command=("beam_driver",), test=TEST, **keys):
    shutil.copy(HERE / "beam_driver", folder)
    settings = Command(command=command, protocol="dakota", **keys)
    simulator = CommandSimulator(settings, folder, ["area", "stress"], ["width", "depth"])
    simulator.check([test], ["width", "depth"])
    with Runner(simulator, Execution(keep_folders=True), folder / "store") as runner:
        return runner.run([Run(test, {"width": w, "depth": d}) for w, d in points])


def table(outcomes):
    return [[each.values["area"].item(), each.values["stress"].item()] for each in outcomes]


@pytest.mark.parametrize("dialect", ["standard", "aprepro"])
def test_a_driver_runs_unchanged(tmp_path, dialect):
    *good, bad = beam(tmp_path, [*POINTS, (4, 1)], dakota_format=dialect)
    np.testing.assert_allclose(table(good), [[w * d, 600 / w / d**2] for w, d in POINTS], 1e-15)
    assert "reported 'FAIL'" in bad.reason


def test_names_come_by_token_and_environment_and_the_exit_status_is_ignored(tmp_path):
    script = 'beam_driver {PARAMETERS} "$DAKOTA_RESULTS_FILE"; [ $# = 0 ] && exit 1; exit 255'
    assert table(beam(tmp_path, [(2, 1)], ["sh", "-c", script], verbatim=True)) == [[2, 300]]


def test_a_field_has_a_response_for_each_point(tmp_path):
    script = "grep -q ASV_4:stress_2 $0 && echo 1 2 3 4 > $1"
    test = Test(1, {}, {"t": np.array([0.0, 1.0])})
    (outcome,) = beam(tmp_path, [(2, 1)], ["sh", "-c", script], test)
    assert outcome.values["stress"].tolist() == [3, 4]


@pytest.mark.skipif(not SAMPLES.exists(), reason="Dakota's sample files are absent")
def test_parameters_files_match_dakotas_own():
    sample = json.loads((SAMPLES / "parameters/dakota_json.1").read_text())
    variables = {each["label"]: each["value"] for each in sample["variables"]}
    assert json.loads(parameters_text(variables, ["response_fn_1"], 1, "json")) == sample

    def words(text):
        return [f"{float(word):.14e}" if "." in word else word for word in text.split()]

    for dialect, name in (("standard", "default"), ("aprepro", "aprepro")):
        theirs = (SAMPLES / f"parameters/dakota_{name}.1").read_text()
        assert words(parameters_text(variables, ["response_fn_1"], 1, dialect)) == words(theirs)


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2",
        "1.5 f1\n-2e0 f2\n",
        "-2 b\n1.5 a\n",
        "1.5 a\n-2 b\n[ 1 2 ]\n[[ 1 2\n 3 4 ]]\n",
        '{"functions": {"b": "-2", "a": 1.5}, "fail": false}',
    ],
)
def test_results_files(text):
    assert parse_results(text, ["a", "b"]) == [1.5, -2]


@pytest.mark.parametrize(
    "text",
    [
        " Failed 1 2",
        "1",
        "1 2 3",
        "1 a *** b",
        "a 1 b 2",
        '{"fail": true}',
        '{"fail": "true"}',
        "{}",
    ],
)
def test_bad_results_files(text):
    with pytest.raises(ValueError, match=r"reported|values|overflowed|not a number|functions"):
        parse_results(text, ["a", "b"])


def test_dprepro_defaults_arithmetic_and_escapes():
    template = DpreproTemplate(TEMPLATE, "deck")
    assert template.required == {"name": 2}
    text = template.render({"w": 300.0, "t": 4.0, "name": "{w}"})
    assert text == "w = 300 4\n{ 602 } 29000000 100 {w} 0.0625 5% }\n"


@installed("dprepro")
def test_real_dprepro_writes_the_same_deck(tmp_path):
    values = {"w": 1 / 7, "name": "steel"}
    (tmp_path / "p").write_text(parameters_text(values, ["y"], 1))
    (tmp_path / "template").write_text(TEMPLATE)
    subprocess.run(["dprepro", "p", "template", "deck"], cwd=tmp_path, check=True)
    assert (tmp_path / "deck").read_text() == DpreproTemplate(TEMPLATE, "").render(values)


@pytest.mark.parametrize(
    "code",
    ["% for i in x:", "{% x = 1 %}", "{__import__('os')}", "{a.b}", "{a[0]}", "{a", "{}", "{a;b}"],
)
def test_other_dprepro_syntax_is_refused_with_its_line(code):
    with pytest.raises(InputError, match=r"deck, line 3: .* does not support"):
        DpreproTemplate(f"{{a}}\n\n{code}\n", "deck")


def test_dprepro_arithmetic_cannot_run_away():
    with pytest.raises(InputError, match=r"line 1: .* cannot be computed"):
        DpreproTemplate("{9**9**9**9}", "deck").render({})
