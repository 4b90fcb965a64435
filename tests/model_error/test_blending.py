"""Many rows from the full runs of a few, held to the same rows with every run made."""

import os
import threading

import numpy as np
import pytest
from scipy.stats import kstest, truncnorm
from studies import line_data, line_study

from calibrant.model_error import blending
from calibrant.numerics.quadrature import even_rule
from calibrant.numerics.skeleton import skeleton
from calibrant.progress import SILENT
from calibrant.results.prediction import FIGURES, predict
from calibrant.results.queries import NewTests
from calibrant.workflow.setup import opened
from calibrant.workflow.waves import make_runs

X = np.linspace(0.01, 2, 600)
THETA = np.random.default_rng(0).normal(0, 0.3, (4000, 2))
EMBEDDED = {"kind": "embedded", "parameters": ["a", "b"]}


def curve(x, a, b):
    return 1 + a + np.exp(0.3 * b * x) / (1 + 0.1 * a * a * x)


@pytest.fixture
def made(tmp_path):
    """A study and its treatment, which needs no posterior."""

    def make(function=curve, **tables):
        study = line_study(simulator={"function": function, "calling": "numpy"}, **tables)
        with opened(study, tmp_path, SILENT) as setup:
            setup.prepare()
            make_runs(setup)
            return study, setup.treatment()

    return make


@pytest.fixture
def query_of(made):
    def query(function):
        study, treatment = made(function)
        return NewTests.of(study.source(None), {"x": X}).query(treatment, np.arange(len(X)))

    return query


def figures(study, treatment, inputs, draws=600):
    z = np.random.default_rng(0).normal(0, 0.3, (draws, len(treatment.names)))
    new = NewTests.of(study.source(None), inputs, treatment.known_groups)
    columns = predict(study, treatment, treatment.values(z), new, noise=True).columns
    return np.array([columns[name] for name in FIGURES])


def test_a_skeleton_has_the_rank_of_its_matrix_and_carries_on_to_further_rows():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(90, 5)) @ rng.normal(size=(5, 70)) * np.geomspace(1e-6, 1e6, 70)
    allowed = 1e-6 * np.linalg.norm(matrix[:30], axis=0)
    found = skeleton(matrix[:30], allowed, most=5)
    rebuilt = found.basis(matrix[:, found.columns]).T @ found.weights
    assert (np.abs(rebuilt - matrix) < allowed).all()
    assert skeleton(matrix[:30], allowed, most=4) is None


@pytest.mark.parametrize(
    "function",
    [
        curve,
        lambda x, a, b: 1e6 + 1e-3 * curve(x, a, b),
        lambda x, a, b: x + 0 * a,
        lambda x, a, b: curve(x, a, b) + 50 * (x == X[7]) * np.sin(40 * a * b),
        lambda x, a, b: curve(x, a, b) + 50 * (x == X[7]) * (a + 2 * b > 2),
    ],
    ids=["smooth", "offset", "constant", "one rough row", "one row's cliff in a tail"],
)
def test_a_blend_gives_every_run_for_a_fraction_of_them(function, query_of):
    query = query_of(function)
    calls = query.predictors[""].calls
    before, blend = calls.made, blending.means(query, THETA)
    assert calls.made - before < 0.2 * len(THETA) * len(X)
    exact = query.marginals(THETA)[0]
    assert (np.abs(blend.at() - exact) <= 0.003 * exact.std(axis=0) + 1e-12).all()


def test_a_skewed_output_keeps_the_digits_of_its_short_tail(query_of):
    query = query_of(lambda x, a, b: np.exp(4 * a * x + b))
    blended, exact = blending.means(query, THETA).at(), query.marginals(THETA)[0]
    assert np.quantile(blended, 0.025, axis=0) == pytest.approx(
        np.quantile(exact, 0.025, axis=0), rel=0.003
    )


def test_a_spread_in_the_last_digits_is_not_lost(query_of):
    query = query_of(lambda x, a, b: 9.19e9 + 1e-3 * curve(x, a, b))
    blend, exact = blending.means(query, THETA), query.marginals(THETA)[0]
    assert blend is None or (np.abs(blend.at() - exact) <= 0.01 * exact.std(axis=0)).all()


