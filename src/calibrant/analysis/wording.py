"""Phrases that findings share."""

from collections.abc import Sequence


def listed(words: Sequence[str], most: int = 6) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
