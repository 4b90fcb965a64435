"""Figures that describe the posterior."""

import numpy as np

from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import Misfit, combine
from calibrant.numerics.optimise import climb
from calibrant.samplers.policy import Posterior

BINS = 256


def describe(draws: Floats, ess: float, rhat: float) -> dict[str, float]:
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975])
    moments = {"mean": draws.mean(), "sd": draws.std(), "mode": marginal_mode(draws, ess)}
    return moments | {"q025": low, "q500": middle, "q975": high, "ess": ess, "rhat": rhat}


def marginal_mode(draws: Floats, ess: float) -> float:
    """The peak of a kernel density, mirrored at the ends so that a peak at a bound is found."""
    distinct, counts = np.unique(draws, return_counts=True)
    if counts.max() > 0.05 * len(draws):
        return float(distinct[counts.argmax()])
    low, first, third, high = np.quantile(draws, [0, 0.25, 0.75, 1])
    low, high = max(low, first - 5 * (third - first)), min(high, third + 5 * (third - first))
    counts, edges = np.histogram(np.clip((draws - low) / (high - low), -1, 2), BINS, (0, 1))
    # A peak's place wants a wider kernel than the density itself does.
    width = min(draws.std(), (third - first) / 1.34) * np.fmax(ess, 10) ** (-1 / 7)
    kernel = np.exp(-((np.arange(-BINS, BINS + 1) * (high - low) / BINS / width) ** 2) / 2)
    peak = np.argmax(np.convolve(np.pad(counts, BINS, "symmetric"), kernel, "valid"))
    return float(low + (high - low) * edges[peak : peak + 2].mean())


def joint_maximum(treatment: Treatment, posterior: Posterior) -> Floats:
    """The values at which the posterior's density, in the user's units, is greatest."""
    target, z = treatment.fastest_target, posterior.draws

    def misfit(z: Floats) -> Misfit:
        # The two |z|² cancel; as residuals they lend curvature where the data give none.
        prior = Misfit(z, treatment.log_prior_density(z) + np.vecdot(z, z) / 2)
        return combine([target.misfit(z), prior])

    heights = treatment.log_posterior(z, posterior.log_posterior)
    with np.errstate(all="ignore"):
        peak = climb(misfit, z[[np.argmax(heights)]], steps=25)
    values: Floats = treatment.values(peak.points)[0]
    return values
