from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from calibrant.emulators import GaussianProcess, gp, gp_solve
from calibrant.emulators.crowding import Crowd
from calibrant.emulators.kernel import Kernel
from calibrant.emulators.likelihood import Likelihood, pack, unpack
from calibrant.emulators.surrogate import Sample
from calibrant.errors import CalibrantError, InputError


def circuit(x):
    """The midpoint voltage of an output-transformerless push-pull circuit."""
    low, high = np.array([[50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300]])
    base1, base2, feedback, collector1, collector2, gain = (low + x * (high - low)).T
    load = gain * (collector2 + 9)
    driven = (12 * base2 / (base1 + base2) + 0.74) * load + 11.35 * feedback
    return (driven + 0.74 * feedback * load / collector1) / (load + feedback)


def saturating(x):
    return x[:, 0] / (0.15 + x[:, 1]) ** 0.5 + np.tanh(4 * x[:, 2] - 3 * x[:, 3]) * (1 + x[:, 4])


def kinked(x):
    return np.abs(x[:, 0] + x[:, 1] - 0.9) + x[:, 2] * x[:, 3]


def at_tests(rng, tests, count, parameters):
    return np.hstack([tests[np.arange(count) % len(tests)], rng.random((count, parameters))])


def matern(a, b):
    r = np.sqrt(7 * ((a[:, None] - b) ** 2).sum(-1))
    return (1 + r + 2 * r**2 / 5 + r**3 / 15) * np.exp(-r)


def textbook(kernel, x, y, new):
    def between(a, b):
        (a_inputs, a_theta), (b_inputs, b_theta) = kernel.place(a), kernel.place(b)
        return matern(a_inputs, b_inputs) * matern(a_theta, b_theta)

    cross = between(x, new)
    solved = np.linalg.solve(between(x, x) + kernel.nugget * np.eye(len(x)), cross)
    return y @ solved, between(new, new) + kernel.nugget * np.eye(len(new)) - cross.T @ solved


def given(x, y, kernel, amplitude=1.0):
    sample = Sample.of(x, y, kernel.inputs, box=[[0], [1]])
    return GaussianProcess.given(sample, kernel, amplitude)


def test_predictions_and_likelihood_match_scikit_learn():
    rng = np.random.default_rng(0)
    x, new = rng.random((40, 5)), rng.random((30, 5))
    y, kernel = saturating(x), Kernel(rng.uniform(0.5, 2, 5), np.zeros(5), 1e-4)

    def peer(variance):
        inner = Matern(kernel.lengths, nu=3.5) + WhiteKernel(kernel.nugget)
        options = {"alpha": 0, "optimizer": None, "normalize_y": True}
        return GaussianProcessRegressor(ConstantKernel(variance) * inner, **options).fit(x, y)

    expected = peer(1.5**2).predict(new, return_std=True)
    np.testing.assert_allclose(given(x, y, kernel, 1.5).predict(new), expected, rtol=1e-7)

    standard = (y - y.mean()) / y.std()
    profiled = peer(peer(1.0).alpha_ @ standard / len(y)).log_marginal_likelihood_value_
    penalty = np.sum((np.log(kernel.lengths / 1.5) / 1.5) ** 2) / 2
    loss = Likelihood(kernel, x, standard).loss - penalty + len(y) / 2 * np.log(2 * np.pi * np.e)
    assert -loss == pytest.approx(profiled)


@pytest.mark.parametrize("focused", [False, True])
@pytest.mark.parametrize("inputs", [0, 2])
def test_the_gradient_matches_finite_differences(inputs, focused):
    rng = np.random.default_rng(1)
    x = at_tests(rng, rng.random((5, inputs)), 40, 5 - inputs)
    y = saturating(x)
    kernel = Kernel(rng.uniform(0.5, 2, 5), np.append(rng.normal(size=4 - inputs), 0), 1e-3)
    if focused:
        kernel = replace(kernel, focus=rng.random((2, 5 - inputs)), blur=rng.random(5 - inputs))
    numeric = approx_fprime(pack(kernel), lambda h: Likelihood(unpack(h, kernel), x, y).loss, 1e-6)
    gradient, _ = Likelihood(kernel, x, y).derivatives()
    np.testing.assert_allclose(gradient, numeric, rtol=1e-3, atol=1e-3)


def test_leave_one_out_matches_brute_force():
    rng = np.random.default_rng(2)
    x = at_tests(rng, rng.random((4, 2)), 30, 3)
    y, kernel = saturating(x), Kernel(rng.uniform(0.5, 2, 5), rng.normal(size=3), 1e-5)
    actual, predicted, sd = given(x, y, kernel).left_out
    np.testing.assert_array_equal(actual, y)
    for point in range(len(y)):
        others = np.arange(len(y)) != point
        mean, variance = textbook(kernel, x[others], y[others] - y.mean(), x[[point]])
        assert predicted[point] == pytest.approx(y.mean() + mean[0])
        assert sd[point] == pytest.approx(y.std() * np.sqrt(variance[0, 0]))


