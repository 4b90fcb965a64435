import numpy as np
import pytest
from running import TEST, runs_at, umbridge_server, ys

from calibrant.data.conditions import Test
from calibrant.errors import InputError, SimulatorError
from calibrant.execution import Execution, Runner
from calibrant.runs import Run
from calibrant.simulators import umbridge
from calibrant.simulators.umbridge import Umbridge, UmbridgeSimulator

pytest.importorskip("umbridge")


@pytest.fixture(scope="module")
def url():
    with umbridge_server() as address:
        yield address


def model(url, outputs=("y",), timeout=None, **keys):
    return UmbridgeSimulator(Umbridge(url=url, **keys), outputs, ["k"], timeout)


def test_failed_runs_are_told_from_good_ones(url, tmp_path):
    with Runner(model(url), Execution(), tmp_path) as runner:
        outcomes = runner.run(runs_at([1 / 3, -1, -2, 4]))
    assert ys(outcomes) == [2 / 3, None, None, 8]
    assert "status 500" in outcomes[1].reason
    assert "not finite" in outcomes[2].reason


def test_categories_and_the_grid_travel_in_the_config(url):
    test = Test(1, {"fuel": "abc", "x": 2.0}, {"t": np.array([0.0, 10.0])})
    assert model(url).run(Run(test, {"k": 1})).values["y"].tolist() == [5, 15]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "foward"}, "Did you mean 'forward'"),
        ({"arguments": ["k"]}, "takes 2 values, not these 1"),
        ({"arguments": ["x", "x"]}, "leaves out 'k'"),
        ({"outputs": ["y", "z"]}, "gives 1 values"),
    ],
)
def test_a_mismatch_is_named_before_any_run(url, keys, message):
    with pytest.raises(InputError, match=message):
        model(url, **keys).check([TEST], ["k"])


def test_a_slow_run_times_out_but_not_those_queued_behind_it(url, tmp_path):
    with Runner(model(url, timeout=0.4), Execution(workers=2), tmp_path) as runner:
        runner.run(runs_at([1]))
        outcomes = runner.run(runs_at([-3, 2, 3, 4]))
    assert ys(outcomes) == [None, 4, 6, 8]
    assert "timeout" in outcomes[0].reason


@pytest.mark.parametrize(("k", "message"), [(-4, "no longer answers"), (-5, "cannot be reached")])
def test_a_hung_or_dead_server_blames_no_point(tmp_path, monkeypatch, k, message):
    monkeypatch.setattr(umbridge, "_PAUSES", (0,))
    with umbridge_server() as url, Runner(model(url, timeout=0.3), Execution(), tmp_path) as runner:
        runner.run(runs_at([1]))
        with pytest.raises(SimulatorError, match=message):
            runner.run(runs_at([k]))
        assert (runner.stored(runs_at([1, k])), runner.tally.failed) == (1, 0)
