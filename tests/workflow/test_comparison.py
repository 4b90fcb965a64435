import io
import json

import decay_study
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import design, line, line_data, line_study
from typer.testing import CliRunner

from calibrant import InputError, calibrate, load
from calibrant.cli import app
from calibrant.model_error import METHODS
from calibrant.workflow.comparison import compare
from calibrant.workflow.comparison.entries import rivals, treatments
from calibrant.workflow.comparison.result import load_comparison

QUICK = {"sampler": {"ess": 200}, "emulator": "none"}
NOMINAL = {name: {"normal": [0, 1], "nominal": 0} for name in "ab"}


def bent(x, a, b):
    return a + b * x**2


def never(x, a, b):
    raise AssertionError("No run may be spent.")


def verdicts(comparison):
    return {name: row["verdict"] for name, row in comparison.summary["candidates"].items()}


def break_kind(monkeypatch, kind):
    def fit(*_):
        raise np.linalg.LinAlgError("singular")

    monkeypatch.setattr(METHODS[kind], "fit", fit)


@pytest.fixture(scope="module")
def two_lines():
    studies = {
        name: line_study(simulator={"function": function, "calling": "numpy"}, emulator="none")
        for name, function in (("straight", line), ("bent", bent))
    }
    return compare(studies)


def test_rivals_have_their_closed_form_scores_and_evidence_weights(two_lines):
    x, y = line_data().values()
    left_out, evidence = {}, {}
    for name, matrix in (("straight", design(x)), ("bent", design(x**2))):
        covariance = matrix @ matrix.T + 0.3**2 * np.eye(len(x))
        precision = np.linalg.inv(covariance)
        variance = 1 / np.diag(precision)
        left_out[name] = stats.norm.logpdf(precision @ y * variance, 0, np.sqrt(variance))
        evidence[name] = stats.multivariate_normal(cov=covariance).pdf(y)
    best = max(left_out.values(), key=sum)
    for name, row in two_lines.summary["candidates"].items():
        assert row["score"] == pytest.approx(left_out[name].sum(), abs=0.4)
        gaps = best - left_out[name]
        assert row["behind_se"] == pytest.approx(len(x) * stats.sem(gaps), abs=0.25)
        share = evidence[name] / sum(evidence.values())
        assert row["evidence_weight"] == pytest.approx(share, abs=0.03)
    assert two_lines.summary["tie"]
    assert "only 12 scored tests" in two_lines.summary["notes"][0]
    assert two_lines.table["stacking_weight"].sum() == pytest.approx(1)


def test_averaged_predictions_match_the_closed_form_mixture(two_lines):
    (x, y), new, laws = line_data().values(), np.array([1.0, 4.0]), []
    weights = two_lines.weights("evidence")
    for name in weights:
        power = 1 if name == "straight" else 2
        matrix, there = design(x**power), design(new**power)
        covariance = np.linalg.inv(np.eye(2) + matrix.T @ matrix / 0.3**2)
        sd = np.sqrt(np.diag(there @ covariance @ there.T) + 0.3**2)
        laws.append(stats.norm(there @ covariance @ matrix.T @ y / 0.3**2, sd))
    with pytest.warns(UserWarning, match="outside the tested inputs") as caught:
        shares, found = list(weights.values()), two_lines.predict({"x": new}, weights="evidence")
    assert (len(caught), found.attrs["extrapolated"]) == (1, [1])
    mean, square = (np.dot(shares, [law.moment(k) for law in laws]) for k in (1, 2))
    assert np.allclose(found["sd"], np.sqrt(square - mean**2), rtol=0.08)
    assert np.allclose((found["mean"] - mean) / found["sd"], 0, atol=0.1)
    below = np.dot(shares, [law.cdf(found["q025"]) for law in laws])
    assert below == pytest.approx(0.025, abs=0.012)
    assert np.allclose((found.filter(like="sd_") ** 2).sum(axis=1), found["sd"] ** 2)
    assert found["sd_between"][1] > found["sd_noise"][1]


