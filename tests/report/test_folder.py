"""The report among the results."""

import pytest
from report_studies import calibrated, plain
from studies import command, write_line_study

from calibrant import InputError, load
from calibrant.cli import app
from calibrant.report import page
from calibrant.report.figures import chains
from calibrant.results.report import ReportWarning
from calibrant.workflow import exhibits


def invoke(*words):
    assert not app(list(map(str, words)), standalone_mode=False)


def broken(*_):
    raise ZeroDivisionError


def test_a_later_report_is_the_same_and_needs_no_simulator(tmp_path):
    study, report = write_line_study(tmp_path), tmp_path / "results/report.html"
    invoke("run", study)
    first = report.read_bytes()
    invoke("run", study, "--no-report")
    assert not report.exists()
    (tmp_path / "model.py").write_text("raise SystemExit(9)")
    (tmp_path / "data.csv").unlink()
    assert command("report", report.parent).returncode == 0
    assert report.read_bytes() == first
    plain().save(report.parent, report=False)
    assert not report.exists()


def test_the_users_own_file_is_never_overwritten(tmp_path):
    study, report = write_line_study(tmp_path), tmp_path / "results/report.html"
    plain().save(report.parent, report=False)
    report.write_text("mine")
    for words in (("run", study), ("report", report.parent)):
        with pytest.raises(InputError, match="did not write"):
            invoke(*words)
    with pytest.warns(ReportWarning, match="did not write"):
        plain().save(report.parent)
    assert report.read_text() == "mine"


def test_a_figure_that_fails_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "_pair", broken)
    with pytest.warns(ReportWarning, match="pairs"):
        plain().save(tmp_path)
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "could not be drawn: pairs" in text
    assert 'id="sampler"' in text


def test_a_page_that_fails_or_is_interrupted_loses_no_results(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(page, "page", broken)
    with pytest.warns(ReportWarning, match="without a report"):
        plain().save("failed")
    monkeypatch.setattr(page, "page", interrupted)
    with pytest.raises(KeyboardInterrupt):
        plain().save("interrupted")
    assert load("failed").summary == load("interrupted").summary == plain().summary


def test_predictions_that_fail_lose_no_calibration(tmp_path, monkeypatch):
    monkeypatch.setattr(exhibits, "_predictions", broken)
    result = calibrated()
    assert result.summary["parameters"] == plain().summary["parameters"]
    with pytest.warns(ReportWarning, match="no predictions"):
        result.save(tmp_path)
    assert "could not be drawn: predictions" in (tmp_path / "report.html").read_text("utf-8")