@pytest.mark.parametrize(
    ("sizes", "tests", "input_length"),
    [
        ([25] * 8, 8, 0.5),  # whitened once per shared input
        ([25] * 8, 30, 0.5),
        ([25] * 8, 4, 0.5),  # mixed before it is squared, as that is less work
        ([25] * 8, 30, 300.0),  # or as the tests are too alike for anything else
        ([90, 3, 1, 40, 17, 55], 6, 0.5),
        ([1] * 60, 7, 0.5),
    ],
)
@pytest.mark.parametrize("own_theta", [False, True])
def test_every_shortcut_gives_the_textbook_covariance(sizes, tests, input_length, own_theta):
    rng = np.random.default_rng(3)
    known = rng.random((len(sizes), 2))
    x = rng.permutation(np.hstack([known.repeat(sizes, axis=0), rng.random((sum(sizes), 3))]))
    y = saturating(x)
    kernel = Kernel(np.array([input_length] * 2 + [1, 2, 1.5]), rng.normal(size=3), 1e-8)
    inputs = np.vstack([known[:3], rng.random((tests - 3, 2))])
    theta = rng.random((70, tests if own_theta else 1, 3))
    section = given(x, y, kernel).at(inputs)
    full, plain = section(theta, "covariance"), section(theta, "none")
    for member in (0, 69):
        new = np.hstack([inputs, np.broadcast_to(theta[member], (tests, 3))])
        mean, covariance = textbook(kernel, x, y - y.mean(), new)
        np.testing.assert_allclose(full.mean[member], y.mean() + mean, atol=1e-5)
        np.testing.assert_allclose(full.covariance[member] / y.var(), covariance, 1e-4, 1e-10)
    np.testing.assert_allclose(section(theta, "variance").variance, full.variance, 1e-5, 1e-12)
    np.testing.assert_allclose(plain.mean, full.mean, atol=1e-7)
    assert plain.variance is None


@pytest.mark.parametrize("simulator", [circuit, saturating, kinked])
@pytest.mark.parametrize("count", [30, 120])
def test_error_bars_are_honest_on_fresh_runs(simulator, count):
    rng, scores = np.random.default_rng(4), []
    for _ in range(6):
        x, new = rng.random((count, 6)), rng.random((300, 6))
        mean, sd = GaussianProcess.fit(x, simulator(x), rng).predict(new)
        scores.append(np.abs(mean - simulator(new)) / sd)
    assert np.mean(np.array(scores) < 1.96) > 0.9
    assert np.sqrt(np.mean(np.square(scores))) > 0.4


def test_the_covariance_between_tests_has_the_variance_on_its_diagonal():
    rng = np.random.default_rng(11)
    x, inputs = at_tests(rng, rng.random((8, 3)), 48, 3), np.vstack([rng.random((5, 3)), [1e6] * 3])
    section, theta = (
        GaussianProcess.fit(x, saturating(x), inputs=3).at(inputs),
        rng.random((4, 1, 3)),
    )
    full = section(theta, "covariance")
    np.testing.assert_allclose(full[:2], section(theta, "variance")[:2], rtol=1e-6)
    assert np.linalg.eigvalsh(full.covariance).min() > 0
    assert full.variance[:, -1].min() > saturating(x).var()


def test_error_bars_are_honest_between_tests():
    rng, covered = np.random.default_rng(5), []
    for simulator in (circuit, saturating, kinked) * 3:
        x, new = at_tests(rng, rng.random((10, 3)), 100, 3), rng.random((300, 6))
        mean, sd = GaussianProcess.fit(x, simulator(x), rng, inputs=3).predict(new)
        covered.append(np.abs(mean - simulator(new)) < 1.96 * sd)
    assert np.mean(covered) > 0.92


@pytest.mark.parametrize("width", [1e-2, 1e-4, 1e-7])
def test_a_cluster_of_runs_helps_inside_it_and_does_no_harm_outside(width):
    rng, tests = np.random.default_rng(6), np.linspace(0, 1, 4)[:, None]

    def cluster(count):
        points = at_tests(rng, tests, count, 4)
        points[:, 1:] = 0.4 + width * points[:, 1:]
        return points

    wide, far, near = at_tests(rng, tests, 60, 4), at_tests(rng, tests, 400, 4), cluster(100)
    x = np.vstack([wide, cluster(140)])
    before, after = (GaussianProcess.fit(each, saturating(each), inputs=1) for each in (wide, x))
    mean, sd = after.predict(far)
    assert np.std(mean - saturating(far)) < 1.5 * np.std(before.predict(far)[0] - saturating(far))
    assert np.mean(np.abs(mean - saturating(far)) < 1.96 * sd) > 0.9
    mean, sd = after.predict(near)
    assert np.abs(mean - saturating(near)).max() < 1e-4
    assert sd.max() < 1e-3
    covariance = after.at(tests)(x[:, None, 1:], "covariance").covariance
    assert np.linalg.eigvalsh(covariance).min() > 0


