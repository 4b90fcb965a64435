"""The errors that a user can act on. Anything else that escapes is a bug of ours."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class CalibrantError(Exception):
    """What went wrong, where, and what to do about it."""

    exit_status = 1

    def __init__(
        self,
        problem: str,
        remedy: str = "",
        file: str | PathLike[str] | None = None,
        place: str | None = None,
    ) -> None:
        # Positional, so that the error survives the trip back from a worker process.
        super().__init__(problem, remedy, file, place)
        self.problem, self.remedy, self.file, self.place = problem, remedy, file, place

    def __str__(self) -> str:
        where = ", ".join(str(part) for part in (self.file, self.place) if part)
        return f"{where + ': ' if where else ''}{self.problem} {self.remedy}".rstrip()


class InputError(CalibrantError):
    """A study, table or argument that cannot be used as it stands."""

    exit_status = 2


class SimulatorError(CalibrantError):
    """The simulator failed so often that there is nothing to calibrate."""


class ExtrapolationWarning(UserWarning):
    """A prediction was asked for outside the tested inputs."""


@contextmanager
def located(file: str | PathLike[str] | None, place: str | None = None) -> Iterator[None]:
    """Gives an input error from deeper down the file and place that it could not know."""
    try:
        yield
    except InputError as error:
        if error.file:
            raise
        raise InputError(error.problem, error.remedy, file, error.place or place) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """A remedy for a name that is not among the known ones."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    shown = ", ".join(list(by_folded.values())[:20])
    return f"Choose from: {shown}{', ...' if len(by_folded) > 20 else '.'}" if shown else ""
