"""The `[simulator]` table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import field_serializer, model_validator

from calibrant.runs import Simulator
from calibrant.settings import Positive, Section, refuse
from calibrant.simulators.function import Calling, FunctionSimulator
from calibrant.simulators.reference import Reference


class SimulatorSection(Section):
    function: str | Callable[..., Any] | None = None
    calling: Calling = "scalar"
    runs: Any = None  # a file or, from Python, a DataFrame
    timeout: Positive | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"function": given} if callable(given) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kind = self.exactly_one("function", "runs")
        if kind != "function" and "calling" in self.model_fields_set:
            raise refuse("Only a function has a calling style. Remove it.", "calling")
        return self

    @field_serializer("function", "runs")
    def _as_text(self, given: Any) -> str | None:
        # Neither a live function nor a DataFrame is stored, but the study must read back.
        return (
            str(given)
            if isinstance(given, str | Path)
            else None
            if given is None
            else "python:object"
        )

    def build(
        self, folder: Path, outputs: Sequence[str], parameters: Sequence[str]
    ) -> Simulator | None:
        """None for a table of runs, which we cannot add to. No code of the user's runs here."""
        if self.function is None:
            return None
        function = self.function
        source = Reference.parse(function, folder) if isinstance(function, str) else function
        return FunctionSimulator(source, self.calling, tuple(outputs), self.timeout)
