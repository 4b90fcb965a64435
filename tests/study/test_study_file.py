"""Each mistake gets a message with the file, the place and a remedy, before any run."""

import numpy as np
import pytest
from studies import LINE_STUDY, line_study, write_line_study

from calibrant import InputError, Study, calibrate
from calibrant.workflow.cost import check

NEVER_RUN = "def line(x, a, b):\n    open('ran', 'w').close()\n    return a + b * x\n"
A = "a = { normal = [0, 1] }"
MISTAKES = [
    ("[outputs]", "[outptus]", "outptus: Unknown key. Did you mean 'outputs'"),
    ("noise = 0.3", "nosie = 0.3", "outputs.y.nosie: Unknown key. Did you mean 'noise'"),
    ("noise = 0.3", "noise = -1", "outputs.y.noise: Found -1"),
    ("noise = 0.3", "noise = 0", "outputs.y.noise: The noise is zero"),
    ("noise = 0.3", 'noise = "y_sd"', 'outputs.y.noise: .*column = "y_sd"'),
    ("noise = 0.3", "noise = { variance = 1 }", "outputs.y.noise.variance: Unknown key"),
    ("noise = 0.3", 'noise = { column = "sd" }', "data.csv: There is no column 'sd'"),
    ("noise = 0.3", 'noise = 0.3, transform = "log"', r"data.csv, line \d+, column 'y'.*above 0"),
    ("y = { noise = 0.3 }", "y = {}", "outputs.y.noise: Give its noise"),
    ("y = { noise = 0.3 }", "y = { observed = false }", "outputs: No output is measured"),
    (A, "a = 3", "parameters.a: Give a prior"),
    (A, "a = { uniform = [5, 1] }", "parameters.a.uniform: .*low below high"),
    (A, "a = { uniform = [0, inf] }", "parameters.a.uniform: .*finite"),
    (A, "a = { uniform = [1] }", "parameters.a.uniform: .*pair"),
    (A, "a = { normal = [0, 0] }", "parameters.a.normal: .*greater than 0"),
    (A, "a = { loguniform = [0, 1] }", "parameters.a.loguniform: .*greater than 0"),
    (A, "a = { normal = [0, 1], uniform = [0, 1] }", "parameters.a: .*exactly one"),
    (A, "a = { uniform = [0, 1], bounds = [2, 3] }", "parameters.a.bounds: .*leave nothing"),
    (A, "a = { uniform = [0, 1], nominal = 2 }", "parameters.a.nominal: .*rules this value out"),
    (A, f"{A}\nc = {{ value = 1 }}", "simulator.function: .*no keyword argument 'c'"),
    (A, "", "simulator.function: The function needs 'a'"),
    (A, "x = { normal = [0, 1] }", "'x' is named twice"),
    ('["x"]', '"x"', r"data.inputs: .*a list"),
    ('["x"]', '["xx"]', "data.csv: There is no column 'xx'. Did you mean 'x'"),
    ('"data.csv"', '"none.csv"', "none.csv: There is no such file"),
    ("model.py:line", "model.py:lien", "model.py: .*Did you mean 'line'"),
    ("model.py:line", "model.py", "simulator: .*model.py:name"),
    ("model.py:line", "modle.py:line", "modle.py: There is no such file"),
    ('line"', 'line"\ncalling = "numpi"', "simulator.calling: .*Did you mean 'numpy'"),
    ('line"', 'line"\nruns = "runs.csv"', "simulator: .*exactly one"),
    ('"none"', '"kho"', "model_error.kind: .*Did you mean 'koh'"),
    ('"none"', '"none"\norder = 2', "model_error.order: Unknown key"),
    ('"none"', '"none"\n[validation]\nholdout = [99]', "validation.holdout: .*'99'"),
    ('"none"', '"none"\n[validation]\nholdout = 3', "validation.holdout: Give a list"),
    ('"none"', '"none"\n[validation]\nholdout = 0.99', "validation.holdout: Every measurement"),
    ('"none"', '"none"\n[sampler]\ness = 0', "sampler.ess: .*greater than 0"),
    ('"none"', "none", r"line \d+: This is not valid TOML"),
    ("kind = ", "kind =\xa0", r"not valid TOML: .*kind =\\xa0"),
    (A, "a = { lognormal = [3000, 500] }", "parameters.a.lognormal: .*sd of the natural log"),
    ("noise = 0.3", 'noise = { column = "" }', "outputs.y.noise.column: Found ''"),
    ("noise = 0.3", 'noise = { covariance = "\\u0000" }', "noise.covariance: .*null character"),
]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES)
def test_a_mistake_is_explained(tmp_path, old, new, message):
    file = write_line_study(tmp_path, LINE_STUDY.replace(old, new), NEVER_RUN)
    with pytest.raises(InputError, match=message) as caught:
        calibrate(Study.from_file(file))
    assert str(caught.value).startswith(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_a_module_that_cannot_be_imported_is_shown_by_line(tmp_path):
    file = write_line_study(tmp_path, model="\nimport no_such_module\n")
    with pytest.raises(InputError, match=r"model.py, line 2: .*no_such_module"):
        calibrate(Study.from_file(file))


def series_of(noise, transform=None, **columns):
    table = {"x": [1, 2, 3], "y": [2.0, None, 40.0]} | columns
    return line_study(table, outputs={"y": {"noise": noise, "transform": transform}}).data.series[
        "y"
    ]


@pytest.mark.parametrize(
    ("noise", "transform", "expected"),
    [
        (0.5, None, [0.5, 0.5]),
        (0.5, "log", [0.5, 0.5]),
        ({"relative": 0.1, "floor": 1}, None, [1, 4]),
        ({"relative": 0.1, "floor": 1}, "log", [0.5, 0.1]),
        ({"column": "sd", "default": 3}, None, [0.2, 3]),
        ({"column": "sd", "default": {"relative": 0.5}}, "log", [0.1, 0.5]),
        ({"column": "sd", "default": "infer"}, None, [0.2, np.nan]),
        ("infer", None, [np.nan, np.nan]),
    ],
)
def test_every_noise_form(noise, transform, expected):
    series = series_of(noise, transform, sd=[0.2, None, None])
    np.testing.assert_allclose(series.noise, expected)
    assert series.infers_noise == np.isnan(expected).any()


@pytest.mark.parametrize(("sd", "message"), [(0, "zero"), (-1, "negative"), (None, "default")])
def test_a_bad_sd_is_named_by_its_row(sd, message):
    with pytest.raises(InputError, match=f"row 3, column 'sd': .*{message}"):
        series_of({"column": "sd"}, sd=[0.2, None, sd])


def test_relative_noise_on_a_zero_asks_for_a_floor():
    with pytest.raises(InputError, match=r"row 1, column 'y': .*floor"):
        series_of({"relative": 0.1}, y=[0.0, 1.0, 2.0])


def test_rows_with_equal_inputs_are_a_test():
    data = line_study({"x": [5, 3, 5, 4], "y": [1, 2, 3, 4]}).data
    assert data.labels == (1, 2, 3)
    assert data.cell_tests.tolist() == [0, 1, 0, 2]


def test_labels_keep_their_spelling_and_their_inputs_must_agree():
    table = {"t": ["07", "7", "07"], "x": [1, 2, 1], "y": [1, 2, 3]}
    data = {"table": table, "inputs": ["x"], "test": "t"}
    assert line_study(data=data).data.labels == ("07", "7")
    table["x"][2] = 9
    with pytest.raises(InputError, match="row 3, column 'x': It differs from row 1"):
        line_study(data=data)


def test_a_category_in_two_spellings_is_refused_but_short_codes_may_differ_in_case():
    def study(*fluids):
        table = {"x": [1, 2, 3], "fluid": fluids, "y": [1, 2, 3]}
        data = {"table": table, "inputs": ["x", "fluid"]}
        return line_study(data=data, simulator=lambda x, fluid, a, b: a + b * x)

    with pytest.raises(InputError, match="row 3, column 'fluid': 'Oil' is 'oil' in an earlier"):
        calibrate(study("oil", "water", "Oil"))
    assert check(study("CO", "water", "Co")) == {}


def test_a_covariance_whose_labels_are_in_another_order_is_refused(tmp_path):
    def study(text):
        (tmp_path / "noise.csv").write_text(text)
        data = {"table": {"t": ["p", "q"], "x": [1, 2], "y": [1, 2]}, "inputs": ["x"], "test": "t"}
        return line_study(data=data, outputs={"y": {"noise": {"covariance": "noise.csv"}}})

    assert study("t,p,q\np,4,1\nq,1,9\n").data.series["y"].noise.tolist() == [2, 3]
    with pytest.raises(InputError, match=r"noise.csv: Its labels name the tests in another order"):
        study("t,q,p\nq,9,1\np,1,4\n")
