"""Numbers and messages as a reader wants them."""

import re
from collections.abc import Iterator, Sequence
from math import floor, log10


def short(value: float | None, style: str = ".3g") -> str:
    return "-" if value is None else format(value, style)


def to_precision(value: float | None, sd: float | None) -> str:
    """As many digits as reach the second digit of the sd."""
    if not value or not sd:
        return short(value)
    last = floor(log10(sd)) - 1
    if -6 <= last <= 3:
        return f"{value:.{max(-last, 0)}f}"
    return f"{value:.{min(max(floor(log10(abs(value))) - last, 1), 15)}e}"


def paragraphs(messages: Sequence[str]) -> Iterator[str]:
    """The messages, with the closing sentences that they all share said once."""
    sentences = [re.split(r"(?<=\.) (?=[A-Z])", message) for message in messages]
    shared: list[str] = []
    while len(sentences) > 1 and all(len(x) > 1 and x[-1] == sentences[0][-1] for x in sentences):
        shared.insert(0, sentences[0][-1])
        sentences = [each[:-1] for each in sentences]
    return (" ".join(each) for each in [*sentences, shared] if each)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some_of(shown: int, total: int, nouns: str) -> str:
    """A note, if there is no room for all."""
    return f"Shown: {shown:,} of {total:,} {nouns}." if shown < total else ""


def clipped(text: str, most: int) -> str:
    """On one line, with both ends kept, since names often differ only in the last."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
