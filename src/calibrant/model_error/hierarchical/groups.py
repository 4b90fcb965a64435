"""Which tests share their parameters."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from math import isfinite

import numpy as np

from calibrant.data.campaign import Campaign
from calibrant.data.conditions import first_seen
from calibrant.formats.cells import fold
from calibrant.model_error.cell_errors import Segments
from calibrant.numerics.arrays import Indices

BY_TEST = ""  # the tag that names a prediction's group, where groups are tests
NEAR_MISS = 0.8  # difflib's similarity


def group_names(data: Campaign, tag: str) -> list[str]:
    """Each test's group."""
    return [
        name
        for each in data.datasets
        for name in (
            each.tags[tag].tolist()
            if tag in each.tags
            else (each.qualified(str(label)) for label in each.conditions.labels)
        )
    ]


@dataclass(frozen=True)
class Groups:
    data: Campaign
    tag: str

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def names(self) -> dict[str, int]:
        """With their positions."""
        return {name: j for j, name in enumerate(dict.fromkeys(group_names(self.data, self.tag)))}

    @cached_property
    def of_test(self) -> Indices:
        names = np.array(group_names(self.data, self.tag))
        return first_seen([names], len(names))

    @cached_property
    def cells(self) -> Segments:
        return Segments(self.of_test[self.data.cell_tests])

    @cached_property
    def tests(self) -> Segments:
        return Segments(self.data.cell_tests)

    def positions(self, query: Campaign) -> Indices:
        """Each of the query's tests' group, or -1 for a new one."""
        return np.array([self.names.get(name, -1) for name in group_names(query, self.tag)])


def spelling(name: str) -> str | float:
    """The same for names that differ only in letter case, spacing or the form of a number."""
    try:
        return float(name) if isfinite(float(name)) else fold(name)
    except ValueError:
        return fold(name)


def near_miss(name: str, known: list[str]) -> str | None:
    """A known name that this one may be a slip for. Other digits make it another name."""

    def bare(text: str) -> str:
        return re.sub(r"[\W_]", "", fold(text))

    def numbers(text: str) -> list[str]:
        return [each.lstrip("0") for each in re.findall(r"\d+", text)]

    alike = {bare(each): each for each in known if numbers(each) == numbers(name)}
    nearest = get_close_matches(bare(name), alike, 1, NEAR_MISS)
    return alike[nearest[0]] if nearest else None
