"""Parses and validates a study, and gives the parser's and pydantic's complaints a remedy."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from calibrant.errors import InputError, suggest
from calibrant.formats.text import read_text
from calibrant.study.sections import Settings

MOST_STUDY_BYTES = 1_000_000
DEEPEST_NESTING = 20
_LONG_KEY = re.compile(r"""(?:\. *+[\w"'-]++ *+){50}""")
_SHAPES = {"tuple_type": "a list, in [ ]", "list_type": "a list, in [ ]", "path_type": "a path"}
_SHAPES |= dict.fromkeys(("dict_type", "model_type"), "a table, such as { key = value }")


def read_toml(file: Path) -> dict[str, Any]:
    text = read_text(file, MOST_STUDY_BYTES)
    problem = f"A number is too long, or the nesting is past the limit of {DEEPEST_NESTING}."
    if _LONG_KEY.search(text):  # the parser's memory grows as the square of a key's parts
        raise InputError(problem, "Simplify it.", file)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        remedy = "Text goes in straight quotes, and a path with backslashes in single quotes."
        line = text.split("\n")[error.lineno - 1]  # its repr shows what cannot be seen
        problem = f"This is not valid TOML: {error.msg}, in {line!r:.80}."
        raise InputError(problem, remedy, file, f"line {error.lineno}") from None
    except RecursionError, ValueError:
        raise InputError(problem, "Simplify it.", file) from None


def validate(given: dict[str, Any]) -> Settings:
    _check_values(given, ())
    try:
        return Settings.model_validate(given)
    except ValidationError as failure:
        error = failure.errors()[0]
    keys = [*_keys(given, error), *filter(None, [error.get("ctx", {}).get("key")])]
    raise InputError(*_explain(error), place=".".join(keys) or None)


def _check_values(given: Any, keys: tuple[str, ...], depth: int = 0) -> None:
    """For what would upset the code that takes a value, whichever key it stands under."""
    if isinstance(given, str | Path) and "\0" in str(given):
        raise InputError("It holds a null character.", "Remove it.", place=".".join(keys))
    if not isinstance(given, dict | list | tuple):
        return
    if depth > DEEPEST_NESTING:
        problem = f"Tables and lists are nested past the limit of {DEEPEST_NESTING}."
        raise InputError(problem, "Simplify them.", place=".".join(keys[:3]))
    if isinstance(given, dict):
        for key, value in given.items():
            _check_values(value, (*keys, str(key)), depth + 1)
    else:
        for value in given:
            _check_values(value, keys, depth + 1)


def _keys(given: Any, error: ErrorDetails) -> list[str]:
    """The steps of the error's location that the user wrote, without pydantic's own."""
    keys = []
    for step in error["loc"]:
        if isinstance(given, dict) and (step in given or error["type"] == "missing"):
            keys.append(str(step))
            given = given.get(step)
    return keys


def _explain(error: ErrorDetails) -> tuple[str, str]:
    kind, found = error["type"], f"{error['input']!r:.60}"
    if kind == "calibrant":
        return error["msg"], ""
    if kind == "too_long" or (kind == "missing" and isinstance(error["loc"][-1], int)):
        return f"Found {found}.", "Give a pair of numbers, such as [0, 5]."
    if kind == "missing":
        return "This is missing.", "Add it."
    if kind == "literal_error":
        options = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"Found {found}.", suggest(str(error["input"]), options)
    if kind in _SHAPES:
        return f"Found {found}.", f"It must be {_SHAPES[kind]}."
    return f"Found {found}.", f"{error['msg'].replace('Input should', 'It must')}."
