"""What a study says about a command. The fields are the keys of its [simulator] table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

from calibrant.errors import InputError
from calibrant.formats.driver_dakota import Dialect
from calibrant.simulators.processes import LOG


@dataclass(frozen=True)
class Extract:
    """A regular expression, and the file to search: by default, what the command printed."""

    pattern: str
    file: str = LOG

    def __post_init__(self) -> None:
        _require_inside(self.file)
        try:
            re.compile(self.pattern)
        except re.PatternError as error:
            problem = f"The pattern {self.pattern!r} is not a regular expression: {error}."
            raise InputError(problem, "Put a backslash before a plain bracket.") from None

    @property
    def expression(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.MULTILINE)


@dataclass(frozen=True)
class Command:
    command: Sequence[str]
    templates: Mapping[str, str] = field(default_factory=dict)  # file to write: its template
    files: Sequence[str] = ()  # put in each run's folder under their last names
    depends: Sequence[str] = ()
    results: str | None = None  # default: what the command printed
    extract: Mapping[str, Extract] = field(default_factory=dict)
    finished: Extract | None = None  # what a complete run is sure to write
    timeout: float | None = None
    line_limit: int | None = None  # columns, for the lines that a template fills in
    syntax: Literal["jinja", "dprepro"] = "jinja"
    protocol: Literal["plain", "dakota"] = "plain"
    dakota_format: Dialect = "standard"
    verbatim: bool = False  # Dakota's: do not append the two file names to the command

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command:
            raise InputError(
                "command must be a list of the program and its arguments.",
                'Write it as ["./solver", "input.txt"]; no shell is involved.',
            )
        for name, limit in (("timeout", self.timeout), ("line_limit", self.line_limit)):
            if limit is not None and not limit > 0:
                raise InputError(f"{name} is {limit}.", "Make it positive, or leave it out.")
        for file in (*self.templates, *filter(None, [self.results])):
            _require_inside(file)
        for name, extract in self.extract.items():
            if extract.expression.groups != 1:
                raise InputError(
                    f"The pattern for {name!r} has {extract.expression.groups} groups.",
                    r"Put one pair of brackets around the number, as in 'VOID =\s*(\S+)'.",
                )

    @property
    def written(self) -> set[str]:
        """The files that a run must itself produce."""
        searches = [*self.extract.values(), *filter(None, [self.finished])]
        files = [self.results or LOG, *(search.file for search in searches)]
        return {str(PurePath(file)) for file in files}


def _require_inside(file: str) -> None:
    path = PurePath(file)
    if path.is_absolute() or ".." in path.parts or not path.parts or "{{" in file:
        raise InputError(
            f"{file!r} is not a plain name within a run's folder.",
            "Each run has a folder of its own: name the file relative to that.",
        )
