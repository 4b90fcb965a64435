import pickle
from contextlib import closing

import numpy as np
import pytest
from running import TEST, runs_at, ys

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.runs import Run
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command, Extract
from calibrant.simulators.processes import Supervisor


def simulator(folder, deck="y = {{ k }}\n", command=("cat", "deck"), parameters=("k",), **keys):
    (folder / "deck.j2").write_text(deck)
    keys = {"templates": {"deck": "deck.j2"}} | keys
    return CommandSimulator(Command(command=command, **keys), folder, ["y"], parameters)


def filled(folder, deck, parameters, test=TEST, **keys):
    made = simulator(folder, deck, parameters=list(parameters), **keys)
    with closing(Supervisor()) as supervisor:
        made.run_in(Run(test, parameters), folder / "run", supervisor)
    return (folder / "run/deck").read_text()


@pytest.mark.parametrize(
    ("deck", "keys", "message"),
    [
        ("{{ a }}", {}, "uses 'b'"),
        ("{{ a }} {# b #} {% set b = 1 %}{{ b }}", {}, "uses 'b'"),
        ("{{ a }}\n{{ bb }}", {}, r"deck.j2, line 2: Unknown placeholder: 'bb'. Did you mean 'b'"),
        ("{a} {b}", {}, 'syntax = "dprepro"'),
        ("{a}\n{bb}", {"syntax": "dprepro"}, "line 2: Unknown placeholder: 'bb'"),
        ("{a} {bb = 1.0}", {"syntax": "dprepro"}, "uses 'b'"),
        ("\n{{ a + }}", {}, "line 2: The template is not valid Jinja"),
        ("{{ a | fortan(9) }}", {}, "fortan"),
        ("{% include 'other' %}", {}, "cannot read other files"),
        ("", {"command": ["no-such-solver"]}, "'no-such-solver' was not found"),
        ("", {"command": ["cat deck"]}, "No shell"),
        ("", {"command": ["./deck.j2"]}, "not executable"),
        ("", {"command": ["sh", "{{ study }}/gone.sh"]}, "gone.sh: It cannot be read"),
        ("", {"command": ["cat", "{{ c }}"]}, "Unknown placeholder: 'c'"),
        ("", {"files": ["mesh.dat"]}, "mesh.dat: It cannot be read"),
        ("", {"depends": ["lib.so"]}, "lib.so"),
        ("", {"files": ["deck.j2"], "results": "deck.j2"}, "two files"),
        ("", {"templates": {"deck": "{{ test }}.j2"}}, "1.j2: There is no such file"),
        ("", {"extract": {"yy": Extract(pattern="(.)")}}, "Did you mean 'y'"),
    ],
)
def test_mistakes_are_named_before_any_run(tmp_path, deck, keys, message):
    with pytest.raises(InputError, match=message):
        simulator(tmp_path, deck, parameters=["a", "b"], **keys).check([TEST], ["a", "b"])


def test_parameters_may_reach_the_code_by_argument_or_by_awkward_names(tmp_path):
    names = ["a", "k (1/s)", "range"]
    command = ["sh", "-c", "echo y $(($(cat deck) + $0))", "{{ a | integer }}"]
    deck = "{{ values['k (1/s)'] | integer }} + {{ range | integer }}"
    made = simulator(tmp_path, deck, command, names)
    made.check([TEST], names)
    assert ys([made.run(Run(TEST, dict(zip(names, [1, 20, 300], strict=True))))]) == [321]


@pytest.mark.parametrize(
    ("deck", "syntax"), [("{{ x1 }} {{ x10 }}\n", "jinja"), ("{x1} {x10}\n", "dprepro")]
)
def test_whole_names_are_substituted(tmp_path, deck, syntax):
    assert filled(tmp_path, deck, {"x1": 0.5, "x10": 2.5}, syntax=syntax) == "0.5 2.5\n"


def test_values_are_written_as_fortran_reads_them(tmp_path):
    deck = "{{ k }}|{{ n | integer(3) }}|{{ n | fortran(5) }}|{% for v in t %}{{ v }} {% endfor %}"
    test = Test(1, {}, {"t": np.array([0, 1e16])})
    text = filled(tmp_path, deck, {"k": np.float64(1e-5), "n": 3}, test)
    assert text == "1.0e-05|  3|  3.0|0.0 1.0e+16 "


