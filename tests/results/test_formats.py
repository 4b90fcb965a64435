"""Results that a release stored. Never write these again: a new format gets a new folder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from calibrant import load

STORED = sorted(Path(__file__).parent.glob("format-*/*/manifest.json"))


@pytest.mark.parametrize("folder", [each.parent for each in STORED], ids=lambda each: each.name)
def test_stored_results_open_whole(folder, tmp_path):
    copy = shutil.copytree(folder.parent, tmp_path / "copy") / folder.name
    result, then = load(copy), pd.read_csv(folder.with_suffix(".csv"))
    assert result.summary == json.loads((folder / "summary.json").read_text())
    assert len(result.samples) == len(result.fit.values)
    assert len(result.validation) == 2
    now = result.predict(then[["x", "t"]].drop_duplicates())
    for column in then.columns[3:]:
        # A later release may take other draws of the same posterior.
        np.testing.assert_allclose((now[column] - then[column]) / then["sd"], 0, atol=0.15)
    result.save(tmp_path / "again")
    assert "</html>" in (tmp_path / "again/report.html").read_text()
