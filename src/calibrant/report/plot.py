"""A plot is a set of small panels: a page lets them flow, and a figure sets them in a grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# They stay apart for readers with any common colour blindness.
BLUE, ORANGE, GREEN, PURPLE = "#1f6aa5", "#d9690f", "#2a9d7c", "#a05ba8"
INK, GREY, PALE_GREY, PALE_BLUE = "#22272e", "#858d97", "#e2e5e9", "#bcd5ea"

WIDTH, HEIGHT = 2.8, 2.05  # of a panel, in inches


class Key(NamedTuple):
    """One entry of a legend."""

    label: str
    colour: str
    mark: Literal["area", "line", "dashes", "dot", "ring"]


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Axes], None]
    remark: str = ""
    height: float = HEIGHT


@dataclass(frozen=True)
class Plot:
    title: str
    reading: str  # how to read it
    panels: Sequence[Panel]  # none if the study has nothing of the kind
    legend: Sequence[Key] = ()
    note: str = ""


def rows_height(rows: int, row: float = 0.19) -> float:
    """Of a panel with a labelled row for each of so many things."""
    return max(0.55 + row * rows, 1.1)
