"""What one more experiment is expected to tell about the parameters."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from calibrant.numerics.arrays import Floats, log_sum_exp

MOST_PATTERNS = 20  # of the simulator's variation, to explain the prediction with
SIMULATED_ABOVE = 0.3  # nats; a smaller gain depends on the variances alone
SIMULATED = 400  # experiments


class Gain(NamedTuple):
    nats: float  # the expected Kullback-Leibler divergence of the next posterior from this one
    sd_ratio: Floats  # [parameters]: the expected sd afterwards, as a share of the present one


def expected_gain(
    theta: Floats, outputs: Floats, means: Floats, errors: Floats, rng: Generator
) -> Gain:
    """The mutual information of the parameters and one experiment's measurements.

    For each independent draw `theta`, `outputs` are the simulator's and `means` the predicted
    measurements, both [draws, cells]. `errors` is the measurements' covariance about `means`.
    """
    count = len(theta)
    theta, outputs, means = (each - each.mean(axis=0) for each in (theta, outputs, means))
    # What the parameters do not explain comes from the model error's unknowns: it is noise here.
    basis = _span(np.hstack([_span(theta), _span(outputs)[:, :MOST_PATTERNS]]))
    signal = basis @ (basis.T @ means)
    errors = errors + (means - signal).T @ (means - signal) / count
    floor = 1e-10 * (np.diag(errors) + signal.var(axis=0)) + 1e-300
    white = np.linalg.solve(np.linalg.cholesky(errors + np.diag(floor)), signal.T).T
    patterns, strengths, _ = np.linalg.svd(white, full_matrices=False)
    ratios = strengths**2 / count
    # Exact for a linear model and a Gaussian posterior; otherwise an upper bound.
    nats = float(np.log1p(ratios).sum() / 2)
    if nats > SIMULATED_ABOVE:
        nats = min(nats, _simulated_bound((patterns * strengths)[:, ratios > 1e-4], rng))
    explained = (ratios / (1 + ratios)) @ (patterns.T @ theta) ** 2
    left = 1 - explained / np.maximum(np.sum(theta**2, axis=0), 1e-300)
    return Gain(nats, np.sqrt(np.maximum(left, 0)))


def _span(columns: Floats) -> Floats:
    """An orthonormal basis of centred columns, whatever their units; the strongest first."""
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    basis, strengths, _ = np.linalg.svd(columns / lengths, full_matrices=False)
    kept: Floats = basis[:, strengths > 1e-8]
    return kept


def _simulated_bound(signal: Floats, rng: Generator) -> float:
    """Nested Monte Carlo under unit noise, plus two standard errors.

    Leaving out the draw behind each experiment makes it an upper bound too. It is the tighter
    one where the prediction is far from Gaussian, as with two modes.
    """
    truth = rng.permutation(len(signal))[:SIMULATED]
    noise = rng.standard_normal((len(truth), signal.shape[1]))
    measured = signal[truth] + noise
    fits = measured @ signal.T - np.vecdot(signal, signal) / 2
    own = np.arange(len(truth)), truth
    gains = fits[own] + np.log(len(signal) - 1)
    fits[own] = -np.inf
    gains -= log_sum_exp(fits)
    return float(gains.mean() + 2 * gains.std() / np.sqrt(len(gains)))
