import numpy as np
import pytest
from SALib.analyze import morris as salib_morris
from SALib.analyze import sobol as salib_sobol
from SALib.sample import morris as morris_sample
from SALib.sample import sobol as sobol_sample

from calibrant.errors import InputError
from calibrant.screening import Morris, local, morris, sobol
from calibrant.screening.trajectories import elementary_effects

BOUNDS = [[-np.pi, np.pi]] * 3
PROBLEM = {"num_vars": 3, "names": ["a", "b", "c"], "bounds": BOUNDS}
PARTS = np.array([(1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225])
FIRST = np.array([PARTS[0], PARTS[1], 0]) / PARTS.sum()
TOTAL = np.array([PARTS[0] + PARTS[2], PARTS[1], PARTS[2]]) / PARTS.sum()


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def curved(x):
    return x[:, 0] * x[:, 1] + x[:, 2] ** 2


def holds(estimate, truth):
    return (estimate.low <= truth) & (truth <= estimate.high)


def test_sobol_matches_the_closed_form_and_salib():
    ours = sobol(ishigami, BOUNDS, 2**14)
    values = ishigami(sobol_sample.sample(PROBLEM, 2**13, calc_second_order=False, seed=1))
    theirs = salib_sobol.analyze(PROBLEM, values, calc_second_order=False, num_resamples=2)
    for first, total in (FIRST, TOTAL), (theirs["S1"], theirs["ST"]):
        assert ours.first.value == pytest.approx(first, abs=0.01)
        assert ours.total.value == pytest.approx(total, abs=0.01)


def test_morris_equals_salib_on_its_design():
    x = morris_sample.sample(PROBLEM, 30, num_levels=4, seed=1)
    theirs = salib_morris.analyze(PROBLEM, x, ishigami(x), num_levels=4)
    unit = (x.reshape(30, 4, 3) + np.pi) / (2 * np.pi)
    ours = Morris.of(elementary_effects(unit, ishigami(x).reshape(30, 4)))
    assert ours.mu.value == pytest.approx(np.array(theirs["mu"]))
    assert ours.mu_star.value == pytest.approx(np.array(theirs["mu_star"]))
    assert ours.sigma == pytest.approx(np.array(theirs["sigma"]))


def test_morris_intervals_cover_at_their_rate():
    # On the unit box the effects are x1, x0, and the sum of both ends of a step.
    results = [morris(curved, [[0, 1]] * 3, 20, seed) for seed in range(400)]
    for measure in "mu", "mu_star":
        covered = np.mean([holds(getattr(each, measure), [0.5, 0.5, 1]) for each in results])
        assert 0.93 < covered < 0.97


@pytest.mark.parametrize(("samples", "trials"), [(63, 400), (256, 100)])
def test_sobol_intervals_cover_at_their_rate(samples, trials):
    results = [sobol(ishigami, BOUNDS, samples, seed) for seed in range(trials)]
    covered = np.mean([[holds(r.first, FIRST), holds(r.total, TOTAL)] for r in results])
    assert 0.91 < covered < 0.985


def test_sobol_ignores_offset_and_unit_of_each_output():
    result = sobol(lambda x: np.c_[ishigami(x), 1e6 + 1e-2 * ishigami(x), 0 * x[:, 0]], BOUNDS, 50)
    for index in result:
        assert index.value[:, 1] == pytest.approx(index.value[:, 0], abs=1e-6)
        assert not index.value[:, 2].any()


def test_failures_leave_the_indices_of_the_region_that_works():
    def failing(x):
        return np.where(x[:, 0] > 0.5, np.nan, 2 * x[:, 0] + x[:, 1])

    result = sobol(failing, [[0, 1]] * 3, 2**12)
    for index in result:
        assert index.value == pytest.approx([0.5, 0.5, 0], abs=0.03)
    effects = morris(failing, [[0, 1]] * 3, 30).mu.value
    assert np.isnan(effects[0])
    assert effects[1:] == pytest.approx([1, 0])


def test_local_slopes_stay_within_the_bounds():
    def inside(x):
        assert ((x >= 0) & (x <= 2)).all()
        return curved(x)

    assert local(inside, [[0, 2]] * 3, [2, 0, 1]) == pytest.approx([0, 4, 4], abs=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sobol(curved, [0, 1]),
        lambda: sobol(curved, [[1, 0]] * 3),
        lambda: morris(curved, [[0, np.inf]] * 3),
        lambda: morris(curved, BOUNDS, 1),
        lambda: morris(np.sum, BOUNDS),
        lambda: local(curved, BOUNDS, [0, 0, 9]),
        lambda: local(curved, BOUNDS, [0, 0, 0], step=0),
        lambda: sobol(ishigami, BOUNDS, samples=1e3),
        lambda: morris(ishigami, BOUNDS, trajectories=2.5),
        lambda: morris(ishigami, [[0, 1], [0]]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(InputError):
        call()


def test_a_count_may_be_numpys():
    first = sobol(ishigami, BOUNDS, samples=np.int64(64)).first
    np.testing.assert_array_equal(first, sobol(ishigami, BOUNDS, samples=64).first)
