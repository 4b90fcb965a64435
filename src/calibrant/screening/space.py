"""Priors as the unit box, in which every design is laid out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from calibrant.numerics.arrays import Floats
from calibrant.parameters import Discrete, Parameters

EDGE = 1e-9
LOCAL_STEP = 0.05  # large enough for a code that prints few digits


@dataclass(frozen=True)
class Space:
    """A coordinate is a quantile of one prior, without regard to correlations.

    A discrete parameter's values share their axis equally, so that a long step changes the value.
    """

    parameters: Parameters

    @cached_property
    def nominal(self) -> Floats:
        return np.array(
            [
                (each.prior.values.index(each.nominal) + 0.5) / len(each.prior.values)
                if isinstance(each.prior, Discrete)
                else ndtr(each.prior.to_normal(np.array(each.nominal)))
                for each in self.parameters.calibrated
            ]
        )

    @property
    def local_steps(self) -> Floats:
        priors = (each.prior for each in self.parameters.calibrated)
        return np.array(
            [1 / len(each.values) if isinstance(each, Discrete) else LOCAL_STEP for each in priors]
        )

    def theta(self, unit: Floats) -> Floats:
        inside, theta = np.clip(unit, EDGE, 1 - EDGE), np.empty_like(unit)
        for j, each in enumerate(self.parameters.calibrated):
            if isinstance(each.prior, Discrete):
                levels = np.array(each.prior.values)
                theta[..., j] = levels[(inside[..., j] * len(levels)).astype(int)]
            else:
                theta[..., j] = each.prior.from_normal(ndtri(inside[..., j]))
        # To the last digit, or the store would not know a nominal run.
        return np.where(unit == self.nominal, self.parameters.nominal, theta)

    def weighted(self, unit: Floats) -> Floats:
        """Uniform points, moved so that discrete values come up as often as their priors say."""
        unit = unit.copy()
        for j, each in enumerate(self.parameters.calibrated):
            if isinstance(each.prior, Discrete):
                level = np.searchsorted(np.cumsum(each.prior.probabilities[:-1]), unit[..., j])
                unit[..., j] = (level + 0.5) / len(each.prior.values)
        return unit
