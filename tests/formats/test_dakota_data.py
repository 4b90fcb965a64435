from math import nan
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibrant.errors import InputError
from calibrant.formats.dakota import read_field_data, read_scalar_data
from calibrant.formats.table import read_table

REAL = Path(__file__).parents[3] / "shared/data/dakota_files"
real = pytest.mark.skipif(not REAL.exists(), reason="Dakota's sample files are absent")

FIELDS = {
    "experiment.1.config": "300\nsteel\n",
    "experiment.2.config": "400 brass\n",
    "u.coords": "0\n1\n",
    "u.1.dat": "1\n2\n",
    "u.1.sigma": "0.04\n",
    "u.2.dat": "3\n4\n",
    "u.2.sigma": "4 1\n1 9\n",
    "v.1.coords": "0\n1\n",
    "v.1.dat": "5\n6\n",
    "v.2.coords": "0.5\n",
    "v.2.dat": "7\n",
}


def fields(folder, files):
    for name, text in files.items():
        if text is not None:
            (folder / name).write_text(text)
    return read_field_data(folder, ["t", "metal"], ["u", "v"], "z")


def test_scalar_variances_become_sds(tmp_path):
    path = tmp_path / "data.dat"
    path.write_text("exp_id | x | y | variance\n7 low 0.31 0.0004\n8 high 0.4 0.04\n")
    table = read_scalar_data(path, ["level"], ["void"], variances=True)
    assert table.names == ("test", "level", "void", "void_sd")
    assert (table.texts("test"), table.texts("level")) == (["7", "8"], ["low", "high"])
    assert_allclose(table.numbers("void_sd"), [0.02, 0.2])
    assert table.place(1) == "line 3"
    with pytest.raises(InputError, match="3 columns, but this row has 4"):
        read_scalar_data(path, ["level"], ["void"])
    path.write_text("0.3 0\n")
    with pytest.raises(InputError, match=r"line 1.*variance is 0"):
        read_scalar_data(path, [], ["void"], variances=True, exp_id=False)


def test_fields(tmp_path):
    table, (covariance,) = fields(tmp_path, FIELDS)
    assert table.names == ("test", "t", "metal", "z", "u", "v", "u_sd")
    assert table.texts("test") == ["1", "1", "2", "2", "2"]
    assert table.column("metal").tolist() == ["steel"] * 2 + ["brass"] * 3
    assert table.column("t").tolist() == [300] * 2 + [400] * 3
    assert table.numbers("z").tolist() == [0, 1, 0, 1, 0.5]
    assert_array_equal(table.numbers("v", blanks=True), [5, 6, nan, nan, 7])
    assert_allclose(table.numbers("u_sd", blanks=True), [0.2, 0.2, 2, 3, nan])
    assert (covariance.output, covariance.rows.tolist()) == ("u", [2, 3])
    assert covariance.matrix.tolist() == [[4, 1], [1, 9]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("u.1.dat", None, "u.1.dat: There is no such file"),
        ("u.1.dat", "1\n****\n", "line 2.*overflowed"),
        ("u.1.sigma", "1\n2\n3\n", "3 x 1 variances for 2 values"),
        ("u.1.sigma", "-1\n", "variance is -1"),
        ("u.2.sigma", "1 2\n2 1\n", "positive definite"),
        ("v.1.coords", "0 0\n1 1\n", "2 x 2 coordinates"),
        ("v.1.coords", None, "'v' has no coordinates"),
        ("experiment.1.config", "300\n", "2 columns"),
    ],
)
def test_faulty_fields(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        fields(tmp_path, FIELDS | {name: text})


@real
def test_real_tabular_files():
    paths = [
        *REAL.glob("tabular/*"),
        *REAL.glob("*/dakota_tabular.dat"),
        *REAL.glob("*/dakota.dat"),
    ]
    assert len(paths) == 5
    for path in paths:
        table = read_table(path)
        assert list(table.names) == path.read_text().splitlines()[0][1:].split()
        assert_array_equal(table.numbers(table.names[-1]), np.loadtxt(path, skiprows=1, usecols=-1))


@real
def test_real_scalar_and_field_files_agree():
    names = [f"d{i}" for i in range(20)]
    scalars = read_scalar_data(REAL / "calibration_scalar/displacements.dat", ["load"], names)
    table, _ = read_field_data(REAL / "calibration_field", ["load"], ["displacement"], "t")
    by_point = np.array([scalars.numbers(name) for name in names])
    assert_allclose(table.numbers("displacement"), by_point.T.ravel())
    assert_allclose(table.numbers("displacement_sd"), np.repeat([0.1, 0.15], 20))


@real
def test_real_variances():
    path = REAL / "calibration_scalar/dakota_cantilever_queso.withsigma.dat"
    table = read_scalar_data(path, [], ["stress", "shift"], variances=True, exp_id=False)
    assert_allclose(table.numbers("stress_sd"), [800 / 3] * 10)
    names = [f"mock_field_{i}" for i in (1, 2, 3)]
    table, (covariance,) = read_field_data(REAL / "calibration_sigma", [], names, "point")
    assert covariance.matrix.tolist() == [[1.2, 0.6], [0.6, 1.05]]
    assert_allclose(table.numbers("mock_field_3_sd", blanks=True)[:2] ** 2, [1.1, 1.67])
