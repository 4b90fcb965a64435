"""The `[simulator]` table, of which each kind of simulator has its own."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, SerializeAsAny, field_serializer

from calibrant.errors import InputError, suggest
from calibrant.formats.table import Table, read_table
from calibrant.runs import Simulator
from calibrant.settings import Positive, Section, refuse
from calibrant.simulators.command import CommandSimulator
from calibrant.simulators.command_settings import Command
from calibrant.simulators.function import Calling, FunctionSimulator
from calibrant.simulators.reference import Reference
from calibrant.simulators.umbridge import Umbridge, UmbridgeSimulator
from calibrant.simulators.uqtk import Surrogate, Uqtk, UqtkSimulator
from calibrant.study.data import as_table

type Names = Sequence[str]


class Runnable(Section):
    runs: ClassVar[None] = None

    @abstractmethod
    def build(self, folder: Path, outputs: Names, parameters: Names) -> Simulator:
        """Reads no file and runs no code, since saved results are loaded through it."""


class FunctionSection(Runnable):
    function: str | Callable[..., Any]
    calling: Calling = "scalar"
    timeout: Positive | None = None

    @field_serializer("function")
    def _stored(self, given: Any) -> str:
        return _as_text(given)

    def build(self, folder: Path, outputs: Names, parameters: Names) -> Simulator:
        function = self.function
        source = Reference.parse(function, folder) if isinstance(function, str) else function
        return FunctionSimulator(source, self.calling, tuple(outputs), self.timeout)


class CommandSection(Command, Runnable):
    def build(self, folder: Path, outputs: Names, parameters: Names) -> Simulator:
        return CommandSimulator(self, folder, outputs, parameters)


class UmbridgeSection(Runnable):
    umbridge: Umbridge
    timeout: Positive | None = None

    def build(self, folder: Path, outputs: Names, parameters: Names) -> Simulator:
        return UmbridgeSimulator(self.umbridge, outputs, parameters, self.timeout)


class UqtkSection(Runnable):
    uqtk: Uqtk

    def build(self, folder: Path, outputs: Names, parameters: Names) -> Simulator:
        if len(outputs) > 1:
            raise InputError("A UQTk surrogate has one output.", "Make a data set of each.")
        surrogate = Surrogate(self.uqtk, folder, tuple(parameters))
        return UqtkSimulator(surrogate, "numpy", tuple(outputs))


class RunsSection(Section):
    runs: Any  # a file or, from Python, a DataFrame
    sheet: str | None = None
    columns: tuple[str, ...] | None = None  # all of them, for a file without a header

    @field_serializer("runs")
    def _stored(self, given: Any) -> str:
        return _as_text(given)

    def build(self, folder: Path, outputs: Names, parameters: Names) -> None:
        """We cannot add to a table of runs."""

    def read(self, folder: Path, wanted: list[str], name: str) -> Table:
        if isinstance(self.runs, str | Path):
            return read_table(folder / self.runs, wanted, self.sheet, columns=self.columns)
        return as_table(self.runs, folder, wanted, name)


KINDS: dict[str, type[Section]] = {
    "function": FunctionSection,
    "command": CommandSection,
    "umbridge": UmbridgeSection,
    "uqtk": UqtkSection,
    "runs": RunsSection,
}


def _by_kind(given: Any) -> Any:
    if isinstance(given, Section):
        return given
    given = {"function": given} if callable(given) else given
    if not isinstance(given, Mapping):
        raise refuse('It must be a table, such as { function = "model.py:name" }.')
    given = {key: value for key, value in given.items() if value is not None}
    owners = {key: [kind for kind in KINDS if key in KINDS[kind].model_fields] for key in given}
    for key in given:
        if not owners[key]:
            known = (name for section in KINDS.values() for name in section.model_fields)
            raise refuse(f"Unknown key. {suggest(str(key), known)}", str(key))
    if len(kinds := [kind for kind in KINDS if kind in given]) != 1:
        found = " and ".join(kinds) or "none"
        raise refuse(f"Found {found}. Give exactly one of: {', '.join(KINDS)}.")
    for key in given:
        if kinds[0] not in owners[key]:
            others = " or ".join(owners[key])
            raise refuse(f"This goes with {others}, not {kinds[0]}. Remove it.", key)
    return KINDS[kinds[0]].model_validate(given)


def _as_text(given: Any) -> str:
    # Neither a live function nor a DataFrame is stored, but the study must read back.
    return str(given) if isinstance(given, str | Path) else "python:object"


SimulatorSection = Annotated[SerializeAsAny[Runnable | RunsSection], BeforeValidator(_by_kind)]
