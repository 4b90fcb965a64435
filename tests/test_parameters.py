import numpy as np
import pytest
from scipy import stats

from calibrant.parameters import Exponential
from calibrant.study.priors import ParameterSection, build_parameters

Z = np.linspace(-3.5, 3.5, 29)
PRIORS = [
    ({"uniform": [2850, 3050]}, stats.uniform(2850, 200)),
    ({"uniform": [0, 5], "bounds": [1, np.inf]}, stats.uniform(1, 4)),
    ({"loguniform": [1e-3, 10]}, stats.loguniform(1e-3, 10)),
    ({"normal": [2, 0.5]}, stats.norm(2, 0.5)),
    ({"normal": [0.2, 0.5], "bounds": [0, np.inf]}, stats.truncnorm(-0.4, np.inf, 0.2, 0.5)),
    ({"normal": [0, 1], "bounds": [-np.inf, -1]}, stats.truncnorm(-np.inf, -1)),
    ({"normal": [0, 1], "bounds": [9, 12]}, stats.truncnorm(9, 12)),
    ({"lognormal": [1e3, 0.7]}, stats.lognorm(0.7, scale=1e3)),
]


@pytest.mark.parametrize(("given", "reference"), PRIORS)
def test_a_prior_has_scipys_quantiles_and_density(given, reference):
    prior = ParameterSection.model_validate(given).prior
    values = prior.from_normal(Z)
    np.testing.assert_allclose(values, reference.ppf(stats.norm.cdf(Z)), rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(prior.log_density(values), reference.logpdf(values), atol=1e-8)
    np.testing.assert_allclose(prior.to_normal(values), Z, atol=1e-7)


@pytest.mark.parametrize(("given", "reference"), PRIORS)
def test_no_coordinate_leaves_the_support(given, reference):
    values = ParameterSection.model_validate(given).prior.from_normal(np.array([-60.0, 60.0]))
    assert np.isfinite(values).all()
    assert (
        reference.support()[0]
        <= values[0]
        < values[1]
        <= reference.support()[1] * (1 + 1e-15 * np.sign(values[1]))
    )


@pytest.mark.parametrize("power", [1, 2.5])
def test_amplitude_priors_are_weibull(power):
    expected = stats.weibull_min(1 / power, scale=3).ppf(stats.norm.cdf(Z))
    np.testing.assert_allclose(Exponential(3, power).from_normal(Z), expected, rtol=1e-9)


def test_nominal_defaults_to_the_median_and_the_unit_box_round_trips():
    sections = {
        f"p{i}": ParameterSection.model_validate(each) for i, (each, _) in enumerate(PRIORS)
    }
    parameters = build_parameters(sections, {})
    np.testing.assert_allclose(parameters.nominal, [each.median() for _, each in PRIORS])
    unit = np.random.default_rng(0).random((20, len(PRIORS)))
    np.testing.assert_allclose(parameters.to_unit(parameters.from_unit(unit)), unit, atol=1e-9)
