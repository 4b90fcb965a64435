import numpy as np
import pytest
from scipy import optimize, stats

from calibrant.analysis.comparison.average import mixture
from calibrant.analysis.comparison.scores import Scores, Total, stacking_weights
from calibrant.analysis.comparison.verdict import Candidate, Ranking, advise

JITTER = np.resize([1.0, -1.0], 20)


def scores(log_density, test=None):
    test = np.arange(len(log_density)) if test is None else test
    return Scores(np.asarray(log_density, dtype=float), test, 0.95)


def candidate(kind, score, evidence=np.nan, jitter=0.0, converged=True):
    return Candidate(kind, kind, scores(score / 20 + jitter * JITTER), converged, evidence, 0.05)


def judged(*candidates, unobserved=False, nested=True):
    ranking = Ranking(candidates, nested)
    return {x.name: ranking.verdict(x) for x in candidates}, advise(ranking, unobserved)


def test_a_gap_is_a_paired_t_test():
    rng = np.random.default_rng(0)
    for count in (2, 3, 8, 40):
        first = rng.normal(0, 100, count)
        second = first + rng.normal(-5, 10, count)
        gap = scores(second).behind(scores(first))
        interval = stats.ttest_rel(first, second).confidence_interval()
        assert (gap.value - gap.margin, gap.value + gap.margin) == pytest.approx(
            count * np.array(interval)
        )


def test_rows_that_share_an_error_do_not_make_false_winners():
    rng, test = np.random.default_rng(0), np.repeat(np.arange(6), 30)
    level = scores(np.zeros(len(test)), test)
    draws = (rng.normal(size=6)[test] + rng.normal(0, 0.3, len(test)) for _ in range(2000))
    false = np.mean([scores(each, test).behind(level).clear for each in draws])
    assert false == pytest.approx(0.025, abs=0.012)


def test_a_small_gap_or_a_single_test_decides_nothing():
    assert not Total.of(np.full(100, 0.03)).clear
    assert not Total.of(np.array([1000.0])).clear
    assert Total.of(np.full(100, 0.05)).clear


def test_scores_do_not_depend_on_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    scored = {key: rng.normal(size=30) for key in ("measured", "log_density", "q025", "q975")}
    scored |= {"test": rng.choice(["1", "2", "10"], 30), "output": rng.choice(["y", "z"], 30)}
    order = rng.permutation(30)
    first, second = Scores.of(scored), Scores.of({k: v[order] for k, v in scored.items()})
    assert np.array_equal(first.log_density, second.log_density)
    assert first.by_test[0] == pytest.approx(scored["log_density"][scored["test"] == "1"].sum())


