import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from calibrant.adaptive import sizes
from calibrant.adaptive.reuse import admissible, substitute
from calibrant.data.conditions import Test
from calibrant.parameters import Continuous, Parameter, Parameters
from calibrant.runs import Run
from calibrant.workflow.training import spread_runs

PARAMETERS = Parameters(tuple(Parameter(name, Continuous(0, 1), 0.5) for name in "ab"), {"g": 9.8})
TESTS = [Test(label, {"x": float(label)}) for label in range(3)]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 30), st.integers(0, 30), st.integers(0, 10))
def test_substitution_keeps_each_tests_share_and_repeats_nothing(count, available, room):
    rng = np.random.default_rng([count, available])
    planned, stored = (spread_runs(TESTS, PARAMETERS, n, rng) for n in (count, available))
    runs = substitute(planned, stored, PARAMETERS, room, rng)
    assert [run.test for run in runs[:count]] == [run.test for run in planned]
    assert len({id(run) for run in runs}) == len(runs) <= count + room
    assert all(run in stored for run in runs[count:])
    assert substitute(planned, stored + planned, PARAMETERS, 0, rng) == planned


def test_only_runs_of_the_same_model_within_the_priors_are_admitted():
    good = {"a": 0.0, "b": 1.0, "g": 9.8}
    bad = [good | {"a": 1.1}, good | {"g": 9.7}, good | {"c": 1.0}, {"a": 0.5, "b": 0.5}]
    assert admissible([Run(TESTS[0], each) for each in [*bad, good]], PARAMETERS) == [
        Run(TESTS[0], good)
    ]


def test_few_runs_still_reach_every_category_and_extreme():
    kinds = ["rare" if i == 17 else "common" for i in range(40)]
    tests = [Test(i, {"x": float(i % 23), "kind": kind}) for i, kind in enumerate(kinds)]
    runs = spread_runs(tests, PARAMETERS, 6, np.random.default_rng(0))
    assert len({run.test.label for run in runs}) == 6
    assert {run.test.inputs["kind"] for run in runs} == {"rare", "common"}
    assert {0, 22} <= {run.test.inputs["x"] for run in runs}


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 900), st.integers(1, 64))
def test_waves_fill_the_workers_within_the_budget(made, workers):
    assert sizes.next_wave(made, 2000, workers) % workers == 0
    assert 0 < sizes.next_wave(made, made + 5, workers) <= 5
    assert len({sizes.next_wave(made, 2000, each) for each in (1, 2, 4, 8)}) == 1
