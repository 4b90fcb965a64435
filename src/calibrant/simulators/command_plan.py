"""A command at one test: which program, templates and files it needs, and their fingerprint."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from calibrant.data.conditions import Test
from calibrant.errors import InputError, suggest
from calibrant.formats.disk import file_checksum
from calibrant.formats.driver_dprepro import DpreproTemplate
from calibrant.formats.text import read_text
from calibrant.simulators.command_settings import Command
from calibrant.simulators.fingerprint import digest, own_modules
from calibrant.simulators.templates import JinjaTemplate, Template

LABEL, STUDY = "test", "study"
PARAMETERS_FILE, RESULTS_FILE = "params.in", "results.out"
_SCRIPT = re.compile(r"[^\s=]*\.(py|sh|bash|r|jl|m|pl|rb|js|lua|tcl)", re.IGNORECASE)


@dataclass(frozen=True)
class Deck:
    source: Path
    text: str
    template: Template


@dataclass(frozen=True)
class Source:
    """A file or folder as it was when first met."""

    members: tuple[Path, ...]
    stamps: tuple[tuple[int, int] | None, ...]
    hash: str
    size: int

    @classmethod
    def read(cls, path: Path) -> Source:
        try:
            if path.is_dir():
                found = sorted(path.rglob("*", recurse_symlinks=True))
                members = [f for f in found if f.is_file() and "__pycache__" not in f.parts]
                names = [file.relative_to(path).as_posix() for file in members]
            else:
                members, names = own_modules(path) if path.suffix == ".py" else [path], []
            stamps = tuple(map(_stamp, members))
            contents = digest(names, [file_checksum(file) for file in members])
        except OSError as error:
            problem = f"It cannot be read: {error.strerror}."
            remedy = "Check the path; it is relative to the study file."
            raise InputError(problem, remedy, error.filename or path) from None
        return cls(tuple(members), stamps, contents, sum(stamp[0] for stamp in stamps if stamp))

    @property
    def touched(self) -> bool:
        return self.stamps != tuple(map(_stamp, self.members))


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Plan:
    arguments: tuple[Template | Path, ...]
    decks: Mapping[str, Deck]  # by the name of the file to write
    files: Mapping[str, Path]  # by their names in a run's folder
    sources: tuple[Path, ...]  # every file that the outcome depends on, bar the templates
    reads: frozenset[str]  # the names that reach the simulator through a template or argument
    fingerprint: str


def values_of(test: Test) -> dict[str, Any]:
    profile = {name: values.tolist() for name, values in test.profile.items()}
    inputs = {name: v if isinstance(v, str) else float(v) for name, v in test.inputs.items()}
    return {LABEL: test.label, **inputs, **profile}


class Planner:
    """Reads each file once, so that all the runs of a study see the same simulator."""

    def __init__(self, command: Command, folder: Path, parameters: Sequence[str]) -> None:
        self._command, self._folder, self._parameters = command, folder, parameters
        self._plans: dict[str, Plan] = {}
        self._decks: dict[Path, Deck] = {}
        self._texts: dict[str, Template] = {}
        self.sources: dict[Path, Source] = {}

    def plan(self, test: Test) -> Plan:
        key = repr((test.label, test.inputs, list(test.profile)))
        if key not in self._plans:
            self._plans[key] = self._make(test)
        return self._plans[key]

    def require_unchanged(self, plan: Plan) -> None:
        """Otherwise runs of two simulators would be stored under one fingerprint."""
        for path in plan.sources:
            if (known := self.sources[path]).touched:
                if (now := Source.read(path)).hash != known.hash:
                    raise InputError(
                        "This file changed while the study was running.",
                        "Run the study again. A file that the simulator writes to "
                        "belongs in the run's own folder.",
                        path,
                    )
                self.sources[path] = now

    def _make(self, test: Test) -> Plan:
        command, values = self._command, values_of(test)
        decks = {
            str(PurePath(name)): self._deck(self._path(text, values))
            for name, text in command.templates.items()
        }
        for deck in decks.values():
            self._require_known(deck.template, [*self._parameters, *values], deck.source)
        files = self._files(values, decks)
        depends = [self._path(text, values) for text in command.depends]
        sources = [*files.values(), *depends]
        parts: list[object] = [{name: deck.text for name, deck in sorted(decks.items())}]
        parts += [sorted((name, self._hash(path)) for name, path in files.items())]
        parts += [sorted(map(self._hash, depends))]
        reads = {name for deck in decks.values() for name in deck.template.names}
        arguments: list[Template | Path] = []
        for position, text in enumerate(self._words()):
            template = self._text(text)
            self._require_known(template, [*self._parameters, *values], f"command {text!r}")
            reads |= template.names
            argument, file = self._argument(position, template, values, {*decks, *files})
            arguments.append(argument)
            sources += [file] if file else []
            # Of a program or script, only the content counts, since its path may be absolute.
            parts += [None if isinstance(argument, Path) else text, file and self._hash(file)]
        if LABEL in reads:
            parts.append(test.label)
        return Plan(tuple(arguments), decks, files, tuple(sources), frozenset(reads), digest(parts))

    def _words(self) -> list[str]:
        words = list(self._command.command)
        if self._command.protocol != "dakota":
            return words
        words += [] if self._command.verbatim else ["{PARAMETERS}", "{RESULTS}"]
        return [
            word.replace("{PARAMETERS}", PARAMETERS_FILE).replace("{RESULTS}", RESULTS_FILE)
            for word in words
        ]

    def _argument(
        self, position: int, template: Template, values: Mapping[str, Any], placed: set[str]
    ) -> tuple[Template | Path, Path | None]:
        """What to pass, and the file outside the run's folder that it names, if any."""
        if template.names.intersection(self._parameters):
            return template, None
        word = template.render({**values, STUDY: str(self._folder)})
        if str(PurePath(word)) in placed:
            return template, None
        if position == 0:
            program = self._program(word)
            return program, program
        if position == 1 and _SCRIPT.fullmatch(PurePath(word).name) and _is_script(word):
            is_data = template.names - {STUDY}  # a label that only looks like a script
            if not is_data and str(PurePath(word)) not in self._command.written:
                return self._folder / word, self._folder / word
        for path in (Path(word), Path(word.partition("=")[2])):
            if path.is_absolute() and os.path.isfile(path):  # noqa: PTH113
                return template, path
        return template, None

    def _program(self, word: str) -> Path:
        beside = self._folder / word
        on_path = None if os.sep in word else shutil.which(word)
        # Dakota looks beside the study first.
        if on_path and not (self._command.protocol == "dakota" and beside.is_file()):
            return Path(on_path).absolute()
        if not beside.is_file():
            remedy = "Put it on the PATH, or give its path from the study file."
            if " " in word:
                remedy = "No shell is involved: give each argument as an item of the list."
            raise InputError(f"The program {word!r} was not found.", remedy)
        if not os.access(beside, os.X_OK):
            raise InputError("It is not executable.", "Run chmod +x on it.", beside)
        return beside

    def _files(self, values: Mapping[str, Any], decks: Mapping[str, Deck]) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in (self._path(text, values) for text in self._command.files):
            if path.name in {*files, *decks, *self._command.written, RESULTS_FILE}:
                raise InputError(
                    f"A run's folder would get two files named {path.name!r}.",
                    "Remove it from files: a template, another file or the results have that name.",
                    path,
                )
            files[path.name] = path
        return files

    def _path(self, text: str, values: Mapping[str, Any]) -> Path:
        template = self._text(text)
        self._require_known(template, list(values), f"the path {text!r}")
        # The deck of case 3 is deck3, not deck3.0.
        whole = {n: int(v) for n, v in values.items() if isinstance(v, float) and v.is_integer()}
        return self._folder / template.render({**values, **whole, STUDY: str(self._folder)})

    def _text(self, text: str) -> Template:
        if text not in self._texts:
            self._texts[text] = JinjaTemplate(text, repr(text))
        return self._texts[text]

    def _deck(self, path: Path) -> Deck:
        if path not in self._decks:
            text = read_text(path)
            kind = DpreproTemplate if self._command.syntax == "dprepro" else JinjaTemplate
            self._decks[path] = Deck(path, text, kind(text, str(path)))
        return self._decks[path]

    def _hash(self, path: Path) -> str:
        if path not in self.sources:
            self.sources[path] = Source.read(path)
        return self.sources[path].hash

    @staticmethod
    def _require_known(template: Template, known: list[str], source: Path | str) -> None:
        if unknown := [name for name in template.required if name not in (*known, STUDY)]:
            # Jinja reads a name such as T (K) or C-rate as an expression.
            whole = [name for name in known if unknown[0] in re.findall(r"\w+", name)]
            whole.sort(key=lambda name: not set(re.findall(r"\w+", name)) <= set(unknown))
            spelt = whole and isinstance(template, JinjaTemplate)
            raise InputError(
                f"Unknown placeholder: {', '.join(map(repr, unknown))}.",
                f'Write {{{{ values["{whole[0]}"] }}}}, or give the column a plain name in '
                "`data.rename`."
                if spelt
                else suggest(unknown[0], known),
                source,
                f"line {template.required[unknown[0]]}" if isinstance(source, Path) else None,
            )


def _is_script(word: str) -> bool:
    """As opposed to an option, or to code that happens to end in a script's name."""
    return not word.startswith("-") and (" " not in word or PurePath(word).is_absolute())
