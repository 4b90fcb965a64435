"""Damaged, newer and doctored results, as `load` and each command meet them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from studies import line_study, write_line_study
from typer.testing import CliRunner

from calibrant import InputError, Study, calibrate, load
from calibrant.cli import app

NEEDED = ["manifest.json", "summary.json", "posterior.nc", "fit.npz"]
WITHOUT_SIMULATOR = [["report"], ["sample", "-n", "5"], ["export"]]
WITH_SIMULATOR = [[name, "--at", "data.csv"] for name in ("predict", "next", "tolerance")]
STORED = Path(__file__).parent / "format-1"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    study = Study.from_file(write_line_study(folder)).changed(sampler={"ess": 200})
    calibrate(study).save(folder / "results", report=False)
    return folder


@pytest.fixture
def results(saved, tmp_path):
    return shutil.copytree(saved, tmp_path, dirs_exist_ok=True) / "results"


def invoke(words, folder):
    return CliRunner().invoke(app, [words[0], str(folder), *words[1:]], catch_exceptions=False)


def assert_refused(folder, message):
    with pytest.raises(InputError, match=message):
        load(folder)
    for words in WITHOUT_SIMULATOR + WITH_SIMULATOR:
        with pytest.raises(InputError, match=message):
            invoke(words, folder)


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize("name", NEEDED)
def test_a_truncated_or_missing_file_is_named(results, name):
    whole = (results / name).read_bytes()
    for length in (len(whole) // 2, 0):
        (results / name).write_bytes(whole[:length])
        assert_refused(results, f"{name}: These results are damaged.*Restore")
    (results / name).unlink()
    assert_refused(results, f"{name}(: .*No such file| is missing)")


@pytest.mark.parametrize("name", ["posterior.nc", "fit.npz"])
def test_one_changed_bit_is_noticed(results, name):
    content = bytearray((results / name).read_bytes())
    content[len(content) // 2] ^= 1
    (results / name).write_bytes(content)
    assert_refused(results, f"{name}: .*changed since it was saved")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("summary.json", lambda summary: summary.pop("findings")),
        ("summary.json", lambda summary: summary["parameters"]["a"].update(mean=7)),
        ("manifest.json", lambda manifest: manifest["study"]["outputs"]["y"].update(noise=9)),
        ("manifest.json", lambda manifest: manifest["simulators"][""].update(fingerprint=None)),
        ("manifest.json", lambda manifest: manifest.update(format="1")),
        ("manifest.json", lambda manifest: manifest.update(checksums=[])),
    ],
)
def test_edited_json_is_refused_and_gives_no_prior(results, name, change):
    edit(results / name, change)
    assert_refused(results, f"{name}: These results are damaged")
    with pytest.raises(InputError, match=f"{name}: These results are damaged"):
        line_study(parameters={name: {"posterior": results} for name in "ab"})


def test_another_layout_of_the_json_and_edited_tables_are_no_damage(results):
    before = load(results)
    for name in ("manifest.json", "summary.json"):
        content = json.loads((results / name).read_text())
        (results / name).write_text(json.dumps(content, indent=4), "utf-8-sig", newline="\r\n")
    (results / "samples.csv").write_text("mine")
    (results / "validation.csv").unlink()
    assert load(results).summary == before.summary
    np.testing.assert_array_equal(load(results).draws["a"], before.draws["a"])


def append_group(file):
    xr.Dataset({"a": ("draw", [1.0, 2.0])}).to_netcdf(file, mode="a", group="prior")


def rewrite(file, change):
    """As ArviZ does: its results are xarray's trees."""
    with xr.open_datatree(file) as tree:
        tree.load()
    change(tree)
    tree.to_netcdf(file, encoding={"/log_likelihood": {"y": {"zlib": True}}})


def rewrite_with_additions(file):
    def add(tree):
        tree["posterior"]["ratio"] = tree["posterior"]["a"] / tree["posterior"]["b"]
        tree["posterior_predictive"] = tree["log_likelihood"].to_dataset()
        tree.attrs["note"] = "mine"

    rewrite(file, add)


@pytest.mark.parametrize("extend", [append_group, rewrite_with_additions])
def test_additions_to_the_posterior_are_no_damage(results, extend):
    before = load(results).fit
    extend(results / "posterior.nc")
    after = load(results).fit
    for name in ("chains", "log_posterior", "log_likelihood"):
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))


def test_changed_draws_are_refused(results):
    def shift(tree):
        tree["posterior"]["a"].values[0, 0] += 1e-9

    rewrite(results / "posterior.nc", shift)
    assert_refused(results, "posterior.nc: .*changed since it was saved")


def test_a_deliberate_edit_can_be_accepted_as_the_message_says(results):
    edit(results / "summary.json", lambda summary: summary.update(note="mine"))
    assert_refused(results, 'remove "checksums" from manifest.json')
    edit(results / "manifest.json", lambda manifest: manifest.pop("checksums"))
    assert load(results).summary["note"] == "mine"


def test_newer_results_ask_for_an_upgrade(results):
    edit(results / "manifest.json", lambda manifest: manifest.update(format=99))
    assert_refused(results, "format 99.*Upgrade")
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        line_study(parameters={name: {"posterior": results} for name in "ab"})


@pytest.mark.parametrize("name", NEEDED)
def test_results_without_checksums_are_checked_too(tmp_path, name):
    results = shutil.copytree(STORED / "koh", tmp_path / "koh")
    whole = (results / name).read_bytes()
    others = [whole[: len(whole) // 2], b"[]", b"{}"]
    if not name.endswith(".json"):
        others.append((STORED / "hierarchical" / name).read_bytes())
    for content in others:
        (results / name).write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load(results)


def test_a_pickle_in_the_archive_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    results = shutil.copytree(STORED / "koh", tmp_path / "koh")
    np.savez(results / "fit.npz", outline=np.array([Trap()]))
    with pytest.raises(InputError, match="damaged"):
        load(results)
    assert not (tmp_path / "ran").exists()


def test_no_command_runs_a_simulator_that_has_changed(results, tmp_path, monkeypatch):
    monkeypatch.setattr("calibrant.report.page.page", lambda _: ("", []))  # drawing is slow
    (tmp_path / "model.py").write_text("open('ran', 'w').close()\ndef line(x, a, b): return a")
    for words in WITHOUT_SIMULATOR:
        assert invoke(words, results).exit_code == 0
    for words in WITH_SIMULATOR:
        with pytest.raises(InputError, match=r"model.py: .*has changed"):
            invoke(words, results)
    assert not (tmp_path / "ran").exists()