def test_rivals_may_differ_in_order_transform_and_unobserved_outputs():
    def both(x, a, b):
        return {"extra": a + 0 * x, "y": 3 + line(x, a, b)}

    data = line_data() | {"label": np.arange(12)}
    data["y"] = data["y"] + 3
    shared = {"inputs": ["x"], "test": "label"}
    plain = line_study(
        data={"table": data, **shared}, simulator=lambda x, a, b: 3 + line(x, a, b), **QUICK
    )
    logged = plain.changed(
        data={"table": {name: column[::-1] for name, column in data.items()}, **shared},
        outputs={"extra": {"observed": False}, "y": {"noise": 0.08, "transform": "log"}},
        simulator=both,
        parameters={name: {"normal": [0, 1], "bounds": [-0.9, 2]} for name in "ab"},
    )
    comparison = compare([logged, plain])
    assert verdicts(comparison) == {"study-1": "tied", "study-2": "tied"}
    found = comparison.predict({"x": [0.0, 2.0]}, weights="evidence")
    assert list(found["output"]) == ["y", "y"]
    assert list(found["mean"]) == pytest.approx([4, 3], abs=0.3)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"table": line_data(seed=1)}, "only first has y = .*, x = 0 in test 1"),
        ({"table": line_data() | {"x": np.arange(12.0)}}, "measurements of first and second"),
        ({"table": {k: np.append(v, 5) for k, v in line_data().items()}}, "only second has"),
        ({"validation": {"holdout": [2]}}, "held-out tests"),
    ],
)
def test_rivals_on_other_measurements_are_refused(tables, message):
    with pytest.raises(InputError, match=message):
        compare({"first": line_study(simulator=never), "second": line_study(**tables)})


