"""The predictor seam: parameters go in, outputs and their own uncertainty come out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from calibrant.data.conditions import Conditions
from calibrant.numerics.arrays import Array, Indices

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

    def at(self, conditions: Conditions) -> Response: ...


@dataclass(frozen=True)
class Selecting:
    """A predictor that takes only some of the study's parameters."""

    inner: Predictor
    positions: Indices

    @property
    def exact(self) -> bool:
        return self.inner.exact

    def at(self, conditions: Conditions) -> Response:
        response = self.inner.at(conditions)
        return lambda theta, spread="none": response(theta[..., self.positions], spread)
