"""Sets some keys of a study's tables, and keeps the others."""

from collections.abc import Mapping
from typing import Any

from calibrant.settings import Section
from calibrant.study.priors import FORMS
from calibrant.study.simulator import KINDS

type Keys = tuple[str, ...]

_NAMED_TABLES = ("parameters", "outputs", "correlations")  # each entry is a table too
_OF_A_FILE = ("file", "sheet", "columns", "format", "variances", "exp_id", "xdata", "sd_file")


def updated(old: Mapping[str, Any], new: Mapping[str, Any], place: Keys = ()) -> dict[str, Any]:
    """Tables are merged. Any other value, such as a noise or a `where`, is replaced whole."""
    merged = _still_valid(old, new, place)
    for key, value in new.items():
        # A data set is laid out as a study is.
        inner = () if place == ("datasets",) else (*place, key)
        is_table = len(inner) < 2 or (inner[0] in _NAMED_TABLES and len(inner) == 2)
        if value is None:
            merged.pop(key, None)
        elif is_table and isinstance(value, Mapping):
            merged[key] = updated(_spelt_out(merged.get(key)), value, inner)
        else:
            merged[key] = value
    return merged


def _spelt_out(table: Any) -> Mapping[str, Any]:
    if isinstance(table, Section):
        given = table.model_fields_set | ({"kind"} & type(table).model_fields.keys())
        return {key: value for key, value in table if key in given and value is not None}
    if isinstance(table, str):
        return {"kind": table}
    if callable(table):
        return {"function": table}
    return table if isinstance(table, Mapping) else {}


def _still_valid(old: Mapping[str, Any], new: Mapping[str, Any], place: Keys) -> dict[str, Any]:
    """Without the keys that belong to a choice which `new` makes differently."""
    given = {key for key, value in new.items() if value is not None}
    present = {key for key, value in old.items() if value is not None}
    stale: set[str] = set()
    match place:
        case ("parameters", _) if given.intersection(FORMS) - present:
            stale = present
        case ("parameters", _) if {"posterior", "column"} & new.keys():
            stale = {"taken"}
        case ("simulator",) if given.intersection(KINDS) - present:
            stale = present
        case ("model_error",) if new.get("kind", old.get("kind")) != old.get("kind"):
            stale = present
        case ("data",) if "table" in given:
            stale = {*_OF_A_FILE, "covariances"}
        case ("data",) if "file" in given:
            stale = {"table", "covariances"}
    return {key: value for key, value in old.items() if key not in stale}
