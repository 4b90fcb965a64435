"""The `[data]` table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from calibrant.errors import suggest
from calibrant.formats.table import Table, read_table
from calibrant.settings import Positive, Section, refuse


class DataSection(Section):
    file: Path | None = None
    table: Annotated[Any, Field(exclude=True)] = None  # a DataFrame, from Python
    sheet: str | None = None
    inputs: tuple[str, ...] = ()
    test: str | None = None
    along: str | None = None
    forcing: tuple[str, ...] = ()
    input_sd: dict[str, Positive | str] = Field(default_factory=dict)

    # The keys that say what the columns mean, as opposed to where and how they are stored.
    MEANING: ClassVar = ("inputs", "test", "along", "forcing", "input_sd")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.file is None and self.table is None:
            raise refuse('Name the measurements, as in file = "measurements.csv".', "file")
        self.exactly_one("file", "table")
        if self.forcing and not self.along:
            raise refuse("Inputs that vary along a test need `along`. Name that column.", "forcing")
        for name in self.input_sd:
            if name not in self.inputs:
                raise refuse(f"{name!r} is not an input. {suggest(name, self.inputs)}", "input_sd")
        return self

    @property
    def profile(self) -> tuple[str, ...]:
        return (self.along, *self.forcing) if self.along else ()

    def read(self, folder: Path, wanted: list[str], observed: Sequence[str], name: str) -> Table:
        """`wanted` are all the columns that the study uses, and `observed` its measured outputs."""
        given = self.table if self.file is None else self.file
        return as_table(given, folder, wanted, name, self.sheet)


def as_table(
    given: Any, folder: Path, wanted: list[str], name: str, sheet: str | None = None
) -> Table:
    """From a path, or from a DataFrame, which messages then call `name`."""
    if isinstance(given, str | Path):
        return read_table(folder / given, wanted, sheet)
    return given if isinstance(given, Table) else Table.from_columns(given, name)