@pytest.mark.parametrize(
    ("deck", "message"),
    [
        ("*" * 90 + "\n" + "20100 {{ k }} " * 4, "Line 2 has 99 columns"),
        ("\n{{ k | integer }}", "line 2: .* not a whole number"),
        ("{{ (k * 1e100) | fortran(3) }}", "does not fit"),
        ("{{ k.__class__.__mro__ }}", "unsafe"),
        ("{{ sensitivity(1011, 'times', k) }}", "replace, add or multiply"),
    ],
)
def test_a_deck_that_would_be_misread_is_never_run(tmp_path, deck, message):
    with pytest.raises(InputError, match=message):
        filled(tmp_path, deck, {"k": 1 / 3}, line_limit=80)
    assert not (tmp_path / "run").exists()


def test_trace_cards_count_themselves(tmp_path):
    deck = (
        "nSensCoefs={{ sensitivity_count }}\n"
        "{{ sensitivity(1011, 'multiply', k) }}\n{{ sensitivity(1012, 2, -k) }}"
    )
    words = ["nSensCoefs=2", "1011", "3", "1.25", "1012", "2", "-1.25"]
    assert filled(tmp_path, deck, {"k": 1.25}).split() == words


def test_each_test_may_have_its_own_deck(tmp_path):
    for case in (1, 2):
        (tmp_path / f"case{case}.j2").write_text(f"y = {{{{ {case} * k }}}}\n")
    made = simulator(tmp_path, templates={"deck": "case{{ x }}.j2"})
    runs = [Run(Test("a", {"x": x}), {"k": 5}) for x in (1.0, 2.0)]
    assert ys(map(pickle.loads(pickle.dumps(made)).run, runs)) == [5, 10]


def test_a_warning_does_not_spoil_printed_results(tmp_path):
    made = simulator(tmp_path, "{{ k }}", ["sh", "-c", "echo Note: underflow >&2; cat deck"])
    assert ys(map(made.run, runs_at([4]))) == [4]


def test_a_run_cannot_spoil_the_files_that_it_is_given(tmp_path):
    (tmp_path / "mesh").write_text("y 7\n")
    (tmp_path / "solve").write_text("cat mesh; echo spoilt > mesh")  # no #! line
    (tmp_path / "solve").chmod(0o755)
    made = simulator(tmp_path, command=["./solve"], files=["mesh", "solve"])
    assert ys(map(made.run, runs_at([1, 2]))) == [7, 7]


FILES = ["solver", "script.py", "helper.py", "table", "mesh/a", "library", "deck.j2"]


def fingerprint(folder, test=TEST, changed=None, **keys):
    (folder / "mesh").mkdir(parents=True)
    for name in FILES:
        text = "import helper\n" if name == "script.py" else "#"
        (folder / name).write_text(text + "#" * (name == changed))
    (folder / "solver").chmod(0o755)
    keys = {
        "command": [str(folder / "solver"), "{{ study }}/script.py", "--t={{ study }}/table"],
        "templates": {"deck": "deck.j2"},
        "files": ["mesh"],
        "depends": ["library"],
    } | keys
    return CommandSimulator(Command(**keys), folder, ["y"], ["k"]).fingerprint(test)


def test_the_fingerprint_follows_contents_and_not_paths(tmp_path):
    plain = fingerprint(tmp_path / "here")
    assert fingerprint(tmp_path / "there", Test(2, TEST.inputs), timeout=5) == plain
    others = {fingerprint(tmp_path / str(at), changed=name) for at, name in enumerate(FILES)}
    others.add(fingerprint(tmp_path / "read", results="other"))
    assert len(others - {plain}) == len(FILES) + 1


def test_the_label_counts_where_the_simulator_is_given_it(tmp_path):
    made = simulator(tmp_path, "{{ test }}")
    assert made.fingerprint(Test(1, {})) != made.fingerprint(Test(2, {}))


def test_a_simulator_that_changes_midway_stops_the_study(tmp_path):
    (tmp_path / "library").write_text("1")
    made = simulator(tmp_path, depends=["library"])
    made.fingerprint(TEST)
    (tmp_path / "library").write_text("1")
    assert ys([made.run(*runs_at([3]))]) == [3]
    (tmp_path / "library").write_text("22")
    with pytest.raises(InputError, match="library: This file changed"):
        made.run(*runs_at([3]))
