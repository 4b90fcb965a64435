"""What a comparison will fit, settled before any run is spent."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.data.conditions import first_seen
from calibrant.errors import InputError, suggest
from calibrant.model_error import METHODS
from calibrant.model_error.treatment import Plan
from calibrant.study import Source, Study
from calibrant.study.data import DataSection
from calibrant.study.measurements import used_columns
from calibrant.workflow.comparison.measurements import require_same_measurements

SPREADING = ("embedded", "hierarchical")  # the kinds that give parameters a spread
MOST_CORRELATED = 3  # parameters: the correlations of more take most of a comparison's time

type Studies = Study | Sequence[Study] | Mapping[str, Study]


@dataclass(frozen=True)
class Entries:
    studies: Mapping[str, Study]  # by the name that each is reported and saved under
    left_out: Mapping[str, str] = field(default_factory=dict)  # with the reason


def treatments(study: Study, kinds: Sequence[str] | None) -> Entries:
    """The study under each applicable kind, or under each of `kinds` that can be set up."""
    study, variants, left_out = _labelled(study), dict[str, Study](), {}
    for kind in kinds or METHODS:
        try:
            variant = study if kind == study.method.kind else as_kind(study, kind)
            plan_of(variant)
        except InputError as error:
            if kind == study.method.kind and study.settings.model_error:
                raise InputError(error.problem, error.remedy, study.file, error.place) from None
            left_out[kind] = str(InputError(error.problem, error.remedy, None, error.place))
            continue
        if not kinds and variant is not study and (reason := _why_idle(variant, variants)):
            left_out[kind] = f"{reason} Name it in `kinds` to fit it anyway."
        else:
            variants[kind] = variant
    if not variants:
        reasons = " ".join(f"{kind}: {reason}" for kind, reason in left_out.items())
        raise InputError("None of these kinds applies.", reasons, study.file)
    return Entries(variants, left_out)


def rivals(given: Sequence[Study] | Mapping[str, Study], kinds: Sequence[str] | None) -> Entries:
    """Each under its own treatment of model error, or all under the only one of `kinds`."""
    if len(given) < 2:
        raise InputError("Rival simulators take two or more studies.", "Add one.")
    if kinds and len(kinds) > 1:
        remedy = "Name one kind for all, or none to let each study keep its own."
        raise InputError("Rival simulators are each fitted once.", remedy, place="kinds")
    names = list(given) if isinstance(given, Mapping) else _names(given)
    studies = list(given.values() if isinstance(given, Mapping) else given)
    for name in names:
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
            problem = f"{name!r} cannot name a folder of results."
            raise InputError(problem, "Use letters, digits, - and _.")
    if not _distinct(names):
        raise InputError("Two rivals' names differ only in letter case.", "Rename one.")
    if kinds:
        studies = [treatments(each, kinds).studies[kinds[0]] for each in studies]
    require_same_measurements(named := dict(zip(names, studies, strict=True)))
    return Entries(named)


def known_kinds(kinds: str | Iterable[str] | None) -> list[str] | None:
    """Each of `kinds` may itself be a list with commas."""
    if kinds is None:
        return None
    text = kinds if isinstance(kinds, str) else " ".join(kinds)
    names = list(dict.fromkeys(text.casefold().replace(",", " ").split()))
    for name in names or [""]:
        if name not in METHODS:
            raise InputError(f"{name!r} is not a kind.", suggest(name, METHODS), place="kinds")
    return names


def as_kind(study: Study, kind: str) -> Study:
    """With that kind's defaults, but for the parameters that the study itself lets vary."""
    keys: dict[str, Any] = {"kind": kind}
    if kind in SPREADING:
        chosen = getattr(study.method, "parameters", None)
        if chosen:
            keys["parameters"] = chosen
        if len(chosen or study.parameters) > MOST_CORRELATED:
            keys["correlated"] = False
    return study.changed(model_error=keys)


def plan_of(study: Study) -> Plan:
    return study.method.plan(study.parameters, study.data.only(study.training))


def _why_idle(variant: Study, earlier: Mapping[str, Study]) -> str:
    """Why a kind that could be fitted would tell nothing."""
    data, kind = variant.data, variant.method.kind
    if kind in ("koh", "modular") and not any(each.conditions.columns for each in data.datasets):
        return "There is no input for a discrepancy to vary with."
    if kind == "hierarchical" and "embedded" in earlier and len(data.values) == len(data.labels):
        return "With one measurement in each test and no `group`, it is the model of embedded."
    return ""


def _labelled(study: Study) -> Study:
    """A `group` column tells tests apart. Labels keep them apart under the other kinds too."""
    sections = {
        source.name: source.section.model_copy(update={"data": data})
        for source in study.sources
        if (data := _with_labels(source, study.method.tags))
    }
    if sections and isinstance(study.settings.validation.holdout, dict):  # its columns are dropped
        labels = [study.data.labels[position] for position in study.holdout]
        study = study.changed(validation={"holdout": labels})
    if "" in sections:
        return study.changed(data=sections[""].data)
    return study.changed(datasets=study.settings.datasets | sections) if sections else study


def _with_labels(source: Source, tags: Sequence[str]) -> DataSection | None:
    data = source.section.data
    if data.test or not tags:
        return None
    columns, heading = used_columns(source.table, source.section, tags), "test"
    while heading in map(str.casefold, columns):
        heading += "_label"
    apart = [np.asarray(columns[name]) for name in (*data.inputs, *tags)]
    columns[heading] = (first_seen(apart, len(source.table)) + 1).astype(str)
    meaning = data.model_dump(include=set(data.MEANING), exclude_none=True)
    return DataSection.model_validate(meaning | {"table": columns, "test": heading})


def _names(studies: Sequence[Study]) -> list[str]:
    """From their files, or their folders if the files are named alike."""
    files = [Path(each.file).resolve() for each in studies if each.file]
    for parts in ([x.stem for x in files], [x.parent.name for x in files]):
        names = [re.sub(r"^\W|[^\w-]", "_", part) or "_" for part in parts]
        if len(names) == len(studies) and _distinct(names):
            return names
    return [f"study-{number}" for number in range(1, len(studies) + 1)]


def _distinct(names: Sequence[str]) -> bool:
    return len(set(map(str.casefold, names))) == len(names)
