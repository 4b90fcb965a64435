"""A first study file, guessed from a table and from a function's signature."""

import ast
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.errors import InputError, suggest
from calibrant.formats.cells import fold, is_category
from calibrant.formats.table import Table, read_table
from calibrant.formats.text import read_text
from calibrant.simulators.reference import Reference

_LABEL = re.compile(r"(test|run|case|experiment|exp|shot|sample)?[ _-]?(id|no\.?|number|name)?")
_SUBJECT = re.compile(r"(subject|patient|site|station|cell|specimen|batch)[ _-]?(id|no\.?|name)?")
_SD = "(?:sd|std|stdev|sigma|err|error|unc|uncertainty)"


@dataclass(frozen=True)
class Signature:
    arguments: dict[str, float | None] = field(default_factory=dict)  # with any numeric default
    returned: tuple[str, ...] = ()  # the keys of a dict that it returns, where they can be read


def draft_study(data: Path, function: str | None, folder: Path, sheet: str | None = None) -> str:
    """The text of a study file for `folder`. The function's code is read, never run."""
    reference = Reference.parse(function, Path.cwd()) if function else None
    signature = _signature(reference) if reference else Signature()
    table = read_table(data, [*signature.arguments, *signature.returned], sheet).unmerged()
    taken = {fold(name) for name in signature.arguments}
    free = [name for name in table.names if name and fold(name) not in taken]
    label = next((name for name in free if _LABEL.fullmatch(fold(name))), None)
    noises = {name: sd for name in free if (sd := _sd_column(name, free))}
    others = [name for name in free if name != label and name not in noises.values()]
    outputs = [name for name in signature.returned if table.has(name)] or list(noises)
    outputs = outputs or [name for name in others if _has_numbers(table, name)][-1:]
    if not outputs:
        raise table.error(None, None, "No column could be an output.", "Add the measured values.")
    if reference:
        inputs = [name for name in signature.arguments if table.has(name)]
    else:
        inputs = [name for name in others if name not in outputs and _is_filled(table, name)]
    if label is None and (label := _subject(table, others, inputs)):
        inputs, others = ([name for name in each if name != label] for each in (inputs, others))
    varying = [name for name in inputs if label and _varies_within(table, name, label)]
    parameters = {k: v for k, v in signature.arguments.items() if k not in inputs}
    used = {fold(name) for name in (*inputs, *outputs)}
    unused = [name for name in others if fold(name) not in used]
    lines = [
        "# A draft. Check each line marked EDIT, then run `calibrant check` on this file.",
        "",
        "[parameters]  # also normal = [mean, sd], lognormal = [median, sd of the log], value = 1",
        *(_parameter(*each) for each in (parameters or {"rate": None}).items()),
        "",
        "[data]",
        f"file = {_toml(_relative(data, folder))}",
        *([f"sheet = {_toml(sheet)}"] if sheet else []),
        f"inputs = {_toml([n for n in inputs if n not in varying])}  # EDIT: the known conditions",
        *([f"test = {_toml(label)}"] if label else []),
        *(f"along = {_toml(name)}  # varies within a test" for name in varying[:1]),
        *([f"forcing = {_toml(varying[1:])}  # EDIT: so do these"] if varying[1:] else []),
        *([f"# Not used: {_toml(unused)}"] if unused else []),
        "",
        "[outputs]  # EDIT: what was measured, and its noise as an sd if you know it",
        *(f"{_key(name)} = {{ noise = {_noise(name, noises)} }}" for name in outputs),
        "",
        "[simulator]",
        _simulator(reference, folder),
    ]
    return "\n".join(lines) + "\n"


def _signature(reference: Reference) -> Signature:
    if (file := reference.file) is None:
        raise InputError("There is no such module.", "Check the path.", reference.module)
    try:
        body = ast.parse(read_text(file)).body
    except SyntaxError as error:
        raise InputError(f"{error.msg}.", "Fix it.", file, f"line {error.lineno}") from None
    functions = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
    if (node := functions.get(reference.name)) is None:
        problem = f"It defines no function {reference.name!r}."
        raise InputError(problem, suggest(reference.name, functions), file)
    given = node.args
    defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults]
    pairs = zip([*given.args, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=False)
    arguments = {}
    for argument, default in pairs:
        number = None if default is None else _number(default)
        if default is None or number is not None:  # any other default is the function's business
            arguments[argument.arg] = number
    returns = (each.value for each in ast.walk(node) if isinstance(each, ast.Return))
    keys = (key for value in returns if isinstance(value, ast.Dict) for key in value.keys)
    names = (str(key.value) for key in keys if isinstance(key, ast.Constant))
    return Signature(arguments, tuple(dict.fromkeys(names)))


def _number(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool):
            return float(value)
        case ast.UnaryOp(ast.USub(), inner) if (magnitude := _number(inner)) is not None:
            return -magnitude
    return None


def _sd_column(name: str, names: list[str]) -> str | None:
    own = re.escape(fold(name))
    pattern = re.compile(rf"{own}[ _.-]{_SD}|{_SD}[ _.-]{own}")
    return next((other for other in names if pattern.fullmatch(fold(other))), None)


def _has_numbers(table: Table, name: str) -> bool:
    """A few slips, such as "BLQ", are for `check` to point out."""
    some = np.isfinite(table.numbers_among_text(name)).any()
    return bool(some) and not is_category(table.texts(name, blanks=True))


def _is_filled(table: Table, name: str) -> bool:
    return all(table.texts(name, blanks=True))


def _subject(table: Table, columns: list[str], inputs: list[str]) -> str | None:
    """A column such as `patient` labels the tests if just one input varies within each."""
    for label in columns:
        if _SUBJECT.fullmatch(fold(label)) and _is_filled(table, label):
            varying = [name for name in inputs if _varies_within(table, name, label)]
            if len(varying) == 1 and _has_numbers(table, varying[0]):
                return label
    return None


def _varies_within(table: Table, name: str, label: str) -> bool:
    labels, numbers = table.texts(label), table.numbers_among_text(name)
    values = table.texts(name, blanks=True) if np.isnan(numbers).any() else numbers.tolist()
    return len(set(zip(labels, values, strict=True))) > len(set(labels))


def _parameter(name: str, default: float | None) -> str:
    if not default:
        return f"{_key(name)} = {{ uniform = [0, 1] }}  # EDIT: its plausible range"
    low, high = sorted((0, 3 * default))
    prior = f"uniform = [{low:g}, {high:g}], nominal = {default!r}"
    return f"{_key(name)} = {{ {prior} }}  # EDIT: its plausible range"


def _noise(name: str, noises: dict[str, str]) -> str:
    column = next((sd for output, sd in noises.items() if fold(output) == fold(name)), None)
    return f"{{ column = {_toml(column)} }}" if column else '"infer"'


def _simulator(reference: Reference | None, folder: Path) -> str:
    if reference is None:
        return 'function = "model.py:simulate"  # EDIT: it takes inputs and parameters by keyword'
    module = reference.module
    module = _relative(Path(module), folder) if module.endswith(".py") else module
    return f"function = {_toml(f'{module}:{reference.name}')}"


def _relative(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    """JSON's strings, and lists of them, are TOML too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
