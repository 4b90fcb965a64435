"""Reads what a command wrote: a table, JSON, name-value lines, or numbers picked by patterns."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from calibrant.data.conditions import Test
from calibrant.errors import InputError
from calibrant.formats.driver_dakota import parse_results
from calibrant.formats.numbers import is_number, is_overflow, parse_number, split_numbers
from calibrant.formats.table import parse_table
from calibrant.formats.text import read_text
from calibrant.runs import Failure, Outcome
from calibrant.simulators.command_plan import RESULTS_FILE
from calibrant.simulators.command_settings import Command, Extract
from calibrant.simulators.outputs import BadOutput, collect
from calibrant.simulators.processes import LOG

_SEPARATORS = str.maketrans(",;", "  ")


def responses(outputs: Sequence[str], test: Test) -> list[str]:
    """Dakota's labels: a field has one for each of its points."""
    if test.along is None:
        return list(outputs)
    return [f"{name}_{point + 1}" for name in outputs for point in range(len(test.along))]


class Reader:
    def __init__(self, command: Command, outputs: Sequence[str]) -> None:
        self._command, self._outputs = command, outputs
        self._ends_its_lines: set[str] = set()

    def read(self, folder: Path, test: Test) -> Outcome:
        command, coordinate = self._command, next(iter(test.profile), None)
        names = [*self._outputs, *filter(None, [coordinate])]
        values: dict[str, Any] = {}
        file = LOG
        try:
            if end := command.finished:
                file = end.file
                if not end.expression.search(_text(folder / file)):
                    raise BadOutput(f"{file} lacks the end-of-run text {end.pattern!r}.")
            if command.results or any(name not in command.extract for name in self._outputs):
                if command.protocol == "dakota" and not command.results:
                    file = RESULTS_FILE
                    values = self._dakota(folder / file, test)
                else:
                    file = command.results or LOG
                    wanted = [name for name in names if name not in command.extract]
                    values = self._any_layout(folder / file, wanted, coordinate)
            for name, extract in command.extract.items():
                file = extract.file
                values[name] = self._extracted(folder / file, name, extract, coordinate)
        except BadOutput as problem:
            return Failure(str(problem))
        except InputError as error:
            place = f", {error.place}" if error.place else ""
            # The other remedies are for files that people edit.
            hint = f" {error.remedy}" * error.problem.startswith("There is no column")
            return Failure(f"{file}{place} cannot be read: {error.problem}{hint}")
        except (ValueError, RecursionError) as error:
            return Failure(f"{file} cannot be used: {error}.")
        return collect(values, self._outputs, test, values.get(coordinate or ""))

    def _dakota(self, file: Path, test: Test) -> dict[str, Any]:
        text = _text(file)
        values = parse_results(text, responses(self._outputs, test))
        if not text.lstrip().startswith("{"):
            self._require_whole(file, text, series=False)
        size = len(values) // len(self._outputs)
        return {name: values[at * size : (at + 1) * size] for at, name in enumerate(self._outputs)}

    def _any_layout(self, file: Path, names: list[str], coordinate: str | None) -> dict[str, Any]:
        text = _text(file)
        if not text.strip():
            raise BadOutput(f"{file.name} is empty.")
        if file.suffix.lower() == ".json" or re.match(r"\s*(\[\s*)?\{", text):
            return _from_json(json.loads(text), self._outputs)
        self._require_whole(file, text, series=coordinate is not None)
        named = {name: _named(text, name, names) for name in names}
        # A preamble may well name the coordinate, above a table.
        if any(lines for name, lines in named.items() if name != coordinate):
            return {name: _series(lines, coordinate) for name, lines in named.items() if lines}
        if len(self._outputs) == 1 and (numbers := _bare(text)):
            return {self._outputs[0]: numbers}
        try:
            return _columns(text, file, names, coordinate)
        except InputError:
            columns = _columns(_without_closing_words(text), file, names, coordinate)
        # Only `finished` can tell NORMAL TERMINATION from a code's last complaint.
        if not self._command.finished:
            raise BadOutput(
                f"In {file.name}, text follows the table. If that is how a good run ends, give "
                "its closing words as `finished`."
            )
        return columns

    def _extracted(self, file: Path, name: str, extract: Extract, coordinate: str | None) -> Any:
        text = _text(file)
        if not (found := list(extract.expression.finditer(text))):
            raise BadOutput(f"Nothing in {extract.file} matches the pattern for {name!r}.")
        if found[-1].end(1) == len(text):
            self._require_whole(file, text, series=coordinate is not None)
        return _series([_words(match[1] or "") for match in found], coordinate)

    def _require_whole(self, file: Path, text: str, series: bool) -> None:
        """A number cut short still reads as a number; only the lack of a line end betrays it.

        Many scripts never end their last line, so it takes one more sign: that other runs did,
        or that the numbers above it in a series are all longer.
        """
        if (end := self._command.finished) and Path(end.file).name == file.name:
            return
        if text.endswith("\n"):
            self._ends_its_lines.add(file.name)
        elif file.name in self._ends_its_lines or (series and _ends_short(text)):
            raise BadOutput(f"{file.name} looks cut short: its last line lacks a newline.")


