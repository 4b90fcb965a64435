import json
import shutil

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import xarray
from studies import LINE_STUDY, figures, line, line_study, write_line_study

from calibrant import InputError, Study, calibrate, load, sample
from calibrant.results import folder

AT = {"x": [0.25, 3.0]}
KOH = LINE_STUDY.replace('"none"', '"koh"')


def contents(path):
    return {each.name: each.read_bytes() for each in path.iterdir()}


@pytest.fixture(scope="module")
def result():
    return calibrate(line_study())


@pytest.mark.parametrize("emulator", ["", '[emulator]\nkind = "gp"\ndesign = "lhs"\nruns = 48'])
def test_moved_results_predict_as_before(tmp_path, emulator):
    before = calibrate(Study.from_file(write_line_study(tmp_path / "study", KOH + emulator)))
    before.save(tmp_path / "study/results")
    predicted = before.predict(AT)
    (tmp_path / "study/data.csv").unlink()
    shutil.move(tmp_path / "study", tmp_path / "moved")
    for place in ("moved/results", "saved again"):
        after = load(tmp_path / place)
        assert after.summary == before.summary
        pd.testing.assert_frame_equal(after.samples, before.samples)
        pd.testing.assert_frame_equal(after.validation, before.validation)
        pd.testing.assert_frame_equal(after.predict(AT), predicted)
        after.save(tmp_path / "saved again")


def test_the_runs_behind_an_emulator_are_a_table_of_runs(tmp_path):
    emulated = calibrate(line_study(emulator={"kind": "gp", "design": "lhs", "runs": 48}))
    emulated.save("results")
    again = calibrate(line_study(simulator={"runs": "results/runs.csv"}))
    shift = (figures(again, "mean") - figures(emulated, "mean")) / figures(emulated, "sd")
    np.testing.assert_allclose(shift, 0, atol=0.2)


def test_loading_runs_no_code_and_predict_refuses_changed_code(tmp_path):
    calibrate(Study.from_file(write_line_study(tmp_path))).save("results")
    (tmp_path / "model.py").write_text("open('ran', 'w').close()\ndef line(x, a, b): return a")
    loaded = load("results")
    assert loaded.summary["converged"]
    with pytest.raises(InputError, match=r"model.py: .*has changed"):
        loaded.predict(AT)
    assert not (tmp_path / "ran").exists()


def test_a_notebooks_function_must_be_passed_again():
    before = calibrate(line_study(simulator=lambda x, a, b: a + b * x))
    before.save("results")
    with pytest.raises(InputError, match="Pass it again"):
        load("results").predict(AT)
    with pytest.raises(InputError, match="other outputs"):
        load("results", simulator=lambda x, a, b: b + a * x).predict(AT)
    with pytest.raises(InputError, match="other outputs"):  # the same at the first test
        load("results", simulator=lambda x, a, b: a + b * x**2).predict(AT)
    pd.testing.assert_frame_equal(load("results", simulator=line).predict(AT), before.predict(AT))


def test_a_function_for_no_data_set_is_refused_at_once():
    def source():
        data = {"table": {"x": [0, 1, 2], "y": [1.0, 2.1, 2.9]}, "inputs": ["x"]}
        return {"data": data, "outputs": {"y": {"noise": 0.1}}, "simulator": lambda x, a: a + x}

    tables = {"parameters": {"a": {"normal": [0, 2]}}, "model_error": {"kind": "none"}}
    calibrate(Study(datasets={"tube": source()}, **tables)).save("one", report=False)
    predicted = load("one", simulator=lambda x, a: a + x).predict({"x": [1]})
    assert predicted["mean"][0] == pytest.approx(2, abs=0.02)
    with pytest.raises(InputError, match=r"no data set 'tubes'. Did you mean 'tube'"):
        load("one", simulator={"tubes": line})
    both = Study(datasets={"tube": source(), "loop": source()}, **tables)
    calibrate(both).save("two", report=False)
    with pytest.raises(InputError, match=r"several data sets.*'tube': function"):
        load("two", simulator=line)


@pytest.mark.parametrize(("count", "seed"), [(1e3, None), ("5", None), (5, 0.5)])
def test_a_count_or_seed_that_is_no_integer_is_refused(result, count, seed):
    with pytest.raises(InputError, match=r"number of draws is|seed is"):
        sample(result, count, seed=seed)


def test_arviz_reads_the_posterior_and_agrees(result, tmp_path):
    result.save(tmp_path)
    with xarray.open_datatree(tmp_path / "posterior.nc") as tree:
        table = arviz_stats.summary(tree, round_to="none")
        np.testing.assert_allclose(table["ess_bulk"], figures(result, "ess"))
        np.testing.assert_allclose(table["r_hat"], figures(result, "rhat"))
        assert arviz_stats.loo(tree).elpd == pytest.approx(
            result.validation["log_density"].sum(), abs=0.5
        )
        prior = -(tree.posterior["a"] ** 2 + tree.posterior["b"] ** 2) / 2 - np.log(2 * np.pi)
        np.testing.assert_allclose(
            tree.sample_stats["lp"], tree.log_likelihood["y"].sum("obs") + prior
        )
    text = (tmp_path / "summary.json").read_text()
    assert json.loads(text, parse_constant=pytest.fail) == result.summary


def test_new_results_replace_ours_and_nothing_else(result, tmp_path):
    calibrate(line_study(emulator={"kind": "gp", "design": "lhs", "runs": 48})).save("out")
    (tmp_path / "out/notes.txt").write_text("mine")
    result.save("out")
    result.save("fresh")
    assert set(contents(tmp_path / "out")) == {*contents(tmp_path / "fresh"), "notes.txt"}
    assert "runs.csv" not in contents(tmp_path / "out")


def test_a_users_file_of_the_same_name_is_never_overwritten(result, tmp_path):
    (tmp_path / "samples.csv").write_text("mine")
    with pytest.raises(InputError, match=r"samples.csv: .*did not write"):
        result.save(tmp_path)
    assert contents(tmp_path) == {"samples.csv": b"mine"}


def test_a_replacement_that_was_cut_short_is_finished_on_loading(result, tmp_path, monkeypatch):
    result.save("out")
    newer = calibrate(line_study(seed=5))
    with monkeypatch.context() as patch:
        patch.setattr(folder, "finish_replacing", lambda _: None)
        newer.save("out")
    (waiting,) = (tmp_path / "out").glob(".*/samples.csv")
    waiting.replace(tmp_path / "out/samples.csv")
    assert load("out").summary == newer.summary
    assert not list((tmp_path / "out").glob(".*"))
