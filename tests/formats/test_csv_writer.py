import csv
import re
from io import StringIO
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from calibrant.formats.csv_writer import write_csv
from calibrant.formats.table import read_table


def written(columns):
    stream = StringIO()
    write_csv(stream, columns)
    return stream.getvalue()


def test_cells():
    columns = {"=a": np.array([-1.5, nan, -0.0]), "n": np.arange(3), "t": ["@b", None, -inf]}
    assert written(columns) == "'=a,n,t\n-1.5,0,'@b\n,1,\n-0.0,2,-inf\n"


def test_floats_keep_every_bit(tmp_path):
    values = np.random.default_rng(0).integers(-(2**63), 2**63, (12_000, 2)).view(np.float64)
    values[~np.isfinite(values)] = nan
    (tmp_path / "a.csv").write_text(written({"array": values[:, 0], "list": list(values[:, 1])}))
    table = read_table(tmp_path / "a.csv")
    assert_array_equal(np.transpose([table.numbers(n, blanks=True) for n in table.names]), values)


def test_unequal_columns_write_nothing():
    with pytest.raises(ValueError, match="differ in length"):
        written({"a": [1], "b": [1, 2]})


texts = st.text("=+-@'\" ,;|\t\n#%am1.é", min_size=1, max_size=6).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(texts, st.lists(texts, min_size=1, max_size=4), st.booleans())
def test_text_comes_back_and_is_never_a_formula(tmp_path_factory, name, labels, first):
    columns = {name: labels, "y": np.arange(len(labels)) + 0.5}
    content = written(columns if first else dict(reversed(columns.items())))
    for separator in ",;\t":
        for row in csv.reader(StringIO(content), delimiter=separator):
            # Under another separator, the first cell is a whole line that starts with a number.
            for cell in row:
                assert not re.match(r"\s*([=+@]|-(?![\d.]+(,|$)))", cell)
    path = tmp_path_factory.getbasetemp() / "text.csv"
    path.write_text(content, encoding="utf-8")
    assert read_table(path, list(columns)).texts(name) == labels
