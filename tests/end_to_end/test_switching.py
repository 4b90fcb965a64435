"""Studies made of the files that Dakota's and UQTk's users already have."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from line_study import X, Y, assert_least_squares, calibrated, write
from running import installed

import calibrant
from calibrant import InputError, Study, calibrate

SD = np.array([0.1, 0.2, 0.1, 0.05])
BEAM = """
[parameters]
width = {{ uniform = [1, 3] }}
depth = {{ uniform = [1, 2] }}
[data]
file = "measured.dat"
format = "dakota"
variances = true
inputs = ["load"]
[outputs]
area = {{ noise = {{ column = "area_sd" }} }}
stress = {{ noise = {{ column = "stress_sd" }} }}
[simulator]
command = ["beam_driver"]
protocol = "dakota"
dakota_format = "{dialect}"
[emulator]
runs = 16
design = "lhs"
[model_error]
kind = "none"
[execution]
keep_folders = true
"""
DAKOTA = """
environment tabular_data output_precision 16
method list_parameter_study list_of_points {points}
variables continuous_design 2 descriptors 'width' 'depth'
  continuous_state 1 descriptors 'load'
interface fork analysis_drivers 'beam_driver' parameters_file 'p' results_file 'r' file_save
  {format}
responses response_functions 2 descriptors 'area' 'stress' no_gradients no_hessians
"""


@installed("dakota")
@pytest.mark.parametrize("dialect", ["standard", "aprepro"])
def test_one_driver_serves_dakota_and_calibrant(tmp_path, dialect):
    shutil.copy(Path(__file__).parents[1] / "simulators/beam_driver", tmp_path)
    (tmp_path / "measured.dat").write_text("%exp_id load area stress v1 v2\n1 100 3 133 0.01 25\n")
    (tmp_path / "study.toml").write_text(BEAM.format(dialect=dialect))
    ours = calibrated(tmp_path)
    runs = ours.fit.emulations[""].runs
    points = " ".join("{width} {depth} 100".format(**run.parameters) for run, _ in runs)
    text = DAKOTA.format(points=points, format="aprepro" * (dialect == "aprepro"))
    (tmp_path / "study.in").write_text(text)
    subprocess.run(["dakota", "study.in"], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    theirs = calibrate(ours.study.changed(simulator={"runs": "dakota_tabular.dat"}))
    outputs = [
        [list(done.values.values()) for _, done in each.fit.emulations[""].runs]
        for each in (ours, theirs)
    ]
    np.testing.assert_allclose(*outputs, rtol=1e-14)
    files = tmp_path / "p.1", next(tmp_path.glob("calibrant-runs/runs/*/params.in"))
    labels = [[line.split()[1] for line in f.read_text().splitlines()] for f in files]
    assert labels[0] == labels[1]


def line(folder, **tables):
    study = Study.from_file(write(folder) / "study.toml")
    return study.changed(**{"simulator": lambda x, a, b: a * x + b} | tables)


def dakota_scalar(folder):
    np.savetxt(folder / "y.dat", np.column_stack([X, Y, SD**2]))
    keys = {"variances": True, "exp_id": False, "inputs": ["x"]}
    return {"file": "y.dat", "format": "dakota", **keys}


def dakota_field(folder, variances=SD**2):
    (folder / "field").mkdir()
    for ending, values in (("dat", Y), ("coords", X), ("sigma", variances)):
        np.savetxt(folder / f"field/y.1.{ending}", values)
    return {"file": "field", "format": "dakota-field", "along": "x"}


def uqtk_data(folder):
    for name, values in (("xdata", X), ("ydata", Y), ("sd", SD)):
        np.savetxt(folder / f"{name}.dat", values)
    return {"file": "ydata.dat", "format": "uqtk", "sd_file": "sd.dat", "inputs": ["x"]}


@pytest.mark.parametrize("data", [dakota_scalar, dakota_field, uqtk_data])
def test_their_data_give_the_right_posterior_and_results_that_load(tmp_path, data):
    folder = write(tmp_path / "study")
    result = calibrate(
        line(folder, data=data(folder), outputs={"y": {"noise": {"column": "y_sd"}}})
    )
    assert_least_squares(result.summary, noise=SD)
    result.save(tmp_path / "results")
    shutil.rmtree(folder)
    (series,) = calibrant.load(tmp_path / "results").study.data.series.values()
    np.testing.assert_allclose([series.values, series.noise], [Y, SD])


def test_a_sigma_matrix_is_the_noises_covariance(tmp_path):
    data = dakota_field(tmp_path, covariance := np.diag(SD**2) + 1e-2)
    result = calibrate(line(tmp_path, data=data, outputs={"y": {"noise": {"column": "y_sd"}}}))
    white = np.linalg.inv(np.linalg.cholesky(covariance))
    design = white @ np.column_stack([X, np.ones(len(X))])
    assert_least_squares(result.summary, design, white @ Y, np.ones(len(X)))
    result.save(tmp_path / "results")
    shutil.rmtree(tmp_path / "field")
    (link,) = calibrant.load(tmp_path / "results").study.data.datasets[0].links
    np.testing.assert_allclose(link.correlation, result.study.data.datasets[0].links[0].correlation)


@pytest.mark.parametrize("annotated", [True, False])
def test_a_tabular_file_is_a_table_of_runs(tmp_path, annotated):
    a, b = np.random.default_rng(0).uniform([0, -1], [2, 1], (40, 2)).T
    x = np.resize(X, 40)
    rows = [" ".join(map(str, row)) for row in zip(a, b, x, a * x + b, strict=True)]
    simulator = {"runs": "runs.dat", "columns": ["a", "b", "x", "y"]}
    if annotated:
        rows = ["%eval_id interface a b x y", *(f"{n} NO_ID {r}" for n, r in enumerate(rows, 1))]
        del simulator["columns"]
    (tmp_path / "runs.dat").write_text("\n".join(rows))
    result = calibrate(line(tmp_path, simulator=simulator))
    assert_least_squares(result.summary)
    result.save(tmp_path / "results")
    (tmp_path / "runs.dat").unlink()
    assert calibrant.load(tmp_path / "results").summary == result.summary


def surrogate(folder, layout):
    """a x + b in Legendre polynomials, with a = 1 + z0, b = z1 and, for pcx, x = 3 + 2 z2."""
    ranges = {"a": [0, 2], "b": [-1, 1]}
    indices = [[0, 0], [1, 0], [0, 1]]
    if layout == "pcx":
        ranges["x"] = [1, 5]
        indices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1]]
        files = {"mindexpx": indices, "pccfpx": [3, 3, 1, 2, 2]}
    else:
        x = X[::-1]
        files = {"mindexp": indices, "pccf_all": [x, x, x**0], "xdata": x}
        files |= {"pccf_all_pred": [2.5, 2.5, 1], "xpred": [2.5]}
    for name, values in files.items():
        np.savetxt(folder / f"{name}.dat", values, "%g")
    more = {} if layout == "pcx" else {"xpred": "xpred.dat"}
    return {"layout": layout, "ranges": ranges, **more}


@pytest.mark.parametrize("layout", ["pc", "pcx"])
def test_a_uqtk_surrogate_is_a_simulator(tmp_path, layout):
    result = calibrate(line(tmp_path, simulator={"uqtk": surrogate(tmp_path, layout)}))
    assert_least_squares(result.summary)
    result.save(tmp_path / "results")
    mean = calibrant.load(tmp_path / "results").predict_columns({"x": [2.5]})["mean"]
    assert mean == pytest.approx(np.mean(2.5 * result.draws["a"] + result.draws["b"]), abs=0.01)
    with pytest.raises(calibrant.CalibrantError):
        result.predict_columns({"x": [6.0]})
    coefficients = next(tmp_path.glob("pccf*"))
    coefficients.write_text(coefficients.read_text().replace("1", "7"))
    with pytest.raises(InputError, match="files have changed"):
        calibrant.load(tmp_path / "results").predict_columns({"x": [2.5]})
    coefficients.unlink()
    assert calibrant.load(tmp_path / "results").summary == result.summary


def test_a_surrogate_is_never_extrapolated(tmp_path):
    priors = {"a": {"uniform": [0, 2.5]}, "b": {"uniform": [-1, 1]}}
    simulator = {"uqtk": surrogate(tmp_path, "pc")}
    found = calibrate(line(tmp_path, simulator=simulator, parameters=priors)).summary
    assert "a lies outside the surrogate's range" in found["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"a": [0, 2], "bb": [0, 1]}, "Did you mean 'b'"),
        ({"a": [0, 2], "x": [0, 1]}, "leaves out 'b'"),
        ({"a": [0, 2], "b": [0, 1], "x": [0, 1]}, "2 columns, for 3 ranges"),
    ],
)
def test_a_surrogate_that_does_not_fit_the_study_is_refused(tmp_path, ranges, message):
    simulator = {"uqtk": surrogate(tmp_path, "pc") | {"ranges": ranges}}
    with pytest.raises(InputError, match=message):
        calibrate(line(tmp_path, simulator=simulator))
