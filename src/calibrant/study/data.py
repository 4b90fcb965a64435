"""The `[data]` table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, model_validator

from calibrant.errors import InputError, suggest
from calibrant.formats import dakota, uqtk
from calibrant.formats.table import Table, read_table
from calibrant.settings import Positive, Section, refuse
from calibrant.study.covariance import Stated
from calibrant.study.selection import Selection, selected

_FORMAT_OF_KEY = {
    "table": "table",
    "sheet": "table",
    "columns": "table",
    "rename": "table",
    "where": "table",
    "variances": "dakota",
    "exp_id": "dakota",
    "xdata": "uqtk",
    "sd_file": "uqtk",
}


class DataSection(Section):
    file: Path | None = None  # for Dakota's field data, their folder
    table: Annotated[Any, Field(exclude=True)] = None  # a DataFrame, from Python
    # Those that came with the data, when saved results are read back.
    covariances: Annotated[tuple[tuple[Any, Any, Any], ...], Field(exclude=True)] = ()
    format: Literal["table", "dakota", "dakota-field", "uqtk"] = "table"
    sheet: str | None = None
    columns: tuple[str, ...] | None = None  # all of them, for a file without a header
    variances: StrictBool = False  # the file has a variance for each observation
    exp_id: StrictBool = True
    xdata: Path | None = None  # default: xdata.dat beside `file`
    sd_file: Path | None = None
    rename: dict[str, str] = Field(default_factory=dict)  # a heading, and its name in the study
    where: Selection = Field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    test: str | None = None
    along: str | None = None
    forcing: tuple[str, ...] = ()
    input_sd: dict[str, Positive | str] = Field(default_factory=dict)

    # The keys that say what the columns mean, as opposed to where and how they are stored.
    MEANING: ClassVar = ("inputs", "test", "along", "forcing", "input_sd")

    @classmethod
    def expand(cls, given: Any) -> Any:
        """Other programs number their experiments, and those numbers are the tests' labels."""
        if hasattr(given, "iloc"):
            raise refuse('Say what its columns are, as in {"table": frame, "inputs": ["x"]}.')
        if not isinstance(given, Mapping) or (form := given.get("format", "table")) == "table":
            return given
        # Elsewhere a line is one point, so along a coordinate a test has many lines.
        return given if "along" in given and form != "dakota-field" else {"test": "test", **given}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.file is None and self.table is None:
            raise refuse('Name the measurements, as in file = "measurements.csv".', "file")
        self.exactly_one("file", "table")
        for key, form in _FORMAT_OF_KEY.items():
            if form != self.format and key in self.model_fields_set:
                raise refuse(f'This goes with format = "{form}". Set that, or remove this.', key)
        if self.format == "dakota-field" and not self.along:
            raise refuse('Name the fields\' coordinate, as in along = "time".', "along")
        if self.forcing and not self.along:
            raise refuse("Inputs that vary along a test need `along`. Name that column.", "forcing")
        if both := [name for name in self.inputs if name in self.profile]:
            raise refuse(f"{both[0]!r} varies along a test. Remove it from here.", "inputs")
        for name in self.input_sd:
            if name not in self.inputs:
                raise refuse(f"{name!r} is not an input. {suggest(name, self.inputs)}", "input_sd")
        return self

    @property
    def profile(self) -> tuple[str, ...]:
        return (self.along, *self.forcing) if self.along else ()

    def read(self, folder: Path, wanted: list[str], observed: Sequence[str], place: str) -> Table:
        """`wanted` are all the columns that the study uses, and `observed` its measured outputs."""
        headings = {new: old for old, new in self.rename.items()}
        wanted = [headings.get(each, each) for each in dict.fromkeys([*wanted, *self.where])]
        table = self._whole(folder, wanted, observed, f"{place}.table")
        table = table.renamed(self.rename).unmerged(but=observed)
        if not self.where:
            return table
        return table.take(np.flatnonzero(selected([table], self.where, f"{place}.where")[0]))

    def _whole(self, folder: Path, wanted: list[str], observed: Sequence[str], name: str) -> Table:
        if self.file is None:
            return as_table(self.table, folder, wanted, name)
        file, known = folder / self.file, [*self.inputs, *self.profile]
        match self.format:
            case "table":
                return read_table(file, wanted, self.sheet, columns=self.columns)
            case "dakota":
                return dakota.read_scalar_data(
                    file, known, observed, variances=self.variances, exp_id=self.exp_id
                )
            case "dakota-field":
                return dakota.read_field_data(file, self.inputs, observed, self.profile[0]).table
            case "uqtk":
                if len(observed) > 1:
                    problem = "UQTk's data hold one output: further columns are replicates."
                    raise InputError(problem, "Make a data set of each output.", file)
                xdata = folder / self.xdata if self.xdata else file.with_name("xdata.dat")
                sd = folder / self.sd_file if self.sd_file else None
                return uqtk.read_data(xdata, file, known, observed[0], sd)

    def stated_covariances(self, folder: Path, observed: Sequence[str]) -> Sequence[Stated]:
        """Those that come with the data, whose diagonals are the columns OUTPUT_sd."""
        if self.file is None or self.format != "dakota-field":
            return [Stated(*each) for each in self.covariances]
        fields = dakota.read_field_data(folder / self.file, self.inputs, observed, self.profile[0])
        return [Stated([name], rows[None], matrix) for name, rows, matrix in fields.covariances]


def as_table(given: Any, folder: Path, wanted: list[str], name: str) -> Table:
    """From a path, or from a DataFrame, which messages then call `name`."""
    if isinstance(given, str | Path):
        return read_table(folder / given, wanted)
    table = given if isinstance(given, Table) else Table.from_columns(given, name)
    if not all(map(table.has, wanted)) and set(wanted) <= set(getattr(given, "index", ())):
        raise InputError(
            f"The names label its rows, so it seems to be transposed: {len(table):,} × "
            f"{len(table.names):,}, where {len(table.names):,} × {len(table):,} is expected.",
            "Give each quantity a column.",
            name,
        )
    return table
