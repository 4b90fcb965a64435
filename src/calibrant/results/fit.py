"""All that a calibration worked out, as plain arrays: enough to predict with, and no code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from calibrant.model_error.treatment import State
from calibrant.numerics.arrays import Floats
from calibrant.runs import Completed


@dataclass(frozen=True)
class Emulation:
    kind: Literal["gp", "pc"]
    runs: Sequence[Completed]
    state: State


@dataclass(frozen=True)
class Identity:
    """How to find a directly called simulator again, and to know that it is the same."""

    function: str | None  # as a study names it; None if it cannot be found by name
    folder: str  # that the name is relative to
    fingerprint: str | None
    trial: list[float]  # its outputs for a few tests at the posterior's first draw


@dataclass(frozen=True)
class Fit:
    names: tuple[str, ...]  # the parameters, then the unknowns of the model error
    chains: Floats  # [chains, draws, names]
    log_posterior: Floats  # [chains, draws]
    log_likelihood: Floats  # [chains, draws, cells in the likelihood]
    peak: Floats  # [names]: the joint maximum
    state: State  # the treatment's
    bounds: Floats  # [2, parameters]: the priors', or as far as an emulator reaches
    emulations: Mapping[str, Emulation]  # by source
    identities: Mapping[str, Identity]  # of the other sources

    @property
    def values(self) -> Floats:
        return self.chains.reshape(-1, len(self.names))
