"""What the panels share: ticks, labels and marks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, Formatter, LogLocator, MaxNLocator, NullLocator

from calibrant.numerics.arrays import Floats
from calibrant.report.plot import GREY
from calibrant.report.wording import clipped

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # names are never formulas
LONGEST_LABEL, LONGEST_NAME = 34, 18
WIDE_RATIO = 20  # from here on, a log axis is worth having


class Whole(Formatter):
    """Each tick written out in full, with no offset in a corner to overlook."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        # On a linear axis that crosses zero, round-off can leave that tick a hair from it.
        dust = 1e-9 * max(values) if len(values) and min(values) < 0 else 0
        return [_written(0.0 if abs(value) <= dust else value) for value in values]


def _written(value: float) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        text = f"{value:.12g}"
    else:
        digits, exponent = f"{value:.11e}".split("e")
        text = f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    return text.replace("-", "−")


def numbered(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(Whole())


def in_logs(axes: Axes, which: str, values: Floats) -> None:
    """Makes the axes "x", "y" or "xy" logarithmic, if the values span enough for that."""
    positive = values[np.isfinite(values) & (values > 0)]
    if len(positive) and positive.max() > WIDE_RATIO * positive.min():
        for name in which:
            axes.set(**{f"{name}scale": "log"})
            axis: Axis = getattr(axes, f"{name}axis")
            few = positive.max() < 300 * positive.min()
            axis.set_major_locator(LogLocator(subs=(1, 3) if few else (1,), numticks=5))
            axis.set_major_formatter(Whole())
            axis.set_minor_locator(NullLocator())


def label(axes: Axes, x: str = "", y: str = "") -> None:
    axes.set_xlabel(clipped(x, LONGEST_LABEL + 8), **LITERAL)
    axes.set_ylabel(clipped(y, LONGEST_LABEL - 6), **LITERAL)


def name_ticks(
    axis: Axis, ticks: Sequence[int], names: Sequence[str], longest: int, rotation: int = 0
) -> None:
    axis.set_ticks(ticks, [clipped(each, longest) for each in names], rotation=rotation, **LITERAL)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Row 0 is at the top."""
    name_ticks(axes.yaxis, range(len(names)), names, LONGEST_NAME)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def name_columns(axes: Axes, names: Sequence[str]) -> None:
    upright = (max(map(len, names)) + 1) * len(names) > 24
    name_ticks(axes.xaxis, range(len(names)), names, LONGEST_NAME - 4, 90 * upright)
    axes.set_xlim(-0.5, len(names) - 0.5)


def percentages(axis: Axis) -> None:
    axis.set_major_locator(FixedLocator([0, 0.5, 1]))
    axis.set_major_formatter("{x:.0%}")


def hide_heights(axes: Axes) -> None:
    """For densities, whose heights mean nothing to a reader."""
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    axes.set_ylim(bottom=0)


def dots(axes: Axes, x: Any, y: Any, colour: str, ring: bool = False, crowd: int = 0) -> None:
    """They shrink as they, or the `crowd` that they belong to, grow in number."""
    size = float(np.interp(max(np.size(x), crowd), [20, 300], [3.8, 1.9]))
    face, edge = ("none", 0.6) if ring else (colour, 0)
    axes.plot(x, y, "o", color=colour, markersize=size, mfc=face, markeredgewidth=edge)


def strokes(axes: Axes, start: tuple[Any, Any], end: tuple[Any, Any], **style: Any) -> None:
    """Many straight lines as one path, which is far quicker and smaller than a collection."""
    x0, y0, x1, y1 = np.broadcast_arrays(*start, *end)
    gap = np.full(len(x0), np.nan)
    x, y = (np.column_stack([a, b, gap]).ravel() for a, b in ((x0, x1), (y0, y1)))
    axes.plot(x, y, solid_capstyle="butt", **style)


def diagonal(axes: Axes, values: Floats) -> None:
    if len(finite := values[np.isfinite(values)]):
        ends = [finite.min(), finite.max()]
        axes.plot(ends, ends, color=GREY, linewidth=0.7, zorder=1)