def test_at_its_own_runs_the_sd_is_small_and_never_negative():
    x = np.linspace(0, 1, 60)
    mean, sd = GaussianProcess.fit(x, 2 * x + 1).predict(x)
    np.testing.assert_allclose(mean, 2 * x + 1, atol=1e-4)
    assert ((sd >= 0) & (sd < 1e-3)).all()


@pytest.mark.parametrize("spread", ["variance", "covariance"])
def test_a_variance_far_below_zero_is_reported_and_not_clipped(spread):
    x = np.random.default_rng(0).random((30, 2))
    model = GaussianProcess.fit(x, np.sin(3 * x).sum(axis=1), inputs=1)
    broken = replace(model.posterior, whiten=1.1 * model.posterior.whiten)
    with pytest.raises(CalibrantError, match="variance is negative"):
        replace(model, posterior=broken).at(x[:2, :1])(x[None, :1, 1:], spread)


def test_copies_of_runs_change_nothing():
    x = np.random.default_rng(7).random((25, 5))
    once, twice = (GaussianProcess.fit(each, saturating(each)) for each in (x, np.vstack([x, x])))
    np.testing.assert_array_equal(once.predict(x / 2), twice.predict(x / 2))
    np.testing.assert_array_equal(np.tile(once.left_out, 2), twice.left_out)


def test_noise_is_found_and_kept_in_the_error_bars():
    rng = np.random.default_rng(8)
    x = np.tile(rng.random((60, 2)), (3, 1))
    y = np.sin(3 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, len(x))
    assert np.median(GaussianProcess.fit(x, y).predict(x)[1]) == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize("exact_mean", [1000, 400])
def test_the_approximations_for_many_runs_agree_with_the_exact_process(monkeypatch, exact_mean):
    rng = np.random.default_rng(10)
    tests = rng.random((5, 1))
    x, new = at_tests(rng, tests, 600, 5), at_tests(rng, tests, 600, 5)
    exact = GaussianProcess.fit(x, circuit(x), inputs=1)
    limits = {"EXACT_VARIANCE": 200, "VARIANCE_CENTRES": 150, "MEAN_CENTRES": 390, "CHUNK": 128}
    for name, value in (limits | {"EXACT_MEAN": exact_mean}).items():
        monkeypatch.setattr(gp_solve, name, value)
    large = GaussianProcess.given(exact.sample, exact.kernel)
    assert len(large.posterior.whiten) == 150
    (mean, sd), (exact_mean_values, exact_sd) = large.predict(new), exact.predict(new)
    gap = np.sqrt(np.mean(((mean - exact_mean_values) / exact_sd) ** 2))
    assert gap < (1e-3 if exact_mean == 1000 else 1)
    assert np.mean(np.abs(mean - circuit(new)) < 1.96 * sd) > 0.9
    assert 0.5 < np.median(sd / exact_sd) < 2
    together = large.at(tests)(new[:1, None, 1:], "variance")
    np.testing.assert_allclose(together.variance[0, 0], sd[0] ** 2, rtol=1e-2)


@pytest.fixture
def few_for_lean(monkeypatch):
    monkeypatch.setattr(gp, "LEAN_RUNS", 240)
    monkeypatch.setattr(gp, "LEAN_CENTRES", 80)


def rippled(x):
    return circuit(x[:, :6]) + 0.05 * np.sin(300 * x.sum(axis=1))


@pytest.mark.usefixtures("few_for_lean")
def test_a_lean_variance_keeps_the_mean_and_the_coverage_and_is_restored():
    x, new = np.split(np.random.default_rng(11).random((1240, 9)), [240])
    lean = GaussianProcess.fit(x, rippled(x))
    assert len(lean.posterior.whiten) == 80
    mean, sd = lean.predict(new)
    np.testing.assert_allclose(
        mean, GaussianProcess.given(lean.sample, lean.kernel).predict(new)[0]
    )
    assert np.mean(np.abs(mean - rippled(new)) < 1.96 * sd) > 0.92
    again = GaussianProcess.restore(lean.sample, lean.state())
    np.testing.assert_array_equal(again.predict(new), (mean, sd))


