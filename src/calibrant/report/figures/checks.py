"""How far predictions can be trusted: coverage, the variance budget and the emulator."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from calibrant.data.conditions import first_seen
from calibrant.numerics.arrays import Floats, spaced
from calibrant.report.axes import (
    diagonal,
    dots,
    in_logs,
    label,
    name_rows,
    name_ticks,
    percentages,
    strokes,
)
from calibrant.report.material import Material
from calibrant.report.plot import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    PALE_GREY,
    Key,
    Panel,
    Plot,
    rows_height,
)
from calibrant.report.wording import short, some_of

MOST_ERRORS = 500
MOST_SDS = 6.0
SOURCES = {
    "posterior": Key("posterior", BLUE, "area"),
    "model_error": Key("model error", ORANGE, "area"),
    "emulator": Key("emulator", GREEN, "area"),
    "noise": Key("measurement noise", "#b9bfc7", "area"),
}


def coverage(material: Material) -> Plot:
    scored, panels = material.scored, []
    outputs = material.featured_outputs(material.summary["validation"])
    if scored:
        below = scored["probability_below"]
        by_output = [below[scored["output"] == name] for name in outputs]
        cut = f"larger ones are drawn at {MOST_SDS:g}" * bool(np.any(abs(ndtri(below)) > MOST_SDS))
        panels = [
            Panel("Coverage at every level", partial(_reliability, below, by_output)),
            Panel("Errors, test by test", partial(_errors, scored["test"], below), cut),
        ]
        if len(outputs) > 1:
            height = rows_height(len(outputs))
            panels.append(Panel("By output", partial(_covered, outputs), height=height))
    which = "held out" if material.summary["tests"]["holdout"] else "left out in turn"
    return Plot(
        "Coverage of unseen tests",
        f"These tests were {which}, so the predictions had not seen them. Honest intervals follow "
        "the diagonal and leave about one error in 20 outside the grey band; a curve below the "
        "diagonal means that they are too narrow.",
        panels,
        [
            Key("all outputs", BLUE, "line"),
            *[Key("one output", PALE_BLUE, "line")] * (len(outputs) > 1),
        ],
        f"{some_of(len(outputs), len(material.summary['validation']), 'outputs')} "
        f"{some_of(MOST_ERRORS, len(scored.get('test', ())), 'errors, with the worst')}",
    )


def budget(material: Material) -> Plot:
    everyone = material.exhibit("budget")
    outputs = material.featured_outputs(everyone)
    height = rows_height(len(outputs), 0.24)
    return Plot(
        "Variance budget",
        "Where the variance of a new measurement comes from, on average over the tests' "
        "conditions. More tests shrink the posterior's part, more runs the emulator's, and a "
        "better simulator the model error, which may be larger away from the tests.",
        [Panel("Share of the variance", partial(_budget, outputs), height=height)],
        list(SOURCES.values()),
        some_of(len(outputs), len(everyone), "outputs"),
    )


def emulator(material: Material) -> Plot:
    checks, history = material.summary["emulator"], material.summary["emulator_by_runs"]
    outputs = material.featured_outputs(material.exhibit("emulator"))
    panels = [
        Panel(name, partial(_left_out, each), f"Q² = {short(checks[name]['q2'], '.4f')}")
        for name, each in outputs.items()
    ]
    if len(history) > len(checks):
        curves = [[x for x in history if x["output"] == name] for name in outputs]
        panels.append(Panel("As runs were added", partial(_learning, curves), "a line per output"))
    return Plot(
        "Emulator checks",
        "An emulator stood in for the simulator. Each dot is a run as the emulator predicts it "
        "from the other runs: it should lie on the diagonal, or within its bar of it.",
        panels,
        [Key("a run", BLUE, "dot"), Key("95% interval", PALE_BLUE, "area")],
        some_of(len(outputs), len(checks), "outputs"),
    )


def _reliability(below: Floats, by_output: list[Floats], axes: Axes) -> None:
    levels = np.linspace(0, 1, 41)

    def shares(below: Floats) -> Floats:
        return np.searchsorted(np.sort(np.abs(2 * below - 1)), levels) / len(below)

    diagonal(axes, levels)
    for each in by_output if len(by_output) > 1 else ():
        axes.plot(levels[:-1], shares(each)[:-1], color=PALE_BLUE, linewidth=0.8)
    axes.plot(levels[:-1], shares(below)[:-1], color=BLUE, linewidth=1.6)
    percentages(axes.xaxis)
    percentages(axes.yaxis)
    label(axes, "stated level of the interval", "measurements inside")


def _errors(tests: Any, below: Floats, axes: Axes) -> None:
    errors, place = np.clip(ndtri(below), -MOST_SDS, MOST_SDS), first_seen([tests], len(tests))
    worst = int(np.nan_to_num(np.abs(errors)).argmax())
    even = np.linspace(0, len(errors) - 1, MOST_ERRORS).round().astype(int)
    shown = np.union1d(even, [worst])
    axes.axhspan(-1.96, 1.96, color=PALE_GREY, linewidth=0)
    dots(axes, place[shown], errors[shown], BLUE)
    labels = list(dict.fromkeys(tests.tolist()))
    room = max(min(26 // (max(map(len, labels)) + 2), 8), 2)
    ticks = range(len(labels))[spaced(len(labels), room)]
    name_ticks(axes.xaxis, ticks, [labels[i] for i in ticks], 12)
    axes.set_xlim(-0.5 - len(labels) / 40, len(labels) * 1.025 - 0.5)
    reach = 1.1 * max(abs(np.nan_to_num(errors[worst])), 2.8)
    axes.set_ylim(-reach, reach)
    label(axes, "test", "error, in sds")


def _covered(outputs: Mapping[str, Any], axes: Axes) -> None:
    rows, shares = np.arange(len(outputs)), [each["coverage"] for each in outputs.values()]
    strokes(axes, (0, rows), (shares, rows), color=PALE_BLUE, linewidth=8)
    axes.axvline(0.95, color=INK, linestyle="--", linewidth=0.7)
    name_rows(axes, list(outputs))
    axes.set_xlim(0, 1)
    percentages(axes.xaxis)
    label(axes, "inside the 95% interval")


def _budget(outputs: Mapping[str, Mapping[str, float]], axes: Axes) -> None:
    variances = np.array([[each[source] for source in SOURCES] for each in outputs.values()])
    shares, rows = variances / variances.sum(axis=1, keepdims=True), np.arange(len(outputs))
    for key, share, end in zip(SOURCES.values(), shares.T, shares.cumsum(axis=1).T, strict=True):
        strokes(axes, (end - share, rows), (end, rows), color=key.colour, linewidth=12)
    name_rows(axes, list(outputs))
    axes.set_xlim(0, 1)
    percentages(axes.xaxis)


def _left_out(runs: Mapping[str, Any], axes: Axes) -> None:
    natural, reach = np.exp if runs["log"] else np.asarray, 1.96 * runs["sd"]
    actual, predicted = natural(runs["actual"]), runs["predicted"]
    diagonal(axes, actual)
    low, high = natural(predicted - reach), natural(predicted + reach)
    strokes(axes, (actual, low), (actual, high), color=PALE_BLUE, zorder=0.5)
    dots(axes, actual, natural(predicted), BLUE)
    if runs["log"]:
        in_logs(axes, "xy", actual)
    label(axes, "simulator", "emulator")


def _learning(curves: list[list[Mapping[str, Any]]], axes: Axes) -> None:
    errors = [1 - np.array([x["q2"] for x in curve], dtype=float) for curve in curves]
    for curve, error in zip(curves, errors, strict=True):
        axes.plot([x["runs"] for x in curve], error, ".-", color=GREY, linewidth=0.8, markersize=4)
    in_logs(axes, "y", np.concatenate(errors))
    label(axes, "runs", "1 − Q²")
