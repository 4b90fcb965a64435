import pytest


def test_ignored_model_error_becomes_noise_and_false_precision(case):
    figures = case("boiling")
    ignored, koh = figures["none"], figures["koh"]
    assert ignored["converged"]
    assert koh["converged"]
    assert "model_error_ignored" in ignored["findings"]
    assert koh["noise"] == pytest.approx(0.015, rel=0.25)  # what the stand-in was made with
    assert ignored["noise"] > 2 * koh["noise"]
    assert koh["parameters"]["onset"][1] > 2 * ignored["parameters"]["onset"][1]
    assert koh["held_out"]["coverage"] >= 0.85
