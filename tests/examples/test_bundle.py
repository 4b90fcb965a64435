import subprocess
import sys

import pytest

from calibrant.examples import write_example


def test_the_papers_procedure_from_raw_readings_to_validation(case):
    figures = case("bundle")
    tests, truth = figures["tests"], figures["truth"]
    assert (tests["raw"], tests["kept"]) == (86, 78)
    assert sorted(tests["not_monotone"] + tests["outliers"]) == [9, 18, 27, 36, 45, 54, 63, 81]
    assert figures["split"] == {"calibration": 19, "discrepancy": 59, "holdout": 0}
    assert figures["screened"] == 36

    ignored, modular, koh = (figures[kind] for kind in ("none", "modular", "koh"))
    for fit in (ignored, modular, koh):
        assert fit["converged"]
        assert set(fit["parameters"]) == set(fit["fitted"]) == set(truth)
        assert fit["least_q2"] > 0.95
    assert "model_error_ignored" in ignored["findings"]
    assert "anchored" in modular["findings"]
    assert ignored["coverage"] < 0.93 < min(modular["coverage"], koh["coverage"])
    assert worst_miss(koh, truth) < worst_miss(ignored, truth) / 2


def worst_miss(fit, truth):
    return max(abs(x["mean"] - truth[name]) / x["sd"] for name, x in fit["parameters"].items())


@pytest.mark.parametrize(
    ("script", "table"), [("make_data.py", "raw.csv"), ("cleaning.py", "measurements.csv")]
)
def test_the_scripts_remake_the_shipped_tables(tmp_path, script, table):
    write_example("bundle", tmp_path)
    shipped = (tmp_path / table).read_text()
    (tmp_path / table).unlink()
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert (tmp_path / table).read_text() == shipped