def test_rows_that_jump_alike_in_the_probe_are_not_taken_for_one(query_of):
    """Two rows ignite, at thresholds that no probed vector lies between."""
    probed = np.sort(THETA[blending._probe(THETA, blending.PROBES), 0])
    probed = probed[np.abs(probed) < 0.1]
    gap = np.argmax(np.diff(probed))
    first, second = np.linspace(probed[gap], probed[gap + 1], 4)[1:3]

    def ignites(x, a, b):
        return a + b * x + 20 * ((x == X[-1]) * (a > first) + (x == X[-2]) * (a > second))

    assert blending.means(query_of(ignites), THETA) is None


def test_the_probe_sees_every_part_of_evenly_spread_germs():
    germs = even_rule("legendre", 1, 5000).nodes
    counts, _ = np.histogram(germs[blending._probe(germs, blending.PROBES)], 20, (-1, 1))
    assert counts.min() > blending.PROBES / 20 / 3


def spiked(x, a, b):
    """At one vector that the probe leaves out, in every other row."""
    unprobed = np.setdiff1d(np.arange(len(THETA)), blending._probe(THETA, blending.PROBES))[0]
    return curve(x, a, b) + 10 * (a == THETA[unprobed, 0]) * np.sin(300 * x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: np.abs(3 * a + 1 - x) + b,
        lambda x, a, b: np.sqrt(a + 0.9) * x + b,
        spiked,
    ],
    ids=["a moving kink", "failed runs", "a spike"],
)
def test_there_is_no_blend_where_the_sums_do_not_hold(function, query_of):
    assert blending.means(query_of(function), THETA) is None


CASES = {
    "embedded": {"model_error": EMBEDDED},
    "truncated": {
        "model_error": EMBEDDED,
        "parameters": {"a": {"uniform": [-1, 1]}, "b": {"normal": [0, 1]}},
    },
    "log": {
        "model_error": EMBEDDED,
        "function": lambda x, a, b: 1 + np.exp(0.2 * (a + b * x)),
        "table": {"x": X[::50], "y": 2 + X[::50]},
        "outputs": {"y": {"noise": "infer", "transform": "log"}},
    },
    "varying": {"model_error": EMBEDDED | {"varies_with": ["x"]}},
    "hierarchical": {"model_error": "hierarchical"},
    "relative noise": {
        "model_error": {"kind": "hierarchical", "parameters": ["b"]},
        "outputs": {"y": {"noise": {"relative": 0.1, "floor": 0.1}}},
    },
    "emulated": {"emulator": {"kind": "gp", "runs": 40, "design": "lhs"}},
    "emulated groups": {
        "model_error": {"kind": "hierarchical", "parameters": ["b"]},
        "emulator": {"kind": "gp", "runs": 40, "design": "lhs"},
    },
}


@pytest.mark.parametrize("case", CASES)
def test_predictions_are_those_of_every_run(case, made, monkeypatch):
    study, treatment = made(**CASES[case])
    blends, blend = [], blending._blend
    monkeypatch.setattr(blending, "_blend", lambda *x: blends.append(blend(*x)) or blends[-1])
    blended = figures(study, treatment, {"x": X})
    assert any(blends)
    alone = figures(study, treatment, {"x": X[::30]})
    assert (np.abs(blended[:, ::30] - alone) < 0.002 * alone[1]).all()


@pytest.mark.parametrize("case", ["embedded", "varying", "hierarchical"])
def test_a_single_draw_is_blended_as_well(case, made):
    study, treatment = made(**CASES[case])
    blended, alone = (figures(study, treatment, {"x": x}, draws=1) for x in (X, X[::30]))
    assert (np.abs(blended[:, ::30] - alone) < 0.002 * alone[1]).all()


