import shutil

import numpy as np
import pytest
from scipy import stats
from studies import LINE_STUDY, conjugate, design, line_data, line_study, write_line_study
from typer.testing import CliRunner

from calibrant import InputError, Study, calibrate, load
from calibrant.cli import app
from calibrant.parameters import Continuous
from calibrant.parameters.reshaped import fit_knots, reshaped

TAKEN = {"a": {"posterior": "first"}, "b": {"posterior": "first"}}
LATER = {"x": np.array([1.5, 2.5, 3.0]), "y": np.array([0.3, -0.1, -0.6])}


@pytest.fixture(scope="module")
def earlier():
    return calibrate(line_study(sampler={"ess": 4000}))


@pytest.fixture
def first(earlier, tmp_path):
    earlier.save("first")
    return tmp_path / "first"


def test_two_studies_in_turn_equal_both_at_once(first):
    draws = calibrate(line_study(LATER, parameters=TAKEN, sampler={"ess": 4000})).samples
    x, y = (np.concatenate([line_data()[key], LATER[key]]) for key in "xy")
    mean, covariance = conjugate(design(x), y, 0.09 * np.eye(len(x)))
    sd = np.sqrt(np.diag(covariance))
    assert np.abs((draws.mean() - mean) / sd).max() < 0.1
    assert draws.std().to_numpy() == pytest.approx(sd, rel=0.06)
    assert draws.corr().iloc[0, 1] == pytest.approx(covariance[0, 1] / sd.prod(), abs=0.03)


def test_the_results_outlive_the_earlier_folder(first, tmp_path):
    text = LINE_STUDY.replace("normal = [0, 1]", 'posterior = "../first"')
    study = Study.from_file(write_line_study(tmp_path / "second", text))
    result = calibrate(study)
    result.save("second/results")
    shutil.rmtree(first)
    loaded = load("second/results")
    assert loaded.predict({"x": [2]}).equals(result.predict({"x": [2]}))
    for other in (loaded.study, study.changed(seed=3)):
        assert other.parameters.calibrated == study.parameters.calibrated
        assert other.parameters.correlation[0, 1] == study.parameters.correlation[0, 1] < -0.7


def test_two_modes_and_bounds_carry_over():
    def study(prior, y):
        return Study(
            parameters={"a": prior},
            data={"table": {"y": [y]}, "inputs": []},
            outputs={"y": {"noise": 0.2}},
            simulator={"function": lambda a: a**2, "calling": "numpy"},
        )

    (first := calibrate(study({"uniform": [-2, 1.1]}, 1.0))).save("first")
    draws = calibrate(study({"posterior": "first"}, 1.1)).draws["a"]
    # Bayes' rule on the first draws themselves, so that their own sampling error cancels.
    before = np.sort(first.draws["a"])
    after = np.cumsum(stats.norm.pdf(before**2, 1.1, 0.2))
    assert draws.max() <= 1.1
    distance = stats.kstest(draws, lambda x: np.interp(x, before, after / after[-1])).statistic
    assert distance < stats.kstwo(1000).isf(0.001)


@pytest.mark.parametrize("bounds", [(0, np.inf), (0.5, 4)])
def test_a_reshaped_prior_is_a_distribution(bounds):
    truth = stats.gamma(2)
    draws = truth.rvs(4000, random_state=0)
    base = Continuous(0.0, normal=(draws.mean(), draws.std()))
    prior = reshaped(base, fit_knots(base, draws, 4000)).within(*bounds)
    z = np.linspace(-3.5, 3.5, 20_001)
    values, (low, high) = prior.from_normal(z), truth.cdf(bounds)
    assert prior.to_normal(values) == pytest.approx(z, abs=1e-6)
    assert (truth.cdf(values) - low) / (high - low) == pytest.approx(stats.norm.cdf(z), abs=0.03)
    assert np.trapezoid(np.exp(prior.log_density(values)), values) == pytest.approx(1, abs=0.002)


def test_a_column_under_another_name_with_bounds_of_its_own(first, earlier):
    parameters = {"a": {"posterior": "first", "column": "b", "bounds": [-9, 0]}, "b": {"value": 0}}
    (taken,) = line_study(parameters=parameters).parameters.calibrated
    assert taken.prior.high == 0
    assert taken.nominal == pytest.approx(np.median(earlier.draws["b"]), abs=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"posterior": "nowhere"}, r"parameters.a.posterior: There are no readable results"),
        ({"posterior": "first", "column": "c"}, "did not calibrate 'c'"),
        ({"posterior": "first", "column": "b"}, "same column"),
        ({"posterior": "first", "bounds": [50, 60]}, "parameters.a.bounds"),
        ({"normal": [0, 1], "column": "b"}, "goes with `posterior`"),
    ],
)
def test_mistakes_are_named(first, change, message):
    with pytest.raises(InputError, match=message):
        line_study(parameters=TAKEN | {"a": change})


def test_a_posterior_that_would_be_misstated_is_refused(first):
    with pytest.raises(InputError, match="already set"):
        line_study(parameters=TAKEN, correlations={"a": {"b": 0.1}})
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    np.savetxt(first / "samples.csv", np.c_[x, x**2 + y], delimiter=",", header="a,b", comments="")
    with pytest.raises(InputError, match="both data sets at once"):
        line_study(parameters=TAKEN)
    calibrate(line_study(sampler={"max_draws": 200})).save(first)
    with pytest.raises(InputError, match="did not converge"):
        line_study(parameters=TAKEN)


@pytest.mark.parametrize("name", ["check", "run"])
def test_commands_refuse_to_replace_the_prior_s_results(first, name):
    text = LINE_STUDY.replace("normal = [0, 1]", 'posterior = "first"')
    words = [name, str(write_line_study(first.parent, text)), "--out", "first"]
    with pytest.raises(InputError, match="would replace"):
        CliRunner().invoke(app, words, catch_exceptions=False)


def test_a_study_cannot_feed_on_its_own_results(first):
    later = calibrate(line_study(LATER, parameters=TAKEN))
    with pytest.raises(InputError, match="would replace"):
        later.save(first)
    later.save("later", report=False)
    shutil.copytree("later", first, dirs_exist_ok=True)
    with pytest.raises(InputError, match="count twice"):
        line_study(LATER, parameters=TAKEN)
