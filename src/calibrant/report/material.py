"""All that the report is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from calibrant.allocation import Allocation
from calibrant.analysis.fitted import Joint, fit_parameters
from calibrant.analysis.validation import Scored
from calibrant.errors import InputError
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Parameter, Parameters
from calibrant.study import Study

MOST_PARAMETERS = 21  # that get figures of their own
MOST_OUTPUTS = 12


@dataclass(frozen=True)
class Material:
    study: Study  # its simulators are never called
    summary: Mapping[str, Any]
    chains: Mapping[str, Floats]  # [chains, draws] of each unknown
    log_posterior: Floats  # [chains, draws]
    draws: Mapping[str, Floats]  # for the next code
    scored: Scored
    exhibits: Mapping[str, Any]  # predictions at the tests, and other things kept for the report

    @property
    def parameters(self) -> Parameters:
        return self.study.parameters

    def exhibit(self, name: str) -> Any:
        if name not in self.exhibits:
            raise InputError(f"These results hold no {name} to draw.", "Calibrate again.")
        return self.exhibits[name]

    @cached_property
    def featured(self) -> list[Parameter]:
        """All the parameters or, of very many, those in findings and the best known."""
        everyone = self.parameters.calibrated

        def rank(position: int) -> tuple[bool, float]:
            each = everyone[position]
            return each.name not in self._subjects, self.narrowing(each)

        order = sorted(range(len(everyone)), key=rank)
        half = MOST_PARAMETERS // 2
        rest = sorted(order[half:], key=lambda position: rank(position)[1])
        return [everyone[position] for position in sorted([*order[:half], *rest][:MOST_PARAMETERS])]

    def featured_outputs(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """Of very many, those in findings and the first."""
        kept = sorted(outputs, key=lambda name: name not in self._subjects)[:MOST_OUTPUTS]
        return {name: each for name, each in outputs.items() if name in kept}

    def narrowing(self, parameter: Parameter) -> float:
        """The posterior's sd as a share of the prior's."""
        return self.summary["information"]["sd_ratio"][parameter.name] or 0.0

    def spreads(self, name: str) -> bool:
        """True if the next code's draws of it carry model error."""
        return f"{name}.centre" in self.draws

    @cached_property
    def joint(self) -> Joint:
        """Distributions fitted to the featured parameters."""
        shown = self.parameters.only([each.name for each in self.featured])
        return fit_parameters(shown, self.draws)

    @cached_property
    def allocations(self) -> dict[str, Allocation]:
        """By data set; none unless the treatment splits the tests."""
        data = self.study.data.only(self.study.training)
        splits = self.study.method.allocations(data)
        return {each.name: split for each, split in zip(data.datasets, splits, strict=False)}

    def in_role(self, labels: Any, role: str) -> Any:
        """Which of these tests are among the summary's `tests[role]`."""
        return np.isin(list(map(str, labels)), list(map(str, self.summary["tests"][role])))

    @cached_property
    def _subjects(self) -> set[str]:
        return {name for each in self.summary["findings"] for name in each["subject"].split(", ")}
