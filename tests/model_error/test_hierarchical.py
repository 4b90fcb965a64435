"""Hierarchical model error, as a user meets it. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import calibrant
from calibrant.errors import InputError

NOISE = 0.05
LABS = np.array(["Aachen", "Berlin", "Cardiff", "Delft", "Espoo", "Fribourg", "Genoa", "Haifa"])
WIDE = {"normal": [0, 5]}


def line(x, offset, slope):
    return {"y": offset + slope * x, "far": offset + 10 * slope + 0 * x}


def lines():
    rng = np.random.default_rng(0)
    lab, x = np.tile(np.arange(8), 5), rng.uniform(-1, 1, 40)
    y = rng.normal(1, 0.5, 8)[lab] + rng.normal(2, 0.1, 8)[lab] * x + rng.normal(0, NOISE, 40)
    return pd.DataFrame({"lab": LABS[lab], "x": x, "y": y})


def study(table=None, function=line, **changes):
    tables = {
        "parameters": {"offset": WIDE, "slope": WIDE},
        "data": {"table": lines() if table is None else table, "inputs": ["x"]},
        "outputs": {"y": {"noise": NOISE}, "far": {"observed": False}},
        "simulator": {"function": function, "calling": "numpy"},
        "model_error": {"kind": "hierarchical", "group": "lab"},
    }
    return calibrant.Study(**tables | changes)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return calibrant.calibrate(study(), store=tmp_path_factory.mktemp("runs"))


@pytest.fixture
def calibrate(tmp_path):
    return lambda study: calibrant.calibrate(study, store=tmp_path / "runs")


def population(draw):
    offset, slope, first, second, correlation = draw
    shared = first * second * correlation
    return np.array([offset, slope]), np.array([[first**2, shared], [shared, second**2]])


def test_a_new_group_has_the_population_as_its_model_error(result):
    assert result.summary["converged"]
    predicted = result.predict({"x": [0.5]})
    means, covariances = map(np.array, zip(*map(population, result.fit.values), strict=True))
    for (_, row), slopes in zip(predicted.iterrows(), np.array([[1, 0.5], [1, 10]]), strict=True):
        assert row["mean"] == pytest.approx((means @ slopes).mean(), abs=0.1 * row.sd_posterior)
        assert row.sd_posterior == pytest.approx((means @ slopes).std(), rel=0.1)
        expected = np.sqrt(np.mean(slopes @ covariances @ slopes))
        assert row.sd_model_error == pytest.approx(expected, rel=0.05)
    parts = predicted[["sd_posterior", "sd_model_error", "sd_emulator", "sd_noise"]]
    np.testing.assert_allclose(np.linalg.norm(parts, axis=1), predicted.sd)


def test_a_known_group_follows_its_own_rows(result):
    rows = lines().query("lab == 'Delft'")
    design, slopes = np.column_stack([np.ones(5), rows.x]), np.array([1, 0.5])

    def given(draw):
        mean, covariance = population(draw)
        own = np.linalg.inv(np.linalg.inv(covariance) + design.T @ design / NOISE**2)
        centre = mean + own @ design.T @ (rows.y - design @ mean) / NOISE**2
        return slopes @ centre, slopes @ own @ slopes, centre[0]

    means, variances, offsets = np.array([given(draw) for draw in result.fit.values[::5]]).T
    sd = np.sqrt(means.var() + variances.mean())
    row = result.predict({"x": [0.5], "lab": ["Delft"]}).iloc[0]
    assert row["mean"] == pytest.approx(means.mean(), abs=0.15 * sd)
    assert row.sd_posterior == pytest.approx(sd, rel=0.1)
    assert row.sd_model_error == 0
    peak = result.predict({"x": [0.5], "lab": ["Delft"]}, at_map=True).iloc[0]
    assert peak["mean"] == pytest.approx(given(result.fit.peak)[0])
    assert peak.sd_posterior == 0
    own = result.summary["hierarchy"]["groups"]["Delft"]["offset"]
    assert own["mean"] == pytest.approx(offsets.mean(), abs=0.15 * own["sd"])


def test_rows_name_their_groups(result):
    labs = ["Delft", " DELFT", None, "Zagreb", "Berlin"]
    predicted = result.predict(pd.DataFrame({"x": 0.5, "lab": labs})).query("output == 'y'")
    delft, shouted, blank, unseen, berlin = predicted["mean"]
    assert delft == shouted != berlin
    assert blank == unseen == pytest.approx(result.predict({"x": [0.5]})["mean"][0])
    assert list(predicted.lab) == ["Delft", "DELFT", "", "Zagreb", "Berlin"]
    with pytest.raises(InputError, match=r"row 2.*'Cardif'.*Did you mean 'Cardiff'"):
        result.predict({"x": [0.5, 1], "lab": ["Delft", "Cardif"]})


def test_draws_and_shares(result):
    samples, values = result.samples, result.fit.values
    assert list(samples) == ["offset", "slope", "offset.centre", "slope.centre"]
    np.testing.assert_array_equal(samples["offset.centre"], values[:, 0])
    standard = (samples.offset - values[:, 0]) / values[:, 2]
    assert standard.std() == pytest.approx(1, abs=0.06)
    first, second = np.mean(values[:, 2:4] ** 2, axis=0)
    share = result.summary["hierarchy"]["parameters"]["slope"]["share"]
    assert share["far"] == pytest.approx(100 * second / (first + 100 * second), abs=0.08)
    assert share["y"] < 0.1


def test_saved_results_predict_the_same(result, tmp_path):
    result.save(tmp_path / "results")
    loaded = calibrant.load(tmp_path / "results", simulator=line)
    at = {"x": [0.5, 0.5], "lab": ["Genoa", ""]}
    pd.testing.assert_frame_equal(loaded.predict(at), result.predict(at))
    assert loaded.summary == result.summary


def test_evidence_and_left_out_tests_match_a_direct_integral(calibrate):
    table = lines().assign(y=lambda t: t.y - 2 * t.x)
    fitted = calibrate(
        study(
            table,
            lambda x, offset: offset + 0 * x,
            parameters={"offset": {"normal": [0, 2]}},
            outputs={"y": {"noise": 0.1}},
        )
    )
    # The centre is Gaussian and the spread exponential, so one integral is left.
    spreads, same = np.linspace(0.0025, 3.9975, 800), np.tile(np.eye(8), (5, 5))
    y = table.y.to_numpy()

    def evidence(rows):
        kept = same[np.ix_(rows, rows)]
        covariances = (4 + s**2 * kept + 0.01 * np.eye(len(rows)) for s in spreads)
        logs = [multivariate_normal.logpdf(y[rows], cov=each) for each in covariances]
        return np.logaddexp.reduce(logs - spreads) + np.log(0.005)

    whole = evidence(np.arange(40))
    assert fitted.summary["log_evidence"] == pytest.approx(whole, abs=0.1)
    expected = whole - evidence(np.arange(1, 40))
    assert fitted.validation.log_density[0] == pytest.approx(expected, abs=0.05)


def test_held_out_tests_use_their_group_if_it_is_known(calibrate):
    haifa = list(range(8, 41, 8))
    fitted = calibrate(study(validation={"holdout": [1, *haifa]}))
    scored, table = fitted.validation, lines().iloc[[0, *np.subtract(haifa, 1)]]
    predicted = fitted.predict(table).query("output == 'y'")
    np.testing.assert_allclose(scored["mean"], predicted["mean"])
    assert scored.sd[0] < 0.1
    assert (scored.sd[1:] > 0.2).all()


def test_many_single_rows_recover_the_population(calibrate):
    """CIRCÉ's case: no test determines its own parameters."""
    rng = np.random.default_rng(1)
    centres, spreads = np.array([1.0, 2.0]), np.array([0.2, 0.1])
    x, own = rng.uniform(-3, 3, 300), rng.normal(centres, spreads, (300, 2))
    table = {"x": x, "y": own[:, 0] + own[:, 1] * x + rng.normal(0, 0.01, 300), "id": range(300)}
    fitted = calibrate(
        study(
            data={"table": table, "inputs": ["x"], "test": "id"},
            outputs={"y": {"noise": 0.01}},
            model_error="hierarchical",
        )
    )
    figures = fitted.summary["parameters"] | fitted.summary["model_error_parameters"]
    names = ["offset", "slope", "offset.spread", "slope.spread"]
    for name, truth in zip(names, [*centres, *spreads], strict=True):
        assert abs(figures[name]["mean"] - truth) < 3 * figures[name]["sd"] < 0.07
    assert fitted.summary["converged"]
    assert fitted.summary["validation"]["y"]["coverage"] == pytest.approx(0.95, abs=0.035)
    known, new = fitted.predict({"x": [x[7]] * 2, "id": [7, 1000]}, noise=False).sd
    assert known < 0.015
    assert new > 0.15


