"""What a study's `[simulator]` table says about a command."""

import re
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from calibrant.formats.driver_dakota import Dialect
from calibrant.settings import Count, Positive, Section, refuse
from calibrant.simulators.processes import LOG


def _inside(file: str) -> str:
    path = PurePath(file)
    if path.is_absolute() or ".." in path.parts or not path.parts or "{{" in file:
        raise refuse(
            f"{file!r} is not a plain name within a run's folder. "
            "Each run has a folder of its own: name the file relative to that."
        )
    return file


RunFile = Annotated[str, AfterValidator(_inside)]


class Extract(Section):
    """A regular expression, and the file to search: by default, what the command printed."""

    pattern: str
    file: RunFile = LOG

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"pattern": given} if isinstance(given, str) else given

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.PatternError, OverflowError, RecursionError) as error:
            raise refuse(
                f"{pattern!r} is not a regular expression: {error}. "
                "Put a backslash before a plain bracket."
            ) from None
        return pattern

    @property
    def expression(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.MULTILINE)


class Command(Section):
    command: tuple[str, ...]
    templates: dict[RunFile, str] = Field(default_factory=dict)  # file to write: its template
    files: tuple[str, ...] = ()  # put in each run's folder under their last names
    depends: tuple[str, ...] = ()
    results: RunFile | None = None  # default: what the command printed
    extract: dict[str, Extract] = Field(default_factory=dict)
    finished: Extract | None = None  # what a complete run is sure to write
    timeout: Positive | None = None
    line_limit: Count | None = None  # columns, for the lines that a template fills in
    syntax: Literal["jinja", "dprepro"] = "jinja"
    protocol: Literal["plain", "dakota"] = "plain"
    dakota_format: Dialect = "standard"
    verbatim: StrictBool = False  # Dakota's: do not append the two file names to the command

    @field_validator("command", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if isinstance(given, str) or not given:
            raise refuse(
                'List the program and its arguments, as ["./solver", "input.txt"]: '
                "no shell is involved."
            )
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, extract in self.extract.items():
            if extract.expression.groups != 1:
                raise refuse(
                    f"The pattern has {extract.expression.groups} groups. "
                    r"Put one pair of brackets around the number, as in 'VOID =\s*(\S+)'.",
                    f"extract.{name}",
                )
        for key in ("dakota_format", "verbatim"):
            if key in self.model_fields_set and self.protocol != "dakota":
                raise refuse('This needs protocol = "dakota". Add that, or remove this.', key)
        return self

    @property
    def written(self) -> set[str]:
        """The files that a run must itself produce."""
        searches = [*self.extract.values(), *filter(None, [self.finished])]
        files = [self.results or LOG, *(search.file for search in searches)]
        return {str(PurePath(file)) for file in files}
