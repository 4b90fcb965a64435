"""Where the answer comes from: each test, each output, and the priors."""

from typing import Any

import numpy as np

from calibrant.analysis.linearisation import Linearisation
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, Indices

MOST_TESTS = 200  # in the summary
MOST_FIGURES = 5000  # for those tests together
BEST_TESTS = 3  # named for each parameter


def information(linear: Linearisation) -> dict[str, Any]:
    """What would be lost without each output, each test, and each output of each test."""
    data, names = linear.treatment.fitted.data, linear.treatment.problem.parameters.names
    outputs, labels, tests = list(data.series), list(map(str, data.labels)), data.cell_tests
    output = np.repeat(np.arange(len(outputs)), list(map(len, data.series.values())))
    output_bits, output_widening = _without(linear, linear.losses(output))
    test_bits, test_widening = _without(linear, linear.losses(tests))
    room = min(MOST_TESTS, MOST_FIGURES // (1 + len(names) + 2 * len(outputs)))
    shown = np.sort(np.argsort(-test_bits, kind="stable")[:room])
    # Every cell of the tests that are not shown falls in one part, which is the first.
    key = np.where(np.isin(tests, shown), tests * len(outputs) + output, -1)
    keys, part = np.unique(key, return_inverse=True)
    bits = _without(linear, linear.losses(part))[0]
    misfit = np.sqrt(np.bincount(part, linear.nominal_misfit**2) / np.bincount(part))
    by_test: dict[int, dict[str, Any]] = {test: {} for test in shown.tolist()}
    for i in np.flatnonzero(keys >= 0):
        test, which = divmod(int(keys[i]), len(outputs))
        by_test[test][outputs[which]] = {"bits": _brief(bits[i]), "misfit": _brief(misfit[i])}

    def figures(bits: float, widening: Floats) -> dict[str, Any]:
        return {"bits": _brief(bits), "widening": dict(zip(names, widening.round(4), strict=True))}

    def best(widening: Floats) -> list[str]:
        order: Indices = np.argsort(-widening, kind="stable")[:BEST_TESTS]
        return [labels[test] for test in order if widening[test] > 1 + 1e-6]

    everything = linear.precision - linear.prior_precision
    return {
        "bits": _brief(_without(linear, everything[None])[0][0]),
        "outputs": {
            name: figures(output_bits[j], output_widening[j]) for j, name in enumerate(outputs)
        },
        "tests": {
            labels[test]: figures(test_bits[test], test_widening[test]) | {"outputs": own}
            for test, own in by_test.items()
        },
        "tests_omitted": len(labels) - len(shown),
        "best_tests": dict(zip(names, map(best, test_widening.T), strict=True)),
    }


def _without(linear: Linearisation, losses: Floats) -> tuple[Floats, Floats]:
    """The bits lost [parts], and the factor by which each sd grows [parts, parameters]."""
    both = np.concatenate([linear.precision[None], linear.precision - losses])
    variances, log_determinants = invert(both, linear.prior_precision)
    bits = np.maximum(log_determinants[0] - log_determinants[1:], 0) / np.log(4)
    return bits, np.sqrt(np.maximum(variances[1:] / variances[0], 1))


def invert(precisions: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Variances and log determinants. Round-off may not leave a precision below the prior's."""
    scales, axes = np.linalg.eigh(np.nan_to_num(precisions))
    scales = np.maximum(scales, np.linalg.eigvalsh(prior)[0])
    return np.matvec(axes**2, 1 / scales), np.log(scales).sum(axis=-1)


def prior_sensitivity(treatment: Treatment, values: Floats) -> dict[str, Any]:
    """Power-scaling (Kallioinen, Paananen, Bürkner and Vehtari), in the limit of a small step.

    Raising a prior to the power α moves the mean of any g at the rate cov(g, log prior).
    """
    parameters, theta = treatment.problem.parameters, treatment.theta(values)
    # In logs where the prior is, so that a power of a log-uniform prior is the same prior.
    logs = [each.prior.log for each in parameters.calibrated]
    own = parameters.log_density(parameters.to_normal(theta)) + np.log(theta[:, logs]).sum(axis=1)
    others = np.zeros(len(values))
    for extra, column in zip(treatment.extras, values.T[len(parameters) :], strict=True):
        others += extra.prior.log_density(column) + (np.log(column) if extra.prior.log else 0)
    moves = np.ptp(theta, axis=0) > 0  # a discrete parameter may not
    standard = (theta - theta.mean(axis=0)) / np.where(moves, theta.std(axis=0), np.inf)

    def rates(log_prior: Floats) -> list[dict[str, float]]:
        change = np.log(2) * (log_prior - log_prior.mean()) / len(log_prior)
        pairs = zip(change @ standard, np.exp(change @ standard**2 / 2), strict=True)
        return [{"shift": round(shift, 3), "widening": round(sd, 3)} for shift, sd in pairs]

    return {
        name: {"parameters": first, "model_error": second}
        for name, first, second in zip(parameters.names, rates(own), rates(others), strict=True)
    }


def _brief(value: float) -> float:
    return float(f"{value:.3g}")
