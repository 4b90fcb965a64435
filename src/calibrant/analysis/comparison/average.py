"""The mixture of several predictions, each given by the figures that `predict` writes."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant.numerics.arrays import Floats, Mask

EDGE = float(ndtri(0.975))
HALVINGS = 50
_SKEWS = np.linspace(1.1, -1.1, 440)  # beyond these, the mean no longer tells the skew


def mixture(figures: Mapping[str, Floats], logs: Mask, weights: Floats) -> dict[str, Floats]:
    """Figures are [predictions, cells], as is `logs`, which marks those modelled in logs.

    The mean and the variances are exact. `sd_between` is the spread of the predictions' means.
    """
    mean = weights @ figures["mean"]
    variances = {k: weights @ each**2 for k, each in figures.items() if k.startswith("sd_")}
    variances["sd_between"] = weights @ (figures["mean"] - mean) ** 2
    return {
        "mean": mean,
        "sd": np.sqrt(np.sum(list(variances.values()), axis=0)),
        **{name: np.sqrt(each) for name, each in variances.items()},
        "q025": _quantile(figures, logs, weights, "q025", 0.025),
        "q975": _quantile(figures, logs, weights, "q975", 0.975),
    }


def _quantile(
    figures: Mapping[str, Floats], logs: Mask, weights: Floats, name: str, share: float
) -> Floats:
    """Each prediction is taken as a shifted lognormal with its own 95% interval and mean.

    That is exact for a Gaussian, for a lognormal, and for a prediction with all the weight.
    """
    start, width = figures["q025"], np.maximum(figures["q975"] - figures["q025"], 1e-300)
    mean_at = (np.exp(_SKEWS**2 / 2) - np.exp(-EDGE * _SKEWS)) / (2 * np.sinh(EDGE * _SKEWS))
    low, high = figures[name].min(axis=0), figures[name].max(axis=0)
    with np.errstate(all="ignore"):
        fitted = np.interp((figures["mean"] - start) / width, mean_at, _SKEWS)
        skew = np.where(logs, np.log1p(width / start) / (2 * EDGE), fitted)
        skew = np.where(np.abs(skew) > 1e-6, skew, 1e-6)
        for _ in range(HALVINGS):
            middle: Floats = (low + high) / 2
            stretched = np.maximum(np.expm1(2 * EDGE * skew) * (middle - start) / width, -1)
            below = weights @ ndtr(np.log1p(stretched) / skew - EDGE) < share
            low, high = np.where(below, middle, low), np.where(below, high, middle)
    return middle
