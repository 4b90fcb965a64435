import io

import numpy as np
import pandas as pd
import pytest
from studies import command, conjugate, design, line, line_data, line_study, write_line_study

from calibrant import Study, calibrate
from calibrant.analysis.expected_gain import expected_gain
from calibrant.results.next_experiment import rank_experiments


def test_a_linear_model_gives_the_closed_form(tmp_path):
    calibrate(Study.from_file(write_line_study(tmp_path))).save("results")
    (tmp_path / "at.csv").write_text("x\n1\n-1\n30\n3\n3\n")
    found = pd.read_csv(io.StringIO(command("next", "results", "--at", "at.csv").stdout))
    assert found[["x", "row", "rows"]].to_numpy().tolist() == [
        [30, 3, 1],
        [3, 4, 2],
        [-1, 2, 1],
        [1, 1, 1],
    ]
    data = line_data()
    before = conjugate(design(data["x"]), data["y"], 0.09 * np.eye(12))[1]
    for _, row in found.iterrows():
        matrix = design([row["x"]] * int(row["rows"]))
        after = np.linalg.inv(np.linalg.inv(before) + matrix.T @ matrix / 0.09)
        gain = np.log(np.linalg.det(before) / np.linalg.det(after)) / 2
        # Three standard errors of a variance from 1,000 draws.
        assert np.expm1(2 * row["gain"]) == pytest.approx(np.expm1(2 * gain), rel=0.14)
        ratios = np.sqrt(np.diag(after) / np.diag(before))
        assert row[["sd_ratio.a", "sd_ratio.b"]].tolist() == pytest.approx(ratios, rel=0.1)


def test_two_modes_can_be_told_apart_only_once():
    rng = np.random.default_rng(0)
    theta = rng.choice([-1.0, 1.0], (1000, 1))
    gain = expected_gain(theta, 50 * theta, 50 * theta, np.eye(1), rng)
    assert gain.nats == pytest.approx(np.log(2), abs=0.02)


def test_what_the_model_errors_unknowns_move_is_no_information():
    rng = np.random.default_rng(0)
    theta, other = rng.normal(size=(2, 2000, 1))
    gain = expected_gain(theta, theta, theta + 2 * other, np.eye(1), rng)
    assert gain.nats == pytest.approx(np.log(1 + 1 / 5) / 2, abs=0.025)


def test_repeats_share_an_embedded_error():
    x = np.linspace(1, 2, 20)
    result = calibrate(
        line_study(
            {"x": x, "y": np.random.default_rng(0).normal(0.5, 0.3, 20)},
            parameters={"a": {"normal": [0, 1]}, "b": {"value": 0}},
            outputs={"y": {"noise": 0.02}},
            model_error="embedded",
        )
    )
    found = rank_experiments(result, {"x": [1] + [2] * 30})
    signal = result.draws["a.centre"].var()
    exact = np.log1p(signal / np.mean(result.fit.values[:, 1] ** 2)) / 2
    assert found["gain"] == pytest.approx([exact, exact], rel=0.15)


@pytest.mark.parametrize("kind", ["koh", "modular"])
def test_repeats_share_a_discrepancy(kind):
    x = np.linspace(0, 2, 16)
    table = {"x": x, "y": line(x, 1, 1) + 0.3 * np.sin(5 * x)}
    parameters = {name: {"normal": [1, 1], "nominal": 1} for name in "ab"}
    result = calibrate(
        line_study(table, parameters=parameters, outputs={"y": {"noise": 0.02}}, model_error=kind)
    )
    once, often = (rank_experiments(result, {"x": [4] * count})["gain"][0] for count in (1, 30))
    parts = pd.DataFrame(result.predictions({"x": [4]}).columns).iloc[0]
    assert parts["sd_model_error"] > 5 * parts["sd_noise"]
    assert often == pytest.approx(once, rel=0.05)
    most = np.log1p(parts["sd_posterior"] ** 2 / parts["sd_model_error"] ** 2) / 2
    assert 0.5 * most < once < 1.1 * most
