"""Each finding is provoked by a small study, and a healthy study raises none."""

import numpy as np
import pytest
from decay_study import decay, findings
from studies import codes, command, line, line_data, line_study, write_line_study

from calibrant import ExtrapolationWarning, calibrate

WIDE = {"a": {"normal": [0, 3], "nominal": 1}, "b": {"normal": [0, 3], "nominal": -0.5}}
BRIEF = {"ess": 400, "max_draws": 40_000}
KINDS = [
    "none",
    "koh",
    "modular",
    {"kind": "embedded", "parameters": ["a"]},
    {"kind": "hierarchical", "parameters": ["a"]},
]


def fitted(table=None, function=line, **tables):
    simulator = {"function": function, "calling": "numpy"}
    defaults = {"parameters": WIDE, "simulator": simulator, "sampler": BRIEF}
    return calibrate(line_study(table, **(defaults | tables)))


def bent(count=30, size=1.5, noise=0.3):
    table = line_data(count, noise)
    return table | {"y": table["y"] + size * np.sin(4 * table["x"])}


def decaying(count=20):
    x = np.linspace(0, 2, count)
    return {"x": x, "y": np.random.default_rng(0).normal(decay(x, 4, 0.5), 0.3)}


def kind_name(kind):
    return kind if isinstance(kind, str) else kind["kind"]


@pytest.mark.parametrize("kind", KINDS, ids=kind_name)
def test_a_healthy_study_raises_none(kind):
    result = fitted(decaying(), decay, model_error=kind, validation={"holdout": [5, 9]})
    assert codes(result) == ["anchored"] * (kind == "modular")
    assert [mode["weight"] for mode in result.summary["modes"]] == [1]


@pytest.mark.parametrize("kind", KINDS, ids=kind_name)
def test_an_idle_parameter_and_a_slip_are_found_under_every_treatment(kind):
    table = line_data(30)
    table["y"][11] += 6
    result = fitted(
        table,
        lambda x, a, b, idle: a + b * x + 0 * idle,
        parameters=WIDE | {"idle": {"lognormal": [1, 1], "nominal": 1}},
        model_error=kind,
        validation={"holdout": [12, 20]},
    )
    assert list(findings(result, "unidentified")) == ["idle"]
    assert list(findings(result, "outlier")) == ["12"]
    assert result.summary["information"]["best_tests"]["idle"] == []


@pytest.mark.parametrize(
    "function",
    [lambda x, a, b, c: a + (b - c) * x, lambda x, a, b, c: a - b * c * x],
    ids=["straight", "bent"],
)
def test_parameters_that_trade_off(function):
    priors = {"a": {"normal": [0, 3]}, "b": {"uniform": [0.1, 3]}, "c": {"uniform": [0.1, 3]}}
    table = line_data(30, 0.05)
    tables = {"outputs": {"y": {"noise": 0.05}}, "validation": {"holdout": [5]}}
    result = fitted(table, function, parameters=priors, **tables)
    assert list(findings(result, "confounded")) == ["b, c"]
    assert "unidentified" not in codes(result)


def test_a_parameter_that_the_discrepancy_mimics():
    priors = {"a": {"normal": [1, 0.5]}, "b": {"normal": [0, 0.5]}}
    table, outputs = bent(20, noise=0.05), {"y": {"noise": 0.05}}
    result = fitted(table, parameters=priors, outputs=outputs, model_error="koh")
    assert list(findings(result, "confounded")) == ["a, b, model error"]


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        ({"uniform": [0, 3]}, "lower bound of its prior, 0."),
        ({"uniform": [-4, -1]}, "upper bound of its prior, -1."),
        ({"normal": [4, 1]}, "sd into the tail of its prior"),
    ],
)
def test_a_posterior_against_its_prior(prior, words):
    result = fitted(line_data(30), parameters=WIDE | {"b": prior})
    assert words in findings(result, "at_bound")["b"]