def test_germs_that_pass_a_bound_in_some_tests_are_redrawn_there_alone(made):
    """With δ = (0.3 + 0.2 s) ξ and s from -1 to 1, the output is a truncated Gaussian."""
    study, treatment = made(
        lambda x, a: a + x,
        parameters={"a": {"uniform": [-1, 1]}},
        model_error={"kind": "embedded", "varies_with": ["x"]},
    )
    query = NewTests.of(study.source(None), {"x": X}).query(treatment, np.arange(len(X)))
    values, sd = np.tile([0.3, 0.3, 0.2], (500, 1)), 0.3 + 0.2 * (X - 1)
    true = truncnorm(-1.3 / sd, 0.7 / sd, 0.3 + X, sd)
    before = query.predictors[""].calls.made
    mean, variance, _ = treatment.predict(values, query)
    assert query.predictors[""].calls.made - before < 0.2 * 128 * len(values) * len(X)
    # The rule has 128 nodes, and the outermost is redrawn whole or not at all, from 2.7 sds.
    assert (np.abs(mean.mean(axis=0) - true.mean()) < 2.7 / 128 * sd).all()
    assert (np.abs(variance.mean(axis=0) - true.var()) < 2.7**2 / 128 * sd**2).all()
    few = treatment.predict(values, query.only(np.arange(0, len(X), 30)))
    assert (np.abs(mean[:, ::30] - few.mean).mean(axis=0) < 0.03 * sd[::30]).all()
    assert variance[:, ::30].mean(axis=0) == pytest.approx(few.model_error.mean(axis=0), rel=0.005)
    scatter = treatment.scatter(values, query)
    assert (np.abs(scatter - X) <= 1).all()
    assert (np.abs(np.quantile(scatter, 0.975, axis=(0, 1)) - true.ppf(0.975)) < 0.08 * sd).all()


def test_tests_that_share_redraws_each_get_their_own_truncated_gaussian(made):
    """The last test's δ is so wide that one germ in seven fits no redraw, and is swept."""
    _, treatment = made(
        lambda x, a: a + x,
        parameters={"a": {"uniform": [-1, 1]}},
        model_error={"kind": "embedded", "varies_with": ["x"]},
    )
    rng, slopes = np.random.default_rng(0), np.array([-1, 0, 2, 60])
    shapes, germs = np.column_stack([np.ones(4), slopes]), rng.normal(size=(4000, 1))
    offsets = treatment.expansion.truncated(np.array([[0.3, 0.3, 0.2]]), germs, shapes, rng)
    assert (np.abs(0.3 + offsets) < 1).all()
    for drawn, sd in zip(offsets[0, :, :3, 0].T, 0.3 + 0.2 * slopes[:3], strict=True):
        assert kstest(drawn, truncnorm(-1.3 / sd, 0.7 / sd, 0, sd).cdf).pvalue > 1e-3
    unmoved = (offsets[0, :, 3] == 0).mean()
    assert unmoved == pytest.approx((1 - 2 / (12.3 * np.sqrt(2 * np.pi))) ** 41, abs=0.015)


def test_known_groups_may_stand_among_new_ones(made):
    table = line_data() | {"lab": list("ABC") * 4}
    study, treatment = made(table=table, model_error={"kind": "hierarchical", "group": "lab"})
    labs = np.where((np.arange(len(X)) % 7 == 0) | (X < 0.5), "B", "")
    mixed = figures(study, treatment, {"x": X, "lab": labs})
    for lab in ("B", ""):
        rows = np.flatnonzero(labs == lab)[::20]
        alone = figures(study, treatment, {"x": X[rows], "lab": labs[rows]})
        assert (np.abs(mixed[:, rows] - alone) < 0.002 * alone[1]).all()


@pytest.mark.parametrize("model_error", ["koh", EMBEDDED])
def test_cores_change_no_digit_and_no_thread_runs_the_function(model_error, made, monkeypatch):
    threads = set()

    def watched(x, a, b):
        threads.add(threading.get_ident())
        return curve(x, a, b)

    study, treatment = made(watched, model_error=model_error)
    threads.clear()

    def with_cores(cores):
        monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
        return figures(study, treatment, {"x": np.linspace(0, 2, 2300)})

    np.testing.assert_array_equal(with_cores(3), with_cores(1))
    assert threads == {threading.get_ident()}
