"""Against the emulator's own covariance, and against refitting it with the runs added."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from calibrant import Study
from calibrant.adaptive.influence import of_posterior
from calibrant.adaptive.likelihood_error import LikelihoodError
from calibrant.emulators import GaussianProcess, train
from calibrant.model_error.none import NoiseOnly
from calibrant.model_error.problem import Problem
from calibrant.predictor import Prediction
from calibrant.workflow.training import spread_runs

X = np.linspace(0.2, 2, 5)


def study_of(simulator, prior, **data):
    return Study(
        parameters={"a": prior, "b": prior},
        data={"table": {"x": X, "y": 0 * X}, **(data or {"inputs": ["x"]})},
        outputs={"y": {"noise": 0.1}},
        simulator=simulator,
    )


def emulated(kind, rng, **data):
    study = study_of(
        lambda x, a, b: np.sin(3 * a * x) * np.exp(-b * x), {"uniform": [0, 1]}, **data
    )
    source = study.sources[0]
    runs = spread_runs(source.dataset.conditions.tests, study.parameters, 15, rng)
    done = [(run, source.simulator.run(run)) for run in runs]
    return train(kind, done, study.parameters, source.dataset.outputs, rng), source.dataset, runs


@pytest.mark.parametrize(("kind", "data"), [("gp", {}), ("pc", {}), ("gp", {"along": "x"})])
def test_its_variance_is_that_of_the_weighted_outputs(kind, data):
    rng = np.random.default_rng(0)
    emulator, dataset, runs = emulated(kind, rng, **data)
    theta, pull = rng.random((6, 2)), rng.normal(size=(6, 5))
    response = emulator.at(dataset.conditions)
    covariance = response(theta[:, None], "covariance")["y"].covariance
    if data:  # all runs are of one test, so at any of them only the curves' truncation is left
        run = np.array([[list(runs[0].parameters.values())]])
        covariance = covariance - response(run, "covariance")["y"].covariance
    own = LikelihoodError.of(emulator, dataset, theta, pull).covariance().diagonal()
    expected = np.einsum("ai,aij,aj->a", pull, covariance, pull)
    assert own.sum() == pytest.approx(expected.sum(), rel=0.02)


def test_the_gains_are_what_the_runs_then_remove():
    rng = np.random.default_rng(1)
    emulator, dataset, _ = emulated("gp", rng)
    error = LikelihoodError.of(emulator, dataset, rng.random((6, 2)), rng.normal(size=(6, 5)))
    tests, unit = rng.integers(5, size=40), rng.random((40, 2))
    picks, gains = zip(
        *islice(error.best_runs(np.eye(6), tests, unit, np.ones(40)), 3), strict=True
    )
    (term,) = error.terms

    def removed(picks):
        process, sample = term.process, term.process.sample
        added = [sample.unit_inputs(term.inputs[tests[picks]]), sample.unit_parameters(unit[picks])]
        x = np.vstack([sample.x, np.hstack(added)])
        grown = replace(sample, x=x, y=0 * x[:, 0])
        more = GaussianProcess.given(grown, process.kernel, process.posterior.amplitude)
        return np.trace(term.covariance() - replace(term, process=more).covariance())

    assert removed(list(picks)) == pytest.approx(sum(gains), rel=1e-4)
    assert picks[0] == np.argmax([removed([each]) for each in range(40)])


def test_widening_matches_the_linear_gaussian_closed_form():
    slopes, doubt = np.column_stack([np.ones(5), X]), np.array([0.3, 0.2, 0, 0, 0]) ** 2

    class Linear:
        exact = linked = False

        def at(self, conditions):
            def response(theta, spread="none"):
                mean = theta[:, 0] @ slopes.T
                return {"y": Prediction(mean, None if spread == "none" else 0 * mean + doubt)}

            return response

    def posterior(variance):
        return np.linalg.inv(np.eye(2) + slopes.T / variance @ slopes)

    study, rng = study_of(print, {"normal": [0, 1]}), np.random.default_rng(2)
    treatment = NoiseOnly(Problem(study.parameters, study.data, {"": Linear()}))
    wide, sharp = posterior(0.01 + doubt), posterior(0.01)
    white = np.linalg.qr((z := rng.normal(size=(128, 2))) - z.mean(axis=0))[0] * np.sqrt(128)
    exposure = of_posterior(treatment, white @ np.linalg.cholesky(wide).T, rng)
    assert exposure.widening == pytest.approx(np.sqrt(wide.diagonal() / sharp.diagonal()))
