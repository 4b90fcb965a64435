from math import factorial
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermeval
from numpy.polynomial.legendre import legval
from numpy.testing import assert_allclose
from scipy.special import eval_hermitenorm, eval_legendre

from calibrant.errors import InputError
from calibrant.formats.uqtk import read_data, read_expansion, read_surrogate

REAL = Path(__file__).parents[3] / "shared/data/uqtk_files"


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def test_replicates_are_rows_of_one_test(tmp_path):
    x, y, sd = write(tmp_path, {"x": "0 5\n1 6\n", "y": "1 2 3\n# c\n4\n\n", "sd": ".1\n.2\n"})
    table = read_data(x, y, ["a", "b"], "y", sd)
    assert {name: table.numbers(name).tolist() for name in table.names} == {
        "test": [1, 1, 1, 2],
        "a": [0, 0, 0, 1],
        "b": [5, 5, 5, 6],
        "y": [1, 2, 3, 4],
        "y_sd": [0.1, 0.1, 0.1, 0.2],
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": "1\n"}, "1 rows, but x has 2"),
        ({"y": "1\n\n2\n"}, "line 3.*where UQTk stops"),
        ({"x": "1 2\n3 4\n"}, "2 columns for 1 inputs"),
        ({"sd": "1\n0\n"}, "value 2.*not positive"),
    ],
)
def test_faulty_data(tmp_path, change, message):
    x, y, sd = write(tmp_path, {"x": "0\n1\n", "y": "1\n2\n", "sd": "1\n1\n"} | change)
    with pytest.raises(InputError, match=message):
        read_data(x, y, ["a"], "y", sd)


@pytest.mark.parametrize("pc_type", ["LU", "HG", "LU_N", "nLU"])
def test_the_orthonormal_expansion_is_the_same_function(tmp_path, pc_type):
    files = write(tmp_path, {"m": "3\n0\n2\n1\n", "c": "0.5\n2\n1\n3\n"})
    basis, indices, coefficients = read_expansion(*files, pc_type)
    n, z, original = indices[:, 0], 0.3, np.array([2, 3, 1, 0.5])
    if pc_type == "HG":
        terms = eval_hermitenorm(n, z) / np.sqrt([factorial(each) for each in n])
        expected = hermeval(z, original)
    else:
        terms = eval_legendre(n, z) * np.sqrt(2 * n + 1)
        expected = legval(z, original * (1 if pc_type == "LU" else np.sqrt([1, 3, 5, 7])))
    assert basis == ("hermite" if pc_type == "HG" else "legendre")
    assert_allclose(terms @ coefficients, expected)


@pytest.mark.parametrize(
    ("indices", "pc_type", "message"),
    [
        ("0\n1\n", "nHG", "not normalised"),
        ("0\n1\n", "GLG", "not supported"),
        ("0\n1.5\n", "LU", "row 2.*whole number"),
        ("1\n1\n", "LU", "twice"),
        ("0\n", "LU", "2 rows"),
    ],
)
def test_faulty_expansions(tmp_path, indices, pc_type, message):
    with pytest.raises(InputError, match=message):
        read_expansion(*write(tmp_path, {"m": indices, "c": "1\n2\n"}), pc_type)


def test_layouts(tmp_path):
    files = {
        "mindexp.dat": "0 0\n0 1\n1 2\n",
        "pccf_all.dat": "1 2\n3 0\n0 15\n",
        "pccf_all_pred.dat": "7\n0\n0\n",
        "mindexp.0.dat": "0 0\n0 1\n",
        "pccfp.0.dat": "1\n3\n",
        "mindexp.1.dat": "1 2\n0 0\n",
        "pccfp.1.dat": "15\n2\n",
        "mindexp.0_pred.dat": "0 0\n",
        "pccfp.0_pred.dat": "7\n",
        "mindexpx.dat": "0 0 0\n1 0 1\n",
        "pccfpx.dat": "1\n6\n",
    }
    write(tmp_path, files)
    for layout in ("pc", "pcs"):
        expansion = read_surrogate(tmp_path, layout)
        assert expansion.indices.tolist() == [[0, 0], [0, 1], [1, 2]]
        assert_allclose(expansion.coefficients, [[1, 2], [3**0.5, 0], [0, 15**0.5]])
        assert read_surrogate(tmp_path, layout, prediction=True).coefficients[0].tolist() == [7]
    assert_allclose(read_surrogate(tmp_path, "pcx").coefficients, [[1], [2]])


@pytest.mark.skipif(not REAL.exists(), reason="UQTk's sample files are absent")
def test_a_real_expansion_has_the_sobol_indices_that_uqtk_found():
    folder = REAL / "projection"
    _, indices, coefficients = read_expansion(folder / "mIdex.dat", folder / "ck.dat")
    variances = indices.T @ coefficients[:, 0] ** 2
    assert_allclose(variances / variances.sum(), np.loadtxt(folder / "sensStdMain.dat"))