def test_no_spread_and_a_common_parameter(calibrate):
    table = lines().assign(y=lambda t: 1 + 2 * t.x + np.random.default_rng(2).normal(0, NOISE, 40))
    method = {"kind": "hierarchical", "group": "lab", "parameters": ["slope"]}
    fitted = calibrate(study(table, model_error=method, outputs={"y": {"noise": "infer"}}))
    unknowns = fitted.summary["model_error_parameters"]
    assert fitted.summary["converged"]
    assert list(unknowns) == ["slope.spread", "y.noise"]
    assert unknowns["slope.spread"]["q025"] < 0.01
    assert unknowns["slope.spread"]["q500"] < NOISE
    assert unknowns["y.noise"]["q025"] < NOISE < unknowns["y.noise"]["q975"]
    assert list(fitted.samples) == ["offset", "slope", "slope.centre"]


def test_bounds_hold_and_units_do_not_matter(calibrate):
    def fit(unit):
        seen = []

        def recorded(x, offset, slope):
            seen.extend([offset.min(), offset.max()] if np.ndim(offset) else [offset])
            return offset / unit + slope * x

        priors = {"offset": {"uniform": [-0.3 * unit, 1.5 * unit]}, "slope": WIDE}
        method = {"kind": "hierarchical", "group": "lab", "parameters": ["offset"]}
        outputs = {"y": {"noise": 0.1}}
        fitted = calibrate(
            study(None, recorded, parameters=priors, outputs=outputs, model_error=method)
        )
        fitted.predict({"x": [0, 0], "lab": ["Delft", ""]})
        assert -0.3 * unit <= min(*seen, *fitted.samples.offset)
        assert max(*seen, *fitted.samples.offset) <= 1.5 * unit
        assert ("at_bound", "offset") in found(fitted)
        return fitted.fit.values[:, [0, 2]] / unit

    first, second = fit(1), fit(1e6)
    assert (abs(first.mean(axis=0) - second.mean(axis=0)) < 0.15 * first.std(axis=0)).all()