def test_bad_requests_are_refused_before_any_run():
    study = line_study(simulator=never)
    for arguments, kinds, message in [
        (study, "koh,embeded", "Did you mean 'embedded'"),
        (study, [], "not a kind"),
        (study, "modular", "needs its nominal"),
        ([study], None, "two or more"),
        ([study, study], ["koh", "none"], "each fitted once"),
        ({"../up": study, "b": study}, None, "cannot name a folder"),
        ({"B": study, "b": study}, None, "letter case"),
        ([study, line_study(simulator=lambda x, a: a)], None, "'b'"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(arguments, kinds=kinds)
    assert {x.method.kind for x in rivals([study, study], ["koh"]).studies.values()} == {"koh"}


def test_kinds_that_do_not_apply_are_left_out_with_a_reason():
    entries = treatments(line_study(), None)
    assert list(entries.studies) == ["koh", "embedded", "none"]
    assert "nominal" in entries.left_out["modular"]
    assert "one measurement" in entries.left_out["hierarchical"]
    assert list(treatments(line_study(), ["hierarchical"]).studies) == ["hierarchical"]
    assert "no input" in treatments(line_study(data={"table": line_data()}), None).left_out["koh"]


def test_groups_keep_their_tests_apart_under_every_kind(tmp_path):
    x, lab = np.tile([0.0, 1.0], 4), np.repeat(list("pqrs"), 2)
    table = {"x": x, "lab": lab, "y": line_data(8)["y"]}
    method = {"kind": "hierarchical", "group": "lab", "parameters": ["a"]}
    study = line_study(table, model_error=method, validation={"holdout": [7, 8]}, **QUICK)
    comparison = compare(study, kinds="hierarchical,none", out=tmp_path / "out")
    assert comparison.summary["scored"] == {"tests": 2, "held_out": True}
    assert load(tmp_path / "out/none").study.data.labels == study.data.labels
    assert treatments(study, None).studies["embedded"].method.parameters == ("a",)


def test_model_error_rejects_none_and_a_failure_sinks_nothing(monkeypatch):
    break_kind(monkeypatch, "embedded")
    data = line_data(16)
    data["y"] = data["y"] + 1.3 * np.sin(5 * data["x"])
    study = line_study(data, parameters=NOMINAL, **QUICK)
    comparison = compare(study)
    assert verdicts(comparison)["none"] == "rejected"
    assert comparison.summary["recommended"] == "koh"
    assert comparison.summary["failed"] == {"embedded": "LinAlgError: singular"}
    assert (
        comparison.results["none"].summary["parameters"] == calibrate(study).summary["parameters"]
    )
    with pytest.raises(InputError, match="log evidence"):
        comparison.weights("evidence")


def test_a_single_test_is_judged_by_its_evidence():
    data = line_data(16)
    data["y"] = data["y"] + 1.3 * np.sin(5 * data["x"])
    comparison = compare(line_study(data={"table": data, "along": "x"}, **QUICK), kinds="koh none")
    assert verdicts(comparison) == {"koh": "best", "none": "rejected"}
    assert comparison.summary["candidates"]["koh"]["score"] is None


def test_treatments_share_the_runs_even_if_the_widest_cannot_place_them(tmp_path, monkeypatch):
    break_kind(monkeypatch, "embedded")
    study = decay_study.written(tmp_path, emulator={"runs": 24}, validation={"holdout": [2]})
    comparison = compare(study, kinds="embedded,koh,none")
    first, second = (each.fit.emulations[""].runs for each in comparison.results.values())
    assert first == second
    started = decay_study.starts(tmp_path)
    assert len(started) == len(set(started)) <= 24 + 4 + 1


def test_saving_replaces_only_our_own_files(two_lines, tmp_path):
    out, straight = tmp_path / "out", two_lines.results["straight"]
    two_lines.save(out)
    (out / "bent/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"no candidate 'bend'. Did you mean 'bent'"):
        load_comparison(out, simulators={"bend": bent})
    again = load_comparison(out, simulators={"bent": bent})
    assert again.summary == two_lines.summary
    pd.testing.assert_frame_equal(again.predict({"x": [1]}), two_lines.predict({"x": [1]}))
    straight.save(out / "bent")
    with pytest.raises(InputError, match="not those that were compared"):
        load_comparison(out)
    two_lines.save(out)
    compare(straight.study.changed(**QUICK), kinds="none", out=out)
    assert {x.name for x in out.iterdir()} == {"bent", "none", "comparison.json", "manifest.json"}
    assert [each.name for each in (out / "bent").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", ["comparison.json", "manifest.json", "koh", "koh/samples.csv"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        compare(line_study(simulator=never), out=tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_runs_results_are_not_replaced(two_lines, tmp_path):
    two_lines.results["straight"].save(tmp_path)
    with pytest.raises(InputError, match="other results"):
        two_lines.save(tmp_path)
    with pytest.raises(InputError, match="no comparison"):
        load_comparison(tmp_path)


def test_the_commands_rank_rivals_and_average_them(tmp_path):
    pd.DataFrame(line_data(noise=0.03)).to_csv(tmp_path / "data.csv", index=False)
    for name, power in (("right", 1), ("wrong", 3)):
        (tmp_path / f"{name}.py").write_text(f"def f(x, a, b):\n    return a + b * x**{power}\n")
        (tmp_path / f"{name}.toml").write_text(
            f"""parameters = {{ a = {{ normal = [0, 1] }}, b = {{ normal = [0, 1] }} }}
            data = {{ file = "data.csv", inputs = ["x"] }}
            outputs = {{ y = {{ noise = 0.03 }} }}
            simulator = {{ function = "{name}.py:f", calling = "numpy" }}
            sampler = {{ ess = 200 }}"""
        )
    done = CliRunner().invoke(app, ["compare", "wrong.toml", "right.toml", "--kinds", "none"])
    assert done.exit_code == 0
    assert "wrong is rejected" in done.stdout
    assert (tmp_path / "comparison/right/report.html").exists()
    assert (
        json.loads((tmp_path / "comparison/comparison.json").read_text())["recommended"] == "right"
    )
    (tmp_path / "new.csv").write_text("x\n4\n")
    done = CliRunner().invoke(app, ["average", "comparison", "--at", "new.csv"])
    assert pd.read_csv(io.StringIO(done.stdout))["mean"][0] == pytest.approx(-1, abs=0.15)
    assert "extrapolation" in done.stderr

    stuck = (tmp_path / "right.toml").read_text().replace("ess = 200", "ess = 900, max_draws = 100")
    (tmp_path / "right.toml").write_text(stuck)
    done = CliRunner().invoke(
        app, ["compare", "right.toml", "--kinds", "none,modular", "--no-report"]
    )
    assert done.exit_code == 3
    assert (tmp_path / "comparison/none/summary.json").exists()
    assert not (tmp_path / "comparison/none/report.html").exists()
    assert "modular is left out" in done.stdout
    assert "Nothing converged" in done.stdout
