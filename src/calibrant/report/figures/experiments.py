"""What each test was used for, and what it told."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from calibrant.allocation import Allocation
from calibrant.data.conditions import Column
from calibrant.data.features import is_category
from calibrant.numerics.arrays import Floats, Mask, spaced
from calibrant.report.axes import dots, label, name_columns, name_rows, percentages, strokes
from calibrant.report.material import Material
from calibrant.report.plot import BLUE, GREY, ORANGE, Key, Panel, Plot, rows_height
from calibrant.report.wording import counted, some_of

MOST_ROWS = 12
MOST_DOTS = 150  # of each role, for each input
MOST_DATASETS = 6
ROLES = {
    "discrepancy": Key("trains the model error", GREY, "dot"),
    "calibration": Key("calibrates", BLUE, "dot"),
    "holdout": Key("held out", ORANGE, "dot"),
}


def information(material: Material) -> Plot:
    figures = material.summary["information"]
    firsts = [test for x in material.featured for test in figures["best_tests"][x.name][:1]]
    tests, outputs = _best(figures["tests"], firsts), _best(figures["outputs"])
    total = len(figures["tests"]) + figures["tests_omitted"]
    panels = []
    if len(outputs) > 1:
        height = rows_height(len(outputs))
        panels.append(Panel("Information by output", partial(_bits, outputs), height=height))
    if total > 1:
        panels += _by_test(material, tests, list(outputs))
    return Plot(
        "Which measurements inform the answer",
        "The bars show what would be lost without each test or output: one bit doubles the volume "
        "of the posterior. If one test stands far above the rest, the answer rests on it, so "
        "check that test first.",
        panels,
        note=f"{some_of(len(tests), total, 'tests, the most informative first')} "
        f"{some_of(MOST_ROWS, len(material.parameters), 'parameters')}",
    )


def allocation(material: Material) -> Plot:
    panels, splits = [], list(material.allocations.items())[:MOST_DATASETS]
    for name, split in splits:
        source = next(each for each in material.study.sources if each.name == name)
        conditions, prefix = source.dataset.conditions, f"{name}: " * bool(name)
        labels = [source.dataset.qualified(str(each)) for each in conditions.labels]
        roles = {role: material.in_role(labels, role) for role in ROLES}
        inputs = dict(list(conditions.inputs.items())[:MOST_ROWS])
        panels += [
            Panel(
                f"{prefix}Coverage of the inputs' range",
                partial(_hull, split),
                f"{counted(len(split.hull), 'test')} enclose all the others",
            ),
            Panel(
                f"{prefix}The tests, input by input",
                partial(_roles, inputs, roles),
                height=rows_height(len(inputs), 0.37),
            ),
        ]
    used = [key for role, key in ROLES.items() if material.summary["tests"][role]]
    return Plot(
        "Allocation of the tests",
        "The outermost tests train the model error, so that it is never extrapolated: the curve "
        "shows how much of the tested volume they enclose as they are added. The tests that "
        "calibrate should be spread evenly inside them.",
        panels,
        used,
        " ".join(note for _, split in splits for note in split.notes),
    )


def _best(figures: Mapping[str, Any], favoured: Sequence[str] = ()) -> dict[str, Any]:
    """Those with the most bits, though half the room is kept for the `favoured`."""
    ranked = sorted(figures, key=lambda name: -(figures[name]["bits"] or 0))
    sure = {*ranked[: MOST_ROWS // 2], *favoured}
    kept = sorted(ranked, key=lambda name: name not in sure)[:MOST_ROWS]
    return {name: figures[name] for name in ranked if name in kept}


def _by_test(material: Material, tests: dict[str, Any], outputs: list[str]) -> Iterator[Panel]:
    height = rows_height(len(tests), 0.15)
    yield Panel("Information by test", partial(_bits, tests, name="test"), height=height)
    names = [each.name for each in material.featured][:MOST_ROWS]
    if len(names) > 1:
        widening = np.array([[x["widening"][k] for k in names] for x in tests.values()], float) - 1
        yield Panel(
            "Which test informs which parameter",
            partial(_grid, widening, list(tests), names),
            f"darkest: without it, the sd is {100 * np.nan_to_num(widening).max():.3g}% more",
            height,
        )
    if len(outputs) > 1:
        rows = [[x["outputs"].get(k, {}).get("misfit") for k in outputs] for x in tests.values()]
        misfit = np.array(rows, float)
        yield Panel(
            "Misfit at the nominal values",
            partial(_grid, misfit, list(tests), outputs),
            f"darkest: {np.nan_to_num(misfit).max():.3g} sds beyond the model error",
            height,
        )


def _bits(figures: Mapping[str, Any], axes: Axes, name: str = "") -> None:
    rows, bits = np.arange(len(figures)), np.array([x["bits"] for x in figures.values()], float)
    strokes(axes, (0, rows), (bits, rows), color=BLUE, linewidth=7)
    name_rows(axes, list(figures))
    axes.set_xlim(left=0)
    label(axes, "bits lost without it", name)


def _grid(values: Floats, rows: Sequence[str], columns: Sequence[str], axes: Axes) -> None:
    shades = LinearSegmentedColormap.from_list("", ["#f1f5f9", BLUE, "#0d2f4d"])
    x, y = np.arange(len(columns) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
    top = np.nan_to_num(values).max() or 1
    axes.pcolormesh(x, y, values, cmap=shades, vmin=0, vmax=top, edgecolors="white", linewidth=0.5)
    name_rows(axes, rows)
    name_columns(axes, columns)
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)
    label(axes, y="test")


def _hull(split: Allocation, axes: Axes) -> None:
    counts = np.arange(1, len(split.coverage) + 1)
    axes.plot(counts, split.coverage, color=GREY, linewidth=0.9)
    dots(axes, counts, split.coverage, GREY)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    percentages(axes.yaxis)
    label(axes, "tests, in the order added", "volume enclosed")


def _roles(inputs: Mapping[str, Column], roles: Mapping[str, Mask], axes: Axes) -> None:
    columns = [
        np.unique(x, return_inverse=True)[1] if is_category(x) else x for x in inputs.values()
    ]
    unit = np.array([(x - x.min()) / (np.ptp(x) or 1) for x in columns])
    for offset, (role, own) in zip((-0.2, 0, 0.2), roles.items(), strict=True):
        if own.any():
            x = unit[:, own][:, spaced(int(own.sum()), MOST_DOTS)]
            y = np.repeat(np.arange(len(inputs)) + offset, x.shape[1])
            dots(axes, x.ravel(), y, ROLES[role].colour)
    name_rows(axes, list(inputs))
    axes.set_xticks([0, 1], ["least", "greatest"])
