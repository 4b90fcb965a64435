"""What the user should know of a result, and what to do about it."""

from typing import NamedTuple


class Finding(NamedTuple):
    code: str
    subject: str  # the parameter, output or test that it is about
    message: str  # in plain words, with the remedy
