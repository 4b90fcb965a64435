"""What the report says, and whether it is true."""

import hashlib
import html
import re
import sys
import tomllib
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
import report_studies as made
from report_studies import X, Y
from scipy import stats
from studies import conjugate, design, line_study, write_line_study

from calibrant import InputError, Study, calibrate
from calibrant.report.axes import Whole
from calibrant.report.page import page
from calibrant.report.study_text import study_text
from calibrant.results import plots
from calibrant.results.report import material

ALWAYS = {"posterior", "predictions", "residuals", "budget", "information", "sampler"}


@pytest.mark.parametrize(
    ("make", "further", "words"),
    [
        (made.modular, {"pairs", "coverage", "allocation", "emulator"}, "2 held out"),
        (made.hierarchical, {"pairs", "coverage", "groups"}, "a (new group)"),
        (made.embedded, {"pairs", "coverage"}, "b (λ + δ)"),
        (made.two_sets, {"pairs", "coverage"}, "from 2 data sets"),
        (made.single_test, set(), "600 of 20,000 measurements"),
    ],
)
def test_each_kind_of_study_gets_its_own_sections(make, further, words):
    text, faults = page(material(make()))
    assert faults == []
    sections = set(re.findall(r'<section id="(\w+)"', text)) - {"findings"}
    assert sections == ALWAYS | further | {"distributions", "reproduce"}
    assert words in text
    assert not re.search(r"\b(nan|None)\b", text)
    assert len(text) < 600_000


def test_two_hundred_parameters_are_all_listed_and_few_are_drawn():
    base, names = material(made.plain()), [f"p{i}" for i in range(200)]
    chains = dict(zip(names, np.random.default_rng(0).normal(size=(200, 4, 300)), strict=True))
    chains["p150"] += chains["p70"] ** 2  # uncorrelated, yet the only dependent pair

    def widened(node):
        if isinstance(node, dict) and "a" in node:
            return dict.fromkeys(names, node["a"])
        return {key: widened(x) for key, x in node.items()} if isinstance(node, dict) else node

    finding = {"code": "at_bound", "subject": "p199", "message": "Widen it."}
    wide = replace(
        base,
        study=line_study(parameters={name: {"normal": [0, 9]} for name in names}),
        summary=widened(base.summary) | {"findings": [finding]},
        chains=chains,
        draws={name: each.ravel() for name, each in chains.items()},
    )
    text, faults = page(wide)
    assert faults == []
    assert all(f'<th scope="row">{name}</th>' in text for name in names)
    assert "<b>p199</b>" in text
    assert re.search(r"<b>(p\d+ against .*?)</b>", text)[1] == "p150 against p70"
    assert len(text) < 1_000_000


def test_bands_and_budget_are_those_of_the_closed_form():
    exhibits, matrix = made.plain().exhibits, 2 * design(X)  # the priors' sd is 2
    mean, covariance = conjugate(matrix, Y, 0.01 * np.eye(len(X)))
    variance = np.einsum("ij,jk,ik->i", matrix, covariance, matrix)
    shown, reach = exhibits["predictions"]["y"], 1.96 * np.sqrt(variance + 0.01)
    np.testing.assert_allclose(shown["nominal"], 0.3 + 0.3 * X)
    # Four standard errors of the mean of 200 draws.
    np.testing.assert_allclose(shown["q025"], matrix @ mean - reach, atol=0.02)
    np.testing.assert_allclose(shown["q975"], matrix @ mean + reach, atol=0.02)
    expected = {"posterior": variance.mean(), "model_error": 0, "emulator": 0, "noise": 0.01}
    assert exhibits["budget"]["y"] == pytest.approx(expected, rel=0.5)


def test_the_budget_is_for_a_new_group_and_covers_unobserved_outputs():
    result = made.hierarchical()
    spread = result.summary["model_error_parameters"]["a.spread"]
    expected = spread["mean"] ** 2 + spread["sd"] ** 2
    assert result.exhibits["budget"]["y"]["model_error"] == pytest.approx(expected, rel=0.4)
    unseen = made.embedded().exhibits["budget"]["unseen"]
    assert unseen["model_error"] > 0
    assert unseen["noise"] == 0


def test_the_posterior_curve_is_a_density_around_the_estimate():
    figures = made.plain().summary["parameters"]["b"]
    x, density = plots.posterior(made.plain()).axes[1].lines[0].get_data()
    exact = stats.norm(figures["mean"], figures["sd"]).pdf(x)
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(np.abs(density - exact), x) < 0.15


def test_the_coverage_curve_passes_through_the_summarys_figure():
    level, share = plots.coverage(made.plain()).axes[0].lines[-1].get_data()
    assert np.interp(0.95, level, share) == pytest.approx(
        made.plain().summary["validation"]["y"]["coverage"]
    )


def test_figures_keep_clear_of_pyplot_and_of_the_users_settings():
    had_pyplot = "matplotlib.pyplot" in sys.modules
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = dict(dict.items(matplotlib.rcParams))  # a plain look-up would pick a backend
        for plot in (plots.pairs, plots.budget):
            assert plot(made.awkward())._repr_png_().startswith(b"\x89PNG")
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert ("matplotlib.pyplot" in sys.modules) == had_pyplot
    with pytest.raises(InputError, match="needs an emulator"):
        plots.emulator(made.plain())


def test_a_notebook_shows_the_answer_and_the_findings_as_text():
    result = made.awkward()
    shown = result._repr_html_()
    assert not re.search("<script|<img|</svg", shown)
    assert "</svg><img>" in html.unescape(shown)
    assert result.summary["findings"][0]["message"][:40] in html.unescape(shown)
    unconverged = replace(result, summary=result.summary | {"converged": False})
    assert "Do not rely" in unconverged._repr_html_()


def test_the_study_reads_back_and_the_digest_is_the_files(tmp_path):
    study = Study.from_file(write_line_study(tmp_path))
    record = calibrate(study).exhibits["provenance"]
    assert Study(study.file, **tomllib.loads(record["study"])).settings == study.settings
    digest = hashlib.sha256((tmp_path / "data.csv").read_bytes()).hexdigest()
    assert record["sources"][""]["bytes"] == digest
    (tmp_path / "data.csv").write_text("x,y\n1,2\n")
    stale = calibrate(study).exhibits["provenance"]["sources"][""]
    assert stale == record["sources"][""] | {"bytes": None}


@pytest.mark.parametrize(
    "simulator",
    [
        {"command": ["/home/SECRET/solve", "--key=SECRET"], "depends": ["/home/SECRET/mesh"]},
        {"umbridge": {"url": "http://localhost/SECRET", "config": {"key": "SECRET"}}},
    ],
)
def test_the_study_is_shown_without_secrets(simulator):
    execution = {"slurm": {"setup": ["export KEY=SECRET"]}}
    text = study_text(line_study(simulator=simulator, execution=execution))
    assert "SECRET" not in text
    assert tomllib.loads(text)["simulator"].keys() == simulator.keys()


def test_ticks_read_back_as_their_values():
    rng = np.random.default_rng(0)
    for _ in range(300):
        step = rng.choice([1, 2, 5]) * 10.0 ** rng.integers(-15, 15)
        ticks = step * (rng.integers(-3, 3) * 10 ** rng.integers(8) + np.arange(5))
        read = [float(text.replace("−", "-")) for text in Whole().format_ticks(ticks.tolist())]
        np.testing.assert_allclose(read, ticks, rtol=0, atol=1e-3 * step)
