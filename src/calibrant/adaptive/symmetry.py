"""The changes of parameters that commonly leave a simulator's outputs as they were."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from calibrant.numerics.arrays import Floats
from calibrant.parameters import Discrete, Parameters


@dataclass(frozen=True)
class Symmetry:
    """Called on [..., parameters]. Applied twice, it gives the first vector back."""

    parameters: Parameters
    negated: tuple[int, ...] = ()
    reflected: tuple[int, ...] = ()  # in the middle of the range, or of its logs
    swapped: tuple[int, ...] = ()

    def __call__(self, theta: Floats) -> Floats:
        image = theta.copy()
        image[..., self.negated] *= -1
        image[..., self.swapped] = theta[..., self.swapped[::-1]]
        for j in self.reflected:
            low, high = self.parameters.box[:, j]
            in_logs = self.parameters.calibrated[j].prior.log
            image[..., j] = low * high / theta[..., j] if in_logs else low + high - theta[..., j]
        return image

    @property
    def moved(self) -> tuple[int, ...]:
        return (*self.negated, *self.reflected, *self.swapped)


def symmetries(parameters: Parameters) -> Iterator[Symmetry]:
    """Of one parameter, then of two."""
    low, high = parameters.box
    free = [j for j, p in enumerate(parameters.calibrated) if not isinstance(p.prior, Discrete)]
    signed, centred = (low < 0) & (high > 0), abs(low + high) < 1e-9 * (high - low)
    for group in (*combinations(free, 1), *combinations(free, 2)):
        if np.take(signed, group).all():
            yield Symmetry(parameters, negated=group)
        if len(group) == 2 and np.take(low, group).max() < np.take(high, group).min():
            yield Symmetry(parameters, swapped=group)
        if not np.take(centred, group).all():
            yield Symmetry(parameters, reflected=group)
