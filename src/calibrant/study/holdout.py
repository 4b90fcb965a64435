"""Which tests `validation.holdout` means."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Indices, Mask
from calibrant.study.measurements import read_tests
from calibrant.study.selection import Selection, selected
from calibrant.study.source import Source

PLACE = "validation.holdout"


def held_out(
    holdout: tuple[str, ...] | float | Selection,
    sources: Sequence[Source],
    data: Campaign,
    rng: Generator,
) -> Indices:
    """Their positions among all the tests."""
    labels = list(map(str, data.labels))
    if isinstance(holdout, float):
        count = max(round(holdout * len(labels)), 1)
        return np.sort(rng.choice(len(labels), count, replace=False))
    if isinstance(holdout, dict):
        positions = np.flatnonzero(np.isin(labels, _by_value(holdout, sources)))
        if not len(positions):
            raise InputError("Nothing was measured in these tests.", "Choose others.", place=PLACE)
        return positions
    known = set(labels)
    for label in holdout:
        if label not in known:
            problem = f"No test with measurements is labelled {label!r}."
            raise InputError(problem, suggest(label, labels), place=PLACE)
    return np.flatnonzero(np.isin(labels, holdout))


def _by_value(selection: Selection, sources: Sequence[Source]) -> list[str]:
    """A data set that lacks one of the columns keeps all its tests."""
    having = [each for each in sources if all(map(each.table.has, selection))] or sources[:1]
    masks = selected([each.table for each in having], selection, PLACE)
    return [label for pair in zip(having, masks, strict=True) for label in _whole_tests(*pair)]


def _whole_tests(source: Source, rows: Mask) -> list[str]:
    # Not the data set's own, which has dropped the tests that have no measurement.
    conditions = read_tests(source.table, source.section.data, list(source.dataset.tags))
    chosen = np.unique(conditions.test[rows])
    if (split := np.isin(conditions.test, chosen) & ~rows).any():
        row = int(split.argmax())
        raise source.table.error(
            row,
            None,
            f"`{PLACE}` takes other rows of test {conditions.labels[conditions.test[row]]}, but "
            "not this one, and only whole tests can be held out.",
            "Give them different labels, in a column that `data.test` names.",
        )
    return [source.dataset.qualified(str(conditions.labels[test])) for test in chosen]
