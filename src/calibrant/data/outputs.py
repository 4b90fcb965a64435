"""What the simulator computes, and the scale on which it is modelled."""

from dataclasses import dataclass

import numpy as np

from calibrant.numerics.arrays import Array, namespace


@dataclass(frozen=True)
class Output:
    name: str
    log: bool = False

    def modelled(self, values: Array) -> Array:
        """From the user's unit to the modelled scale; not finite where a log is undefined."""
        if not self.log:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            return namespace(values).log(values)

    def natural(self, values: Array) -> Array:
        return namespace(values).exp(values) if self.log else values
