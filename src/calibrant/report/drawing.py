"""A plot as a matplotlib figure, and a panel as SVG."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, StringIO
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from calibrant.report.axes import LITERAL, Whole, numbered
from calibrant.report.plot import GREY, INK, WIDTH, Key, Panel, Plot
from calibrant.report.wording import clipped

COLUMNS = 3
FONT_SIZE = 8
LETTER = 0.068  # inches: the width of a digit
_STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "font.family": "DejaVu Sans",
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.labelpad": 3,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # spares matplotlib the search for a free place
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",  # text stays text, in any script
    "svg.hashsalt": "calibrant",  # the same result gives the same file
}
_MARKS: dict[str, dict[str, Any]] = {
    "area": {"linewidth": 7, "solid_capstyle": "butt"},
    "line": {},
    "dashes": {"linestyle": "--"},
    "dot": {"linestyle": "", "marker": "o", "markersize": 4},
    "ring": {"linestyle": "", "marker": "o", "markersize": 4, "markerfacecolor": "none"},
}


class ShownFigure(Figure):
    """A notebook shows it even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(stream := BytesIO(), format="png", dpi=110)
        return stream.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """Our style in place of the user's, which is put back afterwards."""
    with matplotlib.rc_context(), np.errstate(all="ignore"), warnings.catch_warnings():
        # The browser has fonts for the scripts that matplotlib's own lacks.
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


def as_figure(plot: Plot) -> Figure:
    columns = min(COLUMNS, len(plot.panels))
    starts = range(0, len(plot.panels), columns)
    heights = [0.45 + max(x.height for x in plot.panels[i : i + columns]) for i in starts]
    with styled():
        size = max(columns * (WIDTH + 0.3), 4.2), sum(heights) + 0.7
        figure = ShownFigure(size, layout="constrained")
        grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
        for position, panel in enumerate(plot.panels):
            axes = _drawn(panel, figure.add_subplot(grid[position]))
            title = "\n".join(filter(None, [clipped(panel.title, 40), fill(panel.remark, 42)]))
            axes.set_title(title, fontsize=FONT_SIZE, **LITERAL)
        figure.suptitle(plot.title, fontweight="bold", fontsize=FONT_SIZE + 2)
        if plot.legend:
            keys, across = map(_handle, plot.legend), max(columns, 2)
            figure.legend(handles=[*keys], loc="outside lower center", ncols=across, frameon=False)
    return figure


def as_svg(panel: Panel) -> str:
    """For use within a page, inside `styled`. The title is left to the page."""
    figure = Figure((WIDTH, panel.height), frameon=False)
    axes = _drawn(panel, figure.add_axes((0, 0, 1, 1)))
    # Margins from the labels' lengths: a layout engine would double the time.
    columns = _tick_labels(axes.xaxis)
    upright = axes.xaxis.get_major_ticks(1)[0].label1.get_rotation() == 90
    left = 0.1 + LETTER * max(map(len, _tick_labels(axes.yaxis)), default=1)
    left = max(left + 0.17 * bool(axes.get_ylabel()), 0.2)
    bottom = 0.1 + (LETTER * max(map(len, columns)) if upright else 0.12)
    bottom += 0.17 * bool(axes.get_xlabel())
    height = panel.height + (bottom - 0.4 if upright else 0)
    figure.set_size_inches(WIDTH, height)
    axes.set_position(
        (left / WIDTH, bottom / height, 1 - (left + 0.2) / WIDTH, 1 - (bottom + 0.07) / height)
    )
    FigureCanvasSVG(figure).print_svg(stream := StringIO())  # type: ignore[no-untyped-call]
    return _compact(stream.getvalue())


def _drawn(panel: Panel, axes: Axes) -> Axes:
    axes.tick_params(length=2.5, width=0.6, pad=2, color=GREY, labelcolor=INK, labelsize=FONT_SIZE)
    numbered(axes.xaxis)
    numbered(axes.yaxis)
    panel.draw(axes)
    numeric = isinstance(axes.xaxis.get_major_formatter(), Whole)
    if numeric and len("  ".join(_tick_labels(axes.xaxis))) > 30:
        low, high = axes.get_xlim()
        inside = [x for x in axes.xaxis.get_majorticklocs() if low <= x <= high]
        axes.set_xticks(inside[::2])
    return axes


def _tick_labels(axis: Axis) -> list[str]:
    if not axis.get_visible():
        return []
    ticks, (low, high) = axis.get_majorticklocs().tolist(), sorted(axis.get_view_interval())
    labels = axis.get_major_formatter().format_ticks(ticks)
    return [text for tick, text in zip(ticks, labels, strict=True) if low <= tick <= high]


def _handle(key: Key) -> Line2D:
    return Line2D([], [], color=key.colour, label=key.label, **_MARKS[key.mark])


def _compact(svg: str) -> str:
    """Without the prologue, the ids that panels would share, and digits finer than a pixel."""

    def tag(match: re.Match[str]) -> str:
        # The writer escapes < and > in text, so this never touches a user's names.
        text = re.sub(r"\s+", " ", match[0])
        return "<g>" if text.startswith("<g id=") else re.sub(r"(\.\d\d)\d+(?=[ \"])", r"\1", text)

    svg = re.sub(r"<metadata>.*</metadata>", "", svg[svg.index("<svg") :], count=1, flags=re.S)
    return re.sub(r"<[^>]*>", tag, re.sub(r">\s+<", "><", svg))