def test_a_nonlinear_simulator_agrees_with_numpyro(calibrate):
    import jax
    import numpyro
    from numpyro import distributions as dist

    rng = np.random.default_rng(3)
    group, x = np.repeat(np.arange(10), 3), rng.uniform(0, 3, 30)
    rate, size = np.exp(rng.normal(0, 0.4, 10)), rng.normal(2, 0.3, 10)
    y = size[group] * np.exp(-rate[group] * x) + rng.normal(0, 0.1, 30)
    fitted = calibrate(
        study(
            {"lab": group, "x": x, "y": y},
            lambda x, size, rate: size * np.exp(-rate * x),
            parameters={"size": {"normal": [2, 1]}, "rate": {"lognormal": [1, 0.8]}},
            outputs={"y": {"noise": 0.1}},
            sampler={"ess": 3000},
        )
    )

    def model():
        jnp = jax.numpy
        centre = numpyro.sample("centre", dist.Normal(jnp.array([2.0, 0]), jnp.array([1, 0.8])))
        spread = numpyro.sample("spread", dist.Exponential(1 / jnp.array([0.5, 0.4])))
        root = numpyro.sample("root", dist.LKJCholesky(2, 2.0))
        germ = numpyro.sample("germ", dist.Normal().expand([10, 2]))
        own = numpyro.deterministic("own", centre + spread * (germ @ root.T))
        mean = own[group, 0] * jnp.exp(-jnp.exp(own[group, 1]) * x)
        numpyro.sample("y", dist.Normal(mean, 0.1), obs=y)

    kernel = numpyro.infer.NUTS(model, target_accept_prob=0.9)
    sampler = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=8000, progress_bar=False)
    sampler.run(jax.random.key(0))
    peer = {name: np.asarray(each, float) for name, each in sampler.get_samples().items()}
    centre = peer["centre"]
    theirs = np.column_stack(
        [centre[:, 0], np.exp(centre[:, 1]), peer["spread"], peer["root"][:, 1, 0]]
    )
    ours = fitted.fit.values
    assert fitted.summary["converged"]
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.15 * theirs.std(axis=0)).all()
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.12)
    for own, rates in zip(
        fitted.summary["hierarchy"]["groups"].values(), np.exp(peer["own"][..., 1].T), strict=True
    ):
        assert own["rate"]["mean"] == pytest.approx(rates.mean(), abs=0.15 * rates.std())


