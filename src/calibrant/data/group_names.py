"""The names of groups of tests, and slips in spelling them."""

import re
from difflib import get_close_matches
from math import isfinite

from calibrant.data.campaign import Campaign
from calibrant.formats.cells import fold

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
