"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry)."""

import numpy as np

from calibrant.numerics.arrays import Floats, log_sum_exp

_LEAST_TAIL = 6
# Ratios closer than this differ by round-off, and a tail fitted to them would mean nothing.
_FLAT = 1e-9


def pareto_smooth(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Normalised log weights [draws, cases] and Pareto shapes k [cases], from log ratios.

    The weights of a case are not to be trusted if its k is above 0.7. A tail that cannot be
    fitted (under 30 draws, many ties, or one ratio that swamps the rest) is left as it is. Its k
    is then 0 if no ratio is as much as twice the mean, and otherwise infinite.
    """
    ratios = np.ascontiguousarray(np.transpose(log_ratios), dtype=float)
    cases, draws = ratios.shape
    top = ratios.max(axis=1, keepdims=True)
    weights = np.subtract(ratios, top, out=np.zeros_like(ratios), where=ratios != top)
    shapes = np.where(np.exp(weights).mean(axis=1) > 0.5, 0.0, np.inf)
    size = int(min(3 * draws**0.5, draws / 5))
    if size >= _LEAST_TAIL:
        largest = np.argpartition(weights, -size - 1, axis=1)[:, -size - 1 :]
        rows = np.arange(cases)[:, None]
        largest = largest[rows, np.argsort(weights[rows, largest], axis=1)]
        smoothed, fitted_shapes = _smooth_tail(np.exp(weights[rows, largest]))
        fitted = np.isfinite(fitted_shapes)
        weights[rows[fitted], largest[fitted, 1:]] = smoothed[fitted]
        shapes[fitted] = fitted_shapes[fitted]
    return (weights - log_sum_exp(weights)[:, None]).T, shapes


def _smooth_tail(rising: Floats) -> tuple[Floats, Floats]:
    """Log quantiles of a fit to all but the first of each row, and its shape (NaN if none fits)."""
    cutoff = rising[:, :1]
    excess = rising[:, 1:] - cutoff
    size = excess.shape[1]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(excess)
        exponential = -np.log1p(-(np.arange(size) + 0.5) / size)
        quantiles = np.where(shape == 0, exponential, np.expm1(shape * exponential) / shape)
        smoothed = np.minimum(np.log(cutoff + scale * quantiles), 0)
    usable = (excess[:, -1] > _FLAT) & np.isfinite(smoothed).all(axis=1)
    return smoothed, np.where(usable, shape[:, 0], np.nan)


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens' estimate of shape and scale, each [cases, 1], from rising rows."""
    size = excess.shape[1]
    nodes = 30 + int(size**0.5)
    quartile = excess[:, int(size / 4 - 0.5), None]
    rates = 1 / excess[:, -1:] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)

    def best_shape(rate: Floats) -> Floats:
        return np.asarray(np.log1p(-rate * excess).mean(axis=1, keepdims=True))

    shapes = np.hstack([best_shape(rate[:, None]) for rate in rates.T])
    profile = size * (np.log(-rates / shapes) - shapes - 1)
    rate = (rates * np.exp(profile - log_sum_exp(profile)[:, None])).sum(axis=1, keepdims=True)
    shape = best_shape(rate)
    # A weak prior, worth ten draws, pulls the shape towards one half.
    return (size * shape + 5) / (size + 10), -shape / rate
