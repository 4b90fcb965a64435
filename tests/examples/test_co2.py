import tomllib

import numpy as np
import pandas as pd
import pytest

import calibrant
from calibrant.examples import write_example


def test_without_model_error_the_inversion_is_the_closed_form(tmp_path):
    write_example("co2", tmp_path)
    study = calibrant.Study.from_file(tmp_path / "study.toml")
    fit = calibrant.calibrate(study.changed(model_error="none", sampler={"ess": 1000})).summary
    priors = tomllib.loads((tmp_path / "study.toml").read_text("utf-8"))["parameters"]
    centre, width = np.array([each["normal"] for each in priors.values()]).T
    sites = pd.read_csv(tmp_path / "sites.csv")[:77]
    matrix = sites[[f"to_{name}" for name in priors]].to_numpy() / 0.2
    covariance = np.linalg.inv(matrix.T @ matrix + np.diag(width**-2))
    mean = covariance @ (matrix.T @ sites.anomaly_ppm.to_numpy() / 0.2 + centre / width**2)
    sd, found = np.sqrt(covariance.diagonal()), pd.DataFrame(fit["parameters"])
    assert (len(fit["tests"]["calibration"]), len(priors)) == (77, 22)
    assert (abs(found.loc["mean"] - mean) < 4 * sd / np.sqrt(1000)).all()
    assert found.loc["sd"].to_numpy() == pytest.approx(sd, rel=0.1)


def test_a_folder_of_data_is_refused_not_ignored(case, tmp_path):
    with pytest.raises(calibrant.InputError, match="makes its own data"):
        case("co2", tmp_path)


def test_embedding_widens_the_fluxes_but_hardly_makes_the_models_agree(case):
    figures = case("co2")
    none, embedded = figures["none"], figures["embedded"]
    assert all(each["converged"] for each in figures.values())
    assert none["spread_between_models"] > 1.5 * none["posterior_sd"]
    assert embedded["posterior_sd"] > 1.5 * none["posterior_sd"]
    assert embedded["truth_covered"] > none["truth_covered"]
    assert embedded["spread_between_models"] > 0.7 * none["spread_between_models"]
