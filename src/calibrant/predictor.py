"""The predictor seam: parameters go in, outputs and their own uncertainty come out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from calibrant.data.conditions import Conditions
from calibrant.numerics.arrays import Array, Floats, Indices, namespace

type Spread = Literal["none", "variance", "covariance"]


class Prediction(NamedTuple):
    """One output on its modelled scale. NaN marks a failed run."""

    mean: Array  # [batch, rows]
    variance: Array | None = None  # [batch, rows]
    covariance: Array | None = None  # [batch, rows, rows], with `variance` on its diagonal

    @property
    def spread(self) -> Array | None:
        """The fullest account of its uncertainty that it has."""
        return self.variance if self.covariance is None else self.covariance


class Mixed(dict[str, Prediction]):
    """Outputs whose errors are correlated, as they are sums of the same independent parts."""

    def __init__(self, parts: Mapping[str, Prediction], mixing: Floats) -> None:
        """Each output has a part of its name. `mixing` is [parts, outputs]."""
        fields = [each for each in zip(*parts.values(), strict=True) if each[0] is not None]
        stacks = [namespace(*each).stack(each) for each in fields]
        sums = [
            namespace(stack).tensordot(weights.T, stack, 1)
            for stack, weights in zip(stacks, (mixing, mixing**2, mixing**2), strict=False)
        ]
        super().__init__(zip(parts, map(Prediction, *sums, strict=True), strict=True))
        self._mixing, self._last = mixing, stacks[-1]

    def covariance(self, names: Sequence[str], rows: Sequence[Indices]) -> Array:
        """[batch, cells, cells] among these rows of each output, if the parts have covariances."""
        weights = self._mixing[:, list(map(list(self).index, names))]
        pairs = weights[:, :, None] * weights[:, None]
        whole = namespace(self._last).tensordot(self._last, pairs, (0, 0))
        row, output = np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return whole[:, row[:, None], row, output[:, None], output]


class Response(Protocol):
    """A predictor with all that depends on the conditions alone worked out."""

    def __call__(self, theta: Array, spread: Spread = "none") -> Mapping[str, Prediction]:
        """Every output at the calibrated parameters `theta`, in the user's units.

        `theta` is [batch, 1, parameters], or [batch, tests, parameters] to give each test its
        own. It may be a JAX tracer. `spread` is the most that the caller will use: an exact
        predictor gives none, and one with too many rows gives the variance alone.
        """


class Predictor(Protocol):
    @property
    def exact(self) -> bool:
        """True if it is the simulator itself, and so has no uncertainty of its own."""

    @property
    def linked(self) -> bool:
        """True if its errors are correlated across outputs. Its responses are then `Mixed`."""

    def at(self, conditions: Conditions) -> Response: ...


@dataclass(frozen=True)
class Selecting:
    """A predictor that takes only some of the study's parameters."""

    inner: Predictor
    positions: Indices

    @property
    def exact(self) -> bool:
        return self.inner.exact

    @property
    def linked(self) -> bool:
        return self.inner.linked

    def at(self, conditions: Conditions) -> Response:
        response = self.inner.at(conditions)
        return lambda theta, spread="none": response(theta[..., self.positions], spread)
