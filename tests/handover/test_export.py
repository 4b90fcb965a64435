import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import command, line_study

from calibrant import InputError, calibrate
from calibrant.analysis.fitted import fit_joint
from calibrant.analysis.wilks import Wilks
from calibrant.results.export import export
from calibrant.results.handover import distributions, sample

INF = np.inf
# In an order that is not Dakota's.
MARGINALS = {
    "level": (stats.randint(1, 4), 1, 3),
    "weibull": (stats.weibull_min(8), 0, INF),
    "gamma": (stats.gamma(3, scale=0.1), 0, INF),
    "cut_gamma": (stats.gamma(3, scale=0.1), 0, 1.9),
    "normal": (stats.norm(-3, 2), -INF, INF),
    "beta": (stats.beta(0.7, 0.8, -1, 3), -1, 2),
    "at_bound": (stats.truncnorm(0.5, INF, -1.5, 1), -1, INF),
    "lognormal": (stats.lognorm(0.5, scale=1e-3), 0, INF),
    "uniform": (stats.uniform(1, 2), 1, 3),
}
STUDY = """
environment tabular_data tabular_data_file 'drawn.dat'
method sampling samples 4000 seed 1 sample_type lhs output silent
interface direct analysis_drivers 'text_book'
responses response_functions 1 no_gradients no_hessians
"""


@pytest.mark.skipif(not shutil.which("dakota"), reason="dakota is not on PATH")
def test_dakota_draws_have_our_moments_and_correlations(tmp_path):
    rng = np.random.default_rng(0)
    loadings = np.array([0.2, 0.9, -0.8, 0.6, 0.95, -0.4, 0.1, 0.7, -0.6])
    z = (
        rng.normal(size=(8000, 1)) * loadings
        + rng.normal(size=(8000, 9)) * (1 - loadings**2) ** 0.5
    )
    shares = dict(zip(MARGINALS, stats.norm.cdf(z).T, strict=True))
    draws = {name: np.clip(x.ppf(shares[name]), *rest) for name, (x, *rest) in MARGINALS.items()}
    draws["modes"] = rng.normal(size=8000) + rng.choice([-4, 4], 8000)
    bounds = np.array([*(each[1:] for each in MARGINALS.values()), (-INF, INF)]).T
    block = export(fit_joint(draws, bounds, ["level"]), "dakota")
    (tmp_path / "study.in").write_text(STUDY + block)
    done = subprocess.run(["dakota", "-i", "study.in"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    ours = pd.DataFrame(draws)
    theirs = pd.read_csv("drawn.dat", sep=r"\s+")[list(draws)]
    assert ((theirs.mean() - ours.mean()) / ours.std()).abs().max() < 0.03
    assert (theirs.std() / ours.std() - 1).abs().max() < 0.03
    assert (theirs.corr() - ours.corr()).abs().max(axis=None) < 0.04
    assert ((theirs >= bounds[0]) & (theirs <= bounds[1])).all(axis=None)


def joint_of(**draws):
    return fit_joint(draws, np.array([[-INF], [INF]]).repeat(len(draws), axis=1))


def test_what_does_not_fit_is_not_handed_over():
    x, y = np.random.default_rng(0).normal(size=(2, 4000))
    joint = joint_of(a=x, b=y + 8 * (abs(x) > 0.7))
    content = json.loads(export(joint, "json"))
    assert content["gaussian_copula"] is None
    assert (table := content["parameters"]["b"])["distribution"] == "empirical"
    assert np.diff(np.interp([3, 5], table["values"], table["cdf"])) < 0.01
    rows = pd.read_csv(io.StringIO(export(joint, "csv")))
    assert rows[["copula.a", "copula.b"]].isna().all(axis=None)
    assert rows["value_1"].isna().tolist() == [False, True]
    with pytest.raises(InputError, match="list_parameter_study"):
        export(joint, "dakota")


@pytest.mark.parametrize("name", ["=cmd|' /C calc'!A0", "a'\ninterface fork", "+1e3"])
def test_names_stay_text(name):
    joint = joint_of(**{name: np.random.default_rng(0).normal(size=500)})
    assert json.loads(export(joint, "json"))["names"] == [name]
    cell = pd.read_csv(io.StringIO(export(joint, "csv")), dtype=str).loc[0, "parameter"]
    assert cell.removeprefix("'") == name
    assert cell[0] not in "=+" or name == "+1e3"
    with pytest.raises(InputError, match="Dakota cannot name"):
        export(joint, "dakota")


def test_an_embedded_parameter_is_handed_over_with_its_spread():
    x = np.linspace(1, 2, 20)
    table = {"x": x, "y": x * np.random.default_rng(0).normal(0.5, 0.3, 20)}
    parameters = {"a": {"value": 0}, "b": {"normal": [0, 1]}}
    study = line_study(
        table, parameters=parameters, model_error="embedded", outputs={"y": {"noise": 0.02}}
    )
    result = calibrate(study)
    (marginal,) = distributions(result).marginals.values()
    spread = result.draws["b"].std()
    assert spread > 3 * result.draws["b.centre"].std()
    assert marginal.best.distribution.named["sd"] == pytest.approx(spread, rel=0.1)
    assert sample(result, 200, design="lhs")["b"].std() == pytest.approx(spread, rel=0.1)


def test_sample_and_export_from_saved_results():
    result = calibrate(line_study())
    result.save("results")
    done = command("sample", "results", "--order", 2)
    drawn = pd.read_csv(io.StringIO(done.stdout))
    assert "Of 93 real runs" in done.stderr
    assert drawn["a"][:59].tolist() == sample(result, Wilks())["a"].tolist()
    assert len(drawn.merge(result.samples.drop_duplicates())) == 93
    assert sample(result, 59, seed=5)["a"].tolist() != drawn["a"][:59].tolist()
    content = json.loads(command("export", "results", "--format", "json").stdout)
    assert content["parameters"]["a"]["distribution"] == "normal"
    assert content["correlation"] == pytest.approx(result.samples.corr().to_numpy())
    assert command("sample", "results").returncode == 2
    for count, options in ((Wilks(), {"design": "lhs"}), (Wilks(0.9999), {}), (0, {})):
        with pytest.raises(InputError):
            sample(result, count, **options)