def _text(file: Path) -> str:
    if not file.is_file():
        raise BadOutput(f"The simulator wrote no {file.name}.")
    return read_text(file)


def _columns(text: str, file: Path, names: list[str], coordinate: str | None) -> dict[str, Any]:
    table = parse_table(text.encode(), str(file), names)
    # With other columns there, one of them is likely a grid that is not the test's.
    if coordinate in names and len(table.names) < len(names):
        names = [name for name in names if name != coordinate]
    return {name: table.numbers(name) for name in names}


def _without_closing_words(text: str) -> str:
    """Up to the last line that starts with a number."""
    lines = text.splitlines(keepends=True)
    for count in range(len(lines), 0, -1):
        if any(map(is_number, _words(lines[count - 1])[:1])):
            return "".join(lines[:count])
    return text


def _words(text: str) -> list[str]:
    return split_numbers(text.translate(_SEPARATORS))


def _is_value(word: str) -> bool:
    return is_number(word) or is_overflow(word)


def _series(matches: list[list[str]], coordinate: str | None) -> list[float]:
    """Along a coordinate every match counts; otherwise the last, as a solver iterates."""
    return [parse_number(w) for words in matches[0 if coordinate else -1 :] for w in words]


def _named(text: str, name: str, names: list[str]) -> list[list[str]]:
    """The numbers on each line that reads `name = 1`, `name: 1`, `name 1` or `1 name`."""
    exact = sum(other.casefold() == name.casefold() for other in names) > 1
    flags = re.MULTILINE | (0 if exact else re.IGNORECASE)
    word = re.escape(name)
    pattern = rf'^[ \t]*(?:"?{word}"?(?:[ \t]*([=:])|[ \t,;])(.*)|(\S+)[ \t]+{word}[ \t]*)$'
    lines = []
    for assigned, after, before in re.findall(pattern, text, flags):
        words = _words(before or after.strip(" \t[]"))
        # What follows the numbers is a unit or a comment.
        count = next((at for at, each in enumerate(words) if not _is_value(each)), len(words))
        if count or assigned:
            # An assignment of something else is garbage, and must not yield to an earlier line.
            lines.append(words[: count or 1])
    return lines


def _bare(text: str) -> list[float]:
    """The numbers of a file that is one row or one column of them, and nothing else."""
    lines: list[list[str]] = []
    for words in filter(None, map(_words, text.splitlines())):
        if not all(map(_is_value, words)) or (lines and len(words) + len(lines[0]) > 2):
            return []
        lines.append(words)
    return [parse_number(word) for words in lines for word in words]


def _from_json(document: Any, outputs: Sequence[str]) -> dict[str, Any]:
    def number(value: Any) -> Any:
        if isinstance(value, list):
            return [number(item) for item in value]
        try:
            return parse_number(value) if isinstance(value, str) else value
        except ValueError:
            return value  # text, which matters only if it is an output

    if isinstance(document, list) and document and all(isinstance(row, dict) for row in document):
        document = {name: [row.get(name) for row in document] for name in document[0]}
    if not isinstance(document, dict):
        document = dict.fromkeys(outputs if len(outputs) == 1 else (), document)
    return {name: number(value) for name, value in document.items()}


def _ends_short(text: str) -> bool:
    lasts = [words[-1] for line in text[-20_000:].splitlines()[-50:] if (words := _words(line))]
    lengths = [len(word.partition(".")[2]) for word in lasts[:-1] if is_number(word)]
    if len(lengths) < 2 or not lasts or lasts[-1][0] not in "+-.0123456789":
        return False
    # A fixed format has one length; the shortest exact spelling varies by a few digits.
    slack = 0 if min(lengths) == max(lengths) > 2 else 4
    return len(lasts[-1].partition(".")[2]) < min(lengths) - slack