@pytest.mark.parametrize("seed", range(5))
def test_stacking_finds_the_best_mixture(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(rng.choice([-1, 1], 200, p=[0.3, 0.7]))
    log_density = stats.norm.logpdf(y, [[-1], [1], [30]])
    best = optimize.minimize_scalar(
        lambda w: -np.log([w, 1 - w] @ np.exp(log_density[:2])).sum(), bounds=(0, 1)
    ).x
    assert stacking_weights(log_density - 1e4) == pytest.approx([best, 1 - best, 0], abs=1e-4)


def test_stacking_keeps_a_forecast_that_alone_explains_one_measurement():
    log_density = np.where(np.arange(5000) == 0, [[-900], [0]], [[0], [-900]])
    assert stacking_weights(log_density)[1] == pytest.approx(1 / 5000)


@pytest.mark.parametrize(
    ("laws", "logs", "tolerance"),
    [
        ((stats.norm(0, 1), stats.norm(3, 0.2)), (False, False), 1e-4),
        ((stats.lognorm(1.5), stats.norm(5, 4)), (True, False), 1e-4),
        ((stats.gamma(4), stats.t(8, 5, 2)), (False, False), 0.15),
    ],
)
@pytest.mark.parametrize("share", [0.02, 0.3, 0.9, 1])
def test_a_mixture_has_its_closed_form_moments_and_quantiles(laws, logs, tolerance, share):
    weights = np.array([share, 1 - share])
    rows = [(x.mean(), 0.6 * x.std(), 0.8 * x.std(), *x.ppf([0.025, 0.975])) for x in laws]
    names = ("mean", "sd_posterior", "sd_noise", "q025", "q975")
    figures = dict(zip(names, np.transpose(rows)[..., None], strict=True))
    mixed = {k: v.item() for k, v in mixture(figures, np.array(logs)[:, None], weights).items()}
    mean, square = (weights @ [x.moment(order) for x in laws] for order in (1, 2))
    assert (mixed["mean"], mixed["sd"] ** 2) == pytest.approx((mean, square - mean**2))
    for name, level in (("q025", 0.025), ("q975", 0.975)):
        exact = optimize.brentq(lambda y, p: weights @ [x.cdf(y) for x in laws] - p, -99, 99, level)
        assert mixed[name] == pytest.approx(exact, abs=tolerance * mixed["sd"])


def test_a_mixture_of_certain_predictions_spans_them():
    values = np.array([[1.0], [3.0]])
    figures = {"mean": values, "sd_noise": 0 * values, "q025": values, "q975": values}
    mixed = mixture(figures, np.zeros((2, 1), dtype=bool), np.array([0.5, 0.5]))
    assert np.ravel([mixed[key] for key in ("sd_between", "q025", "q975")]) == pytest.approx(
        [1, 1, 3]
    )


def test_a_tie_goes_to_a_kind_that_allows_for_model_error():
    verdicts, advice = judged(
        candidate("none", 3, 2), candidate("modular", 2), candidate("koh", 0, 0)
    )
    assert set(verdicts.values()) == {"tied"}
    assert advice.name == "koh"
    assert "A tie between none, modular and koh" in advice.reason


@pytest.mark.parametrize("kind", ["none", "modular"])
def test_scores_alone_never_recommend_an_unguarded_kind(kind):
    verdicts, advice = judged(candidate(kind, 50), candidate("koh", 0), candidate("embedded", -50))
    assert (verdicts[kind], advice.name) == ("best", "koh")
    assert judged(candidate(kind, 50))[1].name is None


def test_none_is_recommended_only_if_the_evidence_agrees():
    assert judged(candidate("none", 50, 20), candidate("embedded", 0, 0))[1].name == "none"
    assert judged(candidate("none", 50, 2), candidate("embedded", 0, 0))[1].name == "embedded"


def test_evidence_rejects_none_and_only_breaks_ties_among_the_others():
    verdicts, advice = judged(
        candidate("none", 1, 0), candidate("koh", 0, 20), candidate("hierarchical", -1, 40)
    )
    assert verdicts == {"none": "rejected", "koh": "tied", "hierarchical": "tied"}
    assert advice.name == "hierarchical"


def test_an_unobserved_output_counts_against_koh_in_a_tie():
    both = candidate("koh", 5, 30), candidate("embedded", 0, 0, jitter=2)
    assert judged(*both)[1].name == "koh"
    assert judged(*both, unobserved=True)[1].name == "embedded"


def test_an_unconverged_fit_neither_wins_nor_rejects():
    stuck = candidate("embedded", 99, 99, converged=False)
    others = candidate("koh", 0, 0), candidate("none", 0, 0)
    verdicts, advice = judged(stuck, *others)
    assert verdicts == {"embedded": "unconverged", "koh": "tied", "none": "tied"}
    assert advice.name == "koh"
    assert stuck not in Ranking([stuck, *others], nested=True).stacking
    assert judged(stuck)[1].name is None


def test_evidence_rejects_no_rival_simulator():
    verdicts, advice = judged(candidate("none", 1, 0), candidate("koh", 0, 20), nested=False)
    assert (set(verdicts.values()), advice.name) == ({"tied"}, "koh")