def test_a_prior_that_peaks_at_its_own_bound_is_not_pressed():
    priors = WIDE | {"c": {"normal": [0, 1], "bounds": [0, np.inf]}}
    result = fitted(None, lambda x, a, b, c: a + b * x + 0 * c, parameters=priors)
    assert codes(result) == ["unidentified"]


def test_a_posterior_against_the_emulators_range():
    priors = WIDE | {"b": {"normal": [4, 0.8]}}
    result = fitted(parameters=priors, emulator={"kind": "pc", "runs": 40, "design": "lhs"})
    assert "lower end of the emulator's range, 1.2," in findings(result, "at_bound")["b"]


def test_modes_and_their_weights():
    priors = {"a": {"normal": [0, 3]}, "b": {"normal": [0.5, 1]}}
    table, outputs = line_data(30, 0.05), {"y": {"noise": 0.05}}
    result = fitted(table, lambda x, a, b: a - b**2 * x, parameters=priors, outputs=outputs)
    assert codes(result) == ["multimodal"]
    heavy, light = result.summary["modes"]
    means = [mode["parameters"]["b"]["mean"] for mode in (heavy, light)]
    assert means == pytest.approx([0.5**0.5, -(0.5**0.5)], abs=0.03)
    # The likelihood is even in b, so the prior alone weighs the modes.
    assert heavy["weight"] == pytest.approx(1 / (1 + np.exp(-means[0])), abs=0.08)
    assert f"{heavy['weight']:.0%} near b = 0." in findings(result, "multimodal")["b"]


@pytest.mark.parametrize(
    ("table", "noise", "words"),
    [
        (bent(), 0.3, "times as large as its noise and follow a pattern in x"),
        (bent(), "infer", "of y follow a pattern in x"),
        (line_data(30, 0.9), 0.3, 'set noise = "infer"'),
    ],
)
def test_model_error_that_none_ignores(table, noise, words):
    result = fitted(table, outputs={"y": {"noise": noise}})
    assert codes(result) == ["model_error_ignored"]
    assert words in findings(result, "model_error_ignored")["y"]


def test_held_out_tests_that_the_intervals_miss():
    table = line_data(30)
    table["y"][2::4] += 1.1 * (-1) ** np.arange(7)
    holdout = {"holdout": list(range(3, 30, 4))}
    result = fitted(table, model_error="modular", validation=holdout)
    assert "of the validation measurements" in findings(result, "model_error_ignored")["y"]


@pytest.mark.parametrize("validation", [{}, {"holdout": [3]}], ids=["left out", "fitted"])
def test_one_slip_is_an_outlier_and_nothing_else(validation):
    table = line_data(20)
    table["y"][7] -= 10
    result = fitted(table, validation=validation)
    assert codes(result) == ["outlier"]
    assert "sd below" in findings(result, "outlier")["8"]


def test_extrapolation_in_validation_and_in_python():
    result = fitted(validation={"holdout": [10, 11, 12]})
    assert "tests 11 and 12 lie outside" in findings(result, "extrapolation")["x"]
    assert result.predict({"x": [0.0, 1.4]}).attrs == {"extrapolated": [], "findings": []}
    with pytest.warns(ExtrapolationWarning, match="x reaches 5 but was tested from 0 to 1.455"):
        frame = result.predict({"x": [1.0, 5.0, -1.0]})
    assert frame.attrs["extrapolated"] == [1, 2]
    assert frame.attrs["findings"][0]["code"] == "extrapolation"


def test_the_commands_say_so(tmp_path):
    model = "def line(x, a, b):\n    return a - 0.5 * x + 0 * b\n"
    done = command("run", write_line_study(tmp_path, model=model))
    assert "\nunidentified: b\n  The data barely inform b" in done.stdout
    assert "and 1 finding." in done.stdout
    (tmp_path / "new.csv").write_text("x\n1\n7\n")
    done = command("predict", tmp_path / "results", "--at", tmp_path / "new.csv")
    assert done.returncode == 0
    assert done.stderr.startswith("extrapolation: 1 of 2 rows lies outside the tested inputs (")
    assert done.stdout.splitlines()[0].endswith("sd_noise,q025,q975")