@pytest.mark.usefixtures("few_for_lean")
def test_the_variance_stays_exact_with_few_parameters_or_where_a_lean_one_is_worse():
    x = np.random.default_rng(11).random((240, 9))
    assert len(GaussianProcess.fit(x[:, :8], rippled(x)).posterior.whiten) == 240
    # Runs in close pairs predict each other, which a third of them cannot show.
    x[:60] = x[60:120] + 1e-3
    assert len(GaussianProcess.fit(x, circuit(x[:, :6])).posterior.whiten) == 240


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((3, 20)), np.ones(20), r"shape \(3, 20\)"),
        ([0, 1, 2, 3], [0, 1, np.nan, 3], "point 2 is not finite"),
        ([0, 1, 1, 1], [0, 1, 1, 1], "at least 3 distinct"),
    ],
)
def test_unusable_training_data_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        GaussianProcess.fit(x, y)


@pytest.mark.parametrize(("tests", "width"), [(5, 0.01), (60, 0.01), (5, 1), (60, 1)])
def test_many_draws_at_many_inputs_have_the_variance_that_each_has_alone(tests, width):
    rng = np.random.default_rng(0)
    x = at_tests(rng, rng.random((tests, 2)), 60, 3)
    model = GaussianProcess.fit(x, saturating(x), rng, inputs=2)
    section, theta = model.at(rng.random((500, 2))), 0.5 + width * (rng.random((300, 1, 3)) - 0.5)
    alone = np.vstack([section(each[None], "variance").variance for each in theta[::30]])
    np.testing.assert_allclose(section(theta, "variance").variance[::30], alone, rtol=1e-6)


def growth(x):
    """Up to 1e9 in size, of either sign, and piled up at -2."""
    return 40 * (x[:, 1] - 0.5) * np.exp(40 * (2 * x[:, 0] - 1) * (x[:, 2] - 0.5)) - 2


def arrhenius(x):
    return 10 ** (3 + 6 * x[:, 1]) * np.exp(-30 * x[:, 2] / (0.7 + 0.6 * x[:, 0]))


def two_sided(x):
    """The log of its size is no quadratic."""
    return np.sinh(24 * (x[:, 1] - 0.5) * x[:, 0]) + 3 * x[:, 2]


def crowded(simulator, rng):
    """A process on 40 spread runs and 40 near one point, and fresh points near that."""
    near = np.column_stack([rng.random(140), rng.normal([0.54, 0.5], 0.02, (140, 2))])
    x = np.vstack([rng.random((40, 3)), near[:40]])
    return GaussianProcess.fit(x, simulator(x), rng, inputs=1), x, near[40:]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("simulator", [growth, arrhenius, two_sided])
def test_huge_outputs_far_off_do_not_spoil_the_fit_where_runs_crowd(simulator, seed):
    model, x, new = crowded(simulator, np.random.default_rng(seed))
    (mean, sd), truth = model.predict(new), simulator(new)
    assert np.sqrt(np.mean((mean - truth) ** 2)) < 0.05 * truth.std()
    assert np.mean(abs(mean - truth) < 3 * sd) > 0.85
    np.testing.assert_array_equal(model.left_out.actual, simulator(x))


def test_runs_that_crowd_in_two_places_give_two_foci():
    rng, centres = np.random.default_rng(0), np.array([[0.5, 0.3], [0.5, 0.7]])
    crowds = [rng.normal(centre, 0.01, (30, 2)) for centre in centres]
    x = np.vstack([[0, 0], [1, 1], rng.random((20, 2)), *crowds])
    foci = Crowd.of(Sample.of(x, x.sum(axis=1))).foci
    np.testing.assert_allclose(foci[foci[:, 1].argsort()], centres, atol=0.02)


def test_an_envelope_and_a_focus_are_restored_and_agree_in_every_spread():
    fitted, x, new = crowded(growth, np.random.default_rng(0))
    assert fitted.kernel.envelope is not None
    sample, focus = Sample.of(x, growth(x), 1), {"focus": np.full(2, 0.5), "blur": np.ones(2)}
    np.testing.assert_allclose(
        GaussianProcess.restore(sample, fitted.state()).predict(new), fitted.predict(new)
    )
    model = GaussianProcess.restore(sample, fitted.state() | focus)
    assert model.predict([[0.5, 0.9, 0.1]])[1] > fitted.predict([[0.5, 0.9, 0.1]])[1]
    again = GaussianProcess.restore(sample, model.state())
    np.testing.assert_allclose(again.left_out, model.left_out)
    theta = np.vstack([new[:3, 1:], [0.9, 0.1]])[:, None]
    full = again.at(new[:5, :1])(theta, "covariance")
    for member, point in enumerate(theta[:, 0]):
        mean, sd = model.predict(np.column_stack([new[:5, 0], np.tile(point, (5, 1))]))
        np.testing.assert_allclose(full.mean[member], mean, rtol=1e-6)
        np.testing.assert_allclose(full.covariance[member].diagonal(), sd**2, rtol=1e-3)
