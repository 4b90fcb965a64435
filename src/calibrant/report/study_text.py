"""A study written out as a study file, less whatever might hold a secret."""

import json
import re
from collections.abc import Mapping
from pathlib import PurePath, PureWindowsPath
from typing import Any

from calibrant.study import Study
from calibrant.study.source import key as key_in

WITHHELD = "(withheld)"
# Any other key of a simulator is withheld: a command line, address or config can hold passwords.
_HARMLESS = {
    *("calling", "timeout", "results", "extract", "finished", "line_limit", "syntax", "protocol"),
    *("dakota_format", "verbatim", "sheet", "columns", "model", "version", "arguments"),
}
_PATHS = {"function", "runs", "templates", "files", "depends", "folder", "covariance"}


def study_text(study: Study) -> str:
    settings = study.settings.model_dump(exclude_unset=True, exclude_none=True)
    settings["model_error"] = study.method.model_dump(exclude_none=True)
    tables = {}
    for key in type(study.settings).model_fields:
        if key == "datasets":
            for name, own in settings.get(key, {}).items():
                if "parameters" in own:
                    tables[f"datasets.{name}"] = {"parameters": own.pop("parameters")}
                tables |= {f"datasets.{name}.{inner}": table for inner, table in own.items()}
        elif key in settings and key not in ("seed", "execution"):
            tables[key] = settings[key]
    for source in study.sources:
        title = key_in(source.name, "simulator")
        tables[title] = _safe(tables[title])
        if callable(function := getattr(source.section.simulator, "function", None)):
            tables[title]["function"] = f"python:{getattr(function, '__qualname__', 'object')}"
        for name, output in study.settings.sources[source.name].outputs.items():
            if output.noise and (matrix := output.noise.covariance) is not None:
                named = matrix if isinstance(matrix, str | PurePath) else "python:array"
                tables[key_in(source.name, "outputs")][name]["noise"]["covariance"] = named
    lines = [f"seed = {study.settings.seed}"]
    for title, table in tables.items():
        lines += ["", f"[{title}]", *_entries(_without_folders(table))]
    return "\n".join(lines)


def _safe(simulator: Mapping[str, Any]) -> dict[str, Any]:
    def shown(key: str, value: Any) -> Any:
        if key in ("umbridge", "uqtk"):
            return _safe(value)
        if key == "command":
            return [_without_folders(value[0], True), *[WITHHELD] * (len(value) > 1)]
        return value if key in _HARMLESS | _PATHS else WITHHELD

    return {key: shown(key, value) for key, value in simulator.items()}


def _without_folders(value: Any, is_path: bool = False) -> Any:
    """A full path tells of the machine and its user, and would not work elsewhere."""
    if isinstance(value, Mapping):
        return {key: _without_folders(x, is_path or key in _PATHS) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_without_folders(each, is_path) for each in value]
    if isinstance(value, PurePath) or (is_path and isinstance(value, str)):
        either = PureWindowsPath(value)  # it takes both kinds of slash
        return either.name if either.root else str(value)
    return value


def _entries(table: Mapping[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch(r'[\w-]+', key, re.ASCII) else _value(key)} = {_value(value)}"
        for key, value in table.items()
    ]


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_entries(value))} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return json.dumps(value, ensure_ascii=False, default=str)