def one_parameter(function, prior, own):
    table = lines().assign(x=lambda t: 1.5 + t.x)
    table["y"] = function(table.x, np.tile(own, 5)) + np.random.default_rng(4).normal(0, NOISE, 40)
    return study(table, function, parameters={"a": prior}, outputs={"y": {"noise": NOISE}})


def found(result):
    return {(each["code"], each["subject"]) for each in result.summary["findings"]}


def test_a_skewed_population_gives_a_skewed_band(calibrate):
    own = np.exp(np.linspace(-1.5, 1.5, 8))
    fitted = calibrate(one_parameter(lambda x, a: a * x, {"lognormal": [1, 2]}, own))
    row = fitted.predict({"x": [1]}, noise=False).iloc[0]
    shares = [np.mean(fitted.samples.a < each) for each in (row.q025, row.q975)]
    np.testing.assert_allclose(shares, [0.025, 0.975], atol=0.012)


def test_groups_that_fit_in_two_ways_are_reported(calibrate, result):
    fitted = calibrate(one_parameter(lambda x, a: a**2 * x, WIDE, np.linspace(1, 2, 8)))
    assert ("multimodal", "groups") in found(fitted)
    assert not found(result) & {("multimodal", "groups"), ("unconverged", "groups")}


def test_groups_beyond_a_bound_are_still_integrated(calibrate):
    fitted = calibrate(
        one_parameter(lambda x, a: a * x, {"uniform": [0, 1.8]}, np.linspace(1, 2, 8))
    )
    assert ("at_bound", "a") in found(fitted)
    assert ("unconverged", "groups") not in found(fitted)
    assert fitted.summary["hierarchy"]["groups"]["Haifa"]["a"]["q975"] <= 1.8


def test_runs_that_fail_in_the_tail_of_the_population_do_not_stop_a_prediction(calibrate):
    own = np.linspace(1.6, 2.4, 8)
    fitted = calibrate(one_parameter(lambda x, a: np.sqrt(a - 1) * x, {"uniform": [0, 5]}, own))
    roots = np.sqrt(fitted.samples.a[fitted.samples.a > 1] - 1)
    row = fitted.predict({"x": [1]}, noise=False).iloc[0]
    assert row["mean"] == pytest.approx(roots.mean(), abs=0.1 * roots.std())
    assert row.sd == pytest.approx(roots.std(), rel=0.12)


@pytest.mark.parametrize(
    ("keys", "table", "message"),
    [
        ({"parameters": ["slop"]}, None, "model_error.parameters.*Did you mean 'slope'"),
        ({"parameters": []}, None, "No parameter varies"),
        ({"group": "labs"}, None, "no column 'labs'.*'lab'"),
        ({}, lines().assign(lab="one"), "One group"),
        ({}, lines().replace("Berlin", "delft"), "'delft' and 'Delft' differ only"),
    ],
)
def test_impossible_requests_cost_no_run(calibrate, keys, table, message):
    calls = []

    def counted(x, offset, slope):
        calls.append(x)
        return line(x, offset, slope)

    method = {"kind": "hierarchical", "group": "lab"} | keys
    with pytest.raises(InputError, match=message):
        calibrate(study(table, counted, model_error=method))
    assert not calls
