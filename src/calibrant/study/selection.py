"""Rows of a table chosen by their values, for `data.where` and `validation.holdout`."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from numbers import Real
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator, model_validator

from calibrant.errors import InputError, suggest
from calibrant.formats.cells import fold_level, spell
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Mask
from calibrant.settings import Number, Section, refuse

Values = tuple[str | float, ...]


class Range(Section):
    min: Number = -inf
    max: Number = inf

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.model_fields_set or self.min > self.max:
            raise refuse("Give min, max or both, with min not above max.")
        return self


def _wanted(given: Any) -> Range | Values:
    if isinstance(given, Range | Mapping):
        return Range.model_validate(given)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values or not all(isinstance(each, str | Real | np.bool_) for each in values):
        raise refuse('Give a value, a list such as ["A", "B"], or a range such as { min = 0 }.')
    return tuple(str(x) if isinstance(x, str | bool | np.bool_) else float(x) for x in values)


def _written(wanted: Range | Values) -> Any:
    return wanted.model_dump(exclude_unset=True) if isinstance(wanted, Range) else wanted


Wanted = Annotated[Range | Values, PlainValidator(_wanted), PlainSerializer(_written)]
Selection = dict[str, Wanted]


def selected(tables: Sequence[Table], selection: Selection, place: str) -> list[Mask]:
    """Each table's rows that meet every condition. A value that no row has is a slip."""
    masks = [np.ones(len(table), dtype=bool) for table in tables]
    for name, wanted in selection.items():
        if not isinstance(wanted, Range):
            _require_present(tables, name, wanted, f"{place}.{name}")
            for table, mask in zip(tables, masks, strict=True):
                mask &= np.any(_matches(table, name, wanted), axis=0)
    # Last, so that the cells of rows already left out need not be numbers.
    for name, wanted in selection.items():
        for table, mask in zip(tables, masks, strict=True):
            if isinstance(wanted, Range):
                values = table.take(np.flatnonzero(mask)).numbers(name, blanks=True)
                mask[mask.copy()] = (wanted.min <= values) & (values <= wanted.max)
    if not any(mask.any() for mask in masks):
        raise InputError("No row meets all of this.", "Ask for less.", place=place)
    return masks


def _matches(table: Table, name: str, values: Values) -> list[Mask]:
    """For each value, the rows that have it. Text matches as text: "1.1" is not "1.10"."""
    texts = np.array(list(map(fold_level, table.texts(name, blanks=True))), dtype=str)
    numeric = not all(isinstance(value, str) for value in values)
    numbers = table.numbers_among_text(name) if numeric else np.zeros(0)
    return [texts == fold_level(x) if isinstance(x, str) else np.equal(numbers, x) for x in values]


def _require_present(tables: Sequence[Table], name: str, values: Values, place: str) -> None:
    found = np.hstack([_matches(table, name, values) for table in tables]).any(axis=1)
    if not found.all():
        value = spell(values[int(found.argmin())])
        known = (text for table in tables for text in table.texts(name, blanks=True) if text)
        raise InputError(f"No row has {value!r}.", suggest(value, known), place=place)
