"""A simulator that is a program: one process per run, in a fresh folder, without a shell."""

import errno
import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from calibrant.data.conditions import Test
from calibrant.errors import InputError, SimulatorError, suggest
from calibrant.formats.driver_dakota import parameters_text
from calibrant.runs import Failure, Outcome, Run
from calibrant.simulators.command_plan import (
    PARAMETERS_FILE,
    RESULTS_FILE,
    STUDY,
    Deck,
    Plan,
    Planner,
    values_of,
)
from calibrant.simulators.command_results import Reader, responses
from calibrant.simulators.command_settings import Command
from calibrant.simulators.fingerprint import digest
from calibrant.simulators.processes import LOG, Supervisor, exit_failure, tail

# Smaller files are copied, so that a code which writes to its input cannot spoil the original.
_LINK_ABOVE = 10_000_000
_ERRORS = "simulator.err"  # apart from the log, so that a warning cannot spoil printed results


class CommandSimulator:
    def __init__(
        self, command: Command, folder: Path, outputs: Sequence[str], parameters: Sequence[str]
    ) -> None:
        """`folder` holds the study; `parameters` has the fixed ones too, in the study's order."""
        self._command, self._folder = command, folder.absolute()
        self._outputs, self._parameters = tuple(outputs), tuple(parameters)
        self._planner = Planner(command, self._folder, self._parameters)
        self._reader = Reader(command, self._outputs)
        self._dakota = command.protocol == "dakota"
        self.timeout = command.timeout

    def check(self, tests: Sequence[Test], parameter_names: Sequence[str]) -> None:
        """Raises `InputError` for what would spoil every run. Name the calibrated parameters."""
        plans = [self._planner.plan(test) for test in tests]
        known = [*self._outputs, *(name for test in tests[:1] for name in list(test.profile)[:1])]
        for name in self._command.extract:
            if name not in known:
                raise InputError(
                    f"extract names {name!r}, which is no output.", suggest(name, known)
                )
        if self._dakota:
            self._check_dakota(tests)
        elif unused := [n for n in parameter_names if not any(n in plan.reads for plan in plans)]:
            raise InputError(
                f"No template or argument of the command uses {', '.join(map(repr, unused))}.",
                self._remedy_for_unused(unused[0], plans),
            )

    def fingerprint(self, test: Test) -> str:
        command = self._command
        # Plain values only: stored runs must outlast any change to these classes.
        searches = sorted((name, each.file, each.pattern) for name, each in command.extract.items())
        end = (command.finished.file, command.finished.pattern) if command.finished else None
        reading = (command.results, searches, end)
        # A driver may read its variables, and write its responses, by position.
        order = (command.dakota_format, self._parameters, list(test.inputs), self._outputs)
        plan = self._planner.plan(test).fingerprint
        outputs = order if self._dakota else sorted(self._outputs)
        return digest(plan, command.syntax, reading, outputs)

    def run(self, run: Run) -> Outcome:
        """One run alone, in a temporary folder that stays only if the run fails."""
        folder = Path(tempfile.mkdtemp(prefix="calibrant-"))
        outcome = None
        try:
            with closing(Supervisor()) as supervisor:
                outcome = self.run_in(run, folder / "run", supervisor)
        finally:
            if not isinstance(outcome, Failure):
                shutil.rmtree(folder, ignore_errors=True)
        return outcome

    def run_in(self, run: Run, folder: Path, supervisor: Supervisor) -> Outcome:
        plan = self._planner.plan(run.test)
        try:
            arguments = self._prepare(plan, run, folder)
            outcome: Outcome | None = self._execute(arguments, folder, supervisor)
        except OSError as error:
            raise SimulatorError(
                f"The command could not be started: {error}.",
                "Check the disk space, and a script's #! line and line ends.",
            ) from None
        self._planner.require_unchanged(plan)
        outcome = outcome or self._reader.read(folder, run.test)
        return self._with_log(outcome, folder) if isinstance(outcome, Failure) else outcome

    def _with_log(self, failure: Failure, folder: Path) -> Failure:
        printed = {name: text for name in (LOG, _ERRORS) if (text := tail(folder / name))}
        # Many codes print nothing, and complain in their output file instead.
        written = (tail(folder / name) for name in sorted(self._command.written))
        message = "\n".join(printed.values()) or next(filter(None, written), "")
        log = folder / (_ERRORS if _ERRORS in printed else LOG)
        return replace(failure, message=message, log=str(log))

    def _prepare(self, plan: Plan, run: Run, folder: Path) -> list[str]:
        """Fills the run's folder, and gives the command line."""
        parameters = {name: float(run.parameters[name]) for name in self._parameters}
        values, study = values_of(run.test) | parameters, {STUDY: str(self._folder)}
        texts = {name: self._filled(deck, study | values) for name, deck in plan.decks.items()}
        arguments = [
            str(each) if isinstance(each, Path) else each.render(values | study)
            for each in plan.arguments
        ]
        if any("\0" in argument for argument in arguments):
            raise InputError(f"Test {run.test.label!r} puts a null character in the command.")
        folder.mkdir(parents=True)
        for name, source in plan.files.items():
            if self._planner.sources[source].size > _LINK_ABOVE:
                (folder / name).symlink_to(source)
            elif source.is_dir():
                shutil.copytree(source, folder / name)
            else:
                shutil.copy(source, folder / name)
        for name, text in texts.items():
            _write(folder, name, text)
        if not isinstance(plan.arguments[0], Path) and (folder / arguments[0]).is_file():
            arguments[0] = str(folder / arguments[0])
        if self._dakota:
            # Drivers name scratch files after the evaluation, so no two may share a number.
            evaluation = zlib.crc32(bytes(folder)) % 10**9 + 1
            asked = responses(self._outputs, run.test)
            variables = parameters | dict(run.test.inputs)
            text = parameters_text(variables, asked, evaluation, self._command.dakota_format)
            _write(folder, PARAMETERS_FILE, text)
        return arguments

    def _filled(self, deck: Deck, values: dict[str, object]) -> str:
        text = deck.template.render(values)
        if limit := self._command.line_limit:
            for number, line in enumerate(text.split("\n"), 1):
                # A long line that stands in the template as it is, such as a comment, may stay.
                if (width := len(line.rstrip().encode())) > limit and line not in deck.text:
                    raise InputError(
                        f"Line {number} has {width} columns once filled in, "
                        f"over the limit of {limit}: {line[:200]!r}.",
                        "Give each value a width, as in {{ name | fortran(12) }}.",
                        deck.source,
                    )
        return text

    def _execute(
        self, arguments: list[str], folder: Path, supervisor: Supervisor
    ) -> Failure | None:
        variables = {"PWD": str(folder)}
        if self._dakota:
            search = [
                str(folder),
                str(self._folder),
                supervisor.environment.get("PATH", os.defpath),
            ]
            variables |= {
                "DAKOTA_PARAMETERS_FILE": PARAMETERS_FILE,
                "DAKOTA_RESULTS_FILE": RESULTS_FILE,
                "PATH": os.pathsep.join(search),
            }
        with (folder / LOG).open("ab") as log, (folder / _ERRORS).open("ab") as errors:
            streams = (subprocess.DEVNULL, log, errors)
            try:
                process = supervisor.start(arguments, folder, streams, variables)
            except OSError as error:
                # As in execvp, a script without a #! line is a shell script.
                if error.errno != errno.ENOEXEC:
                    raise
                process = supervisor.start(["/bin/sh", *arguments], folder, streams, variables)
        with supervisor.deadline(process, self.timeout) as expired:
            status = supervisor.finish(process)
        if not status:
            return None
        failure = exit_failure(status, self.timeout if expired.is_set() else None)
        # A Dakota driver reports failure in its results file; its exit status means little.
        excused = self._dakota and 0 < status < 255 and not failure.killed
        return None if excused and (folder / RESULTS_FILE).exists() else failure

    def _check_dakota(self, tests: Sequence[Test]) -> None:
        if self._command.dakota_format == "json":
            return
        remedy = 'Rename it, or use dakota_format = "json".'
        for name in (*self._parameters, *self._outputs, *(n for t in tests[:1] for n in t.inputs)):
            if len(name.split()) != 1:
                raise InputError(f"Dakota's files cannot hold the name {name!r}.", remedy)
        for value in (v for test in tests for v in test.inputs.values() if isinstance(v, str)):
            if len(value.splitlines()) > 1:
                raise InputError(f"Dakota's files cannot hold the value {value!r}.", remedy)

    def _remedy_for_unused(self, name: str, plans: Sequence[Plan]) -> str:
        if self._command.syntax == "dprepro":
            return f"Write {{{name}}} where the simulator reads it, or fix its value."
        if any(f"{{{name}" in deck.text for plan in plans for deck in plan.decks.values()):
            return 'For a template with single braces, set syntax = "dprepro".'
        return f"Write {{{{ {name} }}}} where the simulator reads it, or fix its value."


def _write(folder: Path, name: str, text: str) -> None:
    file = folder / name
    if not file.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"The template {name!r} would be written into a linked folder, which all runs share.",
            "Write it outside the folders that files names.",
        )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    if text.startswith("#!"):
        file.chmod(0o755)
