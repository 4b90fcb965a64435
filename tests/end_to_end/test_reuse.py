"""What keeps stored runs, what makes them stale, and what saved results need."""

import shutil

import pytest
from line_study import assert_least_squares, calibrated, starts, write

import calibrant


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("first"))
    result = calibrated(folder)
    result.save(folder / "results")
    return folder, result


@pytest.fixture
def copy(first, tmp_path):
    folder = shutil.copytree(first[0], tmp_path / "another place")
    (folder / "starts").unlink()
    return folder


def test_a_moved_study_makes_no_run(first, copy):
    assert calibrated(copy).summary["parameters"] == first[1].summary["parameters"]
    assert starts(copy) == []
    assert_least_squares(first[1].summary)


@pytest.mark.parametrize(
    "change",
    [
        {"priors": "a = { normal = [1, 0.3], bounds = [0, 2] }\nb = { uniform = [-1, 1] }"},
        {"noise": 0.2},
        {"kind": "koh"},
    ],
    ids=["priors", "noise", "treatment"],
)
def test_another_question_reuses_the_runs(first, copy, change):
    counts = calibrated(write(copy, **change)).summary["simulator_runs"]
    assert counts["reused"] >= 0.9 * first[1].summary["simulator_runs"]["new"]
    assert not {each[:3] for each in starts(copy)} & {each[:3] for each in starts(first[0])}


@pytest.mark.parametrize("file", ["model.sh", "deck.j2"])
def test_another_simulator_does_not(copy, file):
    (copy / file).write_text((copy / file).read_text() + "# changed\n")
    counts = calibrated(copy).summary["simulator_runs"]
    assert (counts["reused"], counts["new"]) == (0, len(starts(copy)))


def test_results_predict_without_any_of_the_simulators_files(first, tmp_path):
    folder = write(tmp_path / "study")
    shutil.copytree(first[0] / "calibrant-runs", folder / "calibrant-runs")
    calibrated(folder).save(tmp_path / "results")
    shutil.rmtree(folder)
    at = {"x": [2.5]}
    mean = calibrant.load(tmp_path / "results").predict_columns(at)["mean"]
    assert mean == pytest.approx(first[1].predict_columns(at)["mean"])
