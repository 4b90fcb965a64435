"""The measurements against the simulator, before and after calibration."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from calibrant.data.conditions import Column
from calibrant.data.features import is_category
from calibrant.numerics.arrays import Floats, Indices, Mask
from calibrant.report.axes import diagonal, dots, in_logs, label, name_columns, strokes
from calibrant.report.material import Material
from calibrant.report.plot import BLUE, GREY, INK, ORANGE, PALE_BLUE, Key, Panel, Plot
from calibrant.report.wording import some_of

MOST_CURVES, CURVES_PER_OUTPUT = 12, 5
MOST_LEVELS = 12
RESIDUAL_PANELS = 3  # shared among the outputs, though each gets one
_CENTRES = {"embedded": "at the centre λ", "hierarchical": "at the centre of all the groups"}
_MEASURED = [Key("measured", INK, "dot"), Key("measured, and held out", ORANGE, "dot")]


@dataclass(frozen=True)
class Compared:
    """One output's measurements beside what is predicted for them, in its own unit."""

    name: str
    log: bool
    along: str | None
    inputs: Mapping[str, Column]
    test: Column
    held_out: Mask
    measured: Floats
    nominal: Floats
    simulator: Floats  # calibrated, without its model error
    median: Floats
    q025: Floats
    q975: Floats

    def take(self, cells: Indices) -> Self:
        arrays = {key: x for key, x in vars(self).items() if isinstance(x, np.ndarray)}
        taken: dict[str, Any] = {key: x[cells] for key, x in arrays.items()}
        return replace(self, inputs={key: x[cells] for key, x in self.inputs.items()}, **taken)

    @property
    def varying(self) -> dict[str, Column]:
        return {name: x for name, x in self.inputs.items() if len(np.unique(x)) > 1}

    @property
    def abscissa(self) -> str | None:
        """The only input that varies, if it is a number and the prediction a function of it."""
        match list(self.varying.items()):
            case [(name, column)] if not is_category(column):
                # Groups are predicted apart even where their inputs are the same.
                order = np.argsort(column)
                steps = np.diff(self.median[order])[np.diff(column[order]) == 0]
                return name if np.all(np.abs(steps) <= 0.01 * np.ptp(self.median)) else None
        return None

    def beyond_simulator(self, values: Floats) -> Floats:
        return np.log(values / self.simulator) if self.log else values - self.simulator


def predictions(material: Material) -> Plot:
    outputs = _outputs(material)
    room = min(CURVES_PER_OUTPUT, MOST_CURVES // max(len(outputs), 1))
    panels = [panel for each in outputs for panel in _views(each, room)]
    own = ", for each test's own group" * (material.summary["model_error"] == "hierarchical")
    curves = any(each.along or each.abscissa for each in outputs)
    return Plot(
        "Data against predictions, before and after",
        "Grey is the simulator at its nominal values, and blue the calibrated prediction with "
        f"any model error{own}. Measurements should lie in the blue interval; where predictions "
        "are drawn against measurements, the interval should cross the diagonal.",
        panels,
        [
            Key("before", GREY, "dashes" if curves else "ring"),
            Key("after", BLUE, "line" if curves else "dot"),
            Key("95% interval of a measurement", PALE_BLUE, "area"),
            *[Key("measured", INK, "dot")] * curves,
            *[Key("held-out test", ORANGE, "dot")] * any(x.held_out.any() for x in outputs),
        ],
        _note(material, outputs),
    )


def residuals(material: Material) -> Plot:
    outputs, kind = _outputs(material), material.summary["model_error"]
    panels = [
        Panel(each.name, partial(_residuals, each, name))
        for each in outputs
        for name in _telling_inputs(each)[: max(RESIDUAL_PANELS // len(outputs), 1)] or [""]
    ]
    allowed = "noise" if kind == "none" else "model error and noise"
    return Plot(
        "Residuals",
        f"Each dot is a measurement less the calibrated simulator {_CENTRES.get(kind, 'alone')}, "
        "against the inputs that explain most of that. A trend is error in the simulator that "
        f"no parameter value removes; the bars show what is allowed for as {allowed}.",
        panels,
        [
            *_MEASURED[: 1 + any(x.held_out.any() for x in outputs)],
            Key("95% interval", PALE_BLUE, "area"),
        ],
        _note(material, outputs),
    )


def _outputs(material: Material) -> list[Compared]:
    stored = material.featured_outputs(material.exhibit("predictions"))
    return [
        Compared(name=name, held_out=material.in_role(each["test"], "holdout"), **each)
        for name, each in stored.items()
    ]


def _note(material: Material, outputs: list[Compared]) -> str:
    series = material.study.data.series
    shown, total = sum(len(x.measured) for x in outputs), sum(len(series[x.name]) for x in outputs)
    parts = some_of(len(outputs), len(series), "outputs"), some_of(shown, total, "measurements")
    return " ".join(parts)


def _views(output: Compared, room: int) -> Iterator[Panel]:
    """Curves where one input orders the points, and otherwise a comparison point by point."""
    if output.abscissa:
        yield Panel(output.name, partial(_curve, output, output.abscissa))
        return
    yield Panel(output.name, partial(_parity, output), "all tests" * bool(output.along))
    if output.along:
        # Held-out tests first, since they are the harder check.
        held, fitted = (
            list(dict.fromkeys(output.test[x])) for x in (output.held_out, ~output.held_out)
        )
        for test in [*held[: max(room - 2, 1, room - len(fitted))], *fitted][:room]:
            own = output.take(np.flatnonzero(output.test == test))
            remark = f"test {test}{', held out' * (test in held)}"
            yield Panel(output.name, partial(_curve, own, output.along), remark)


def _curve(output: Compared, name: str, axes: Axes) -> None:
    output = output.take(np.argsort(output.inputs[name], kind="stable"))
    x = output.inputs[name]
    if np.ptp(x):
        axes.fill_between(x, output.q025, output.q975, color=PALE_BLUE, linewidth=0)
        axes.plot(x, output.nominal, color=GREY, linestyle="--", linewidth=1)
        axes.plot(x, output.median, color=BLUE, linewidth=1)
    else:
        _intervals(axes, x, output.q025, output.q975)
        dots(axes, x, output.nominal, GREY, ring=True)
        dots(axes, x, output.median, BLUE)
    _measurements(axes, x, output.measured, output.held_out, INK)
    if output.log:
        in_logs(axes, "y", np.append(output.measured, output.nominal))
    label(axes, name)


def _parity(output: Compared, axes: Axes) -> None:
    measured = output.measured
    diagonal(axes, np.concatenate([measured, output.q025, output.q975]))
    _intervals(axes, measured, output.q025, output.q975)
    dots(axes, measured, output.nominal, GREY, ring=True)
    _measurements(axes, measured, output.median, output.held_out, BLUE)
    if output.log:
        in_logs(axes, "xy", measured)
    label(axes, "measured", "predicted")


def _telling_inputs(output: Compared) -> list[str]:
    """Those that explain most of the residuals come first."""
    residuals = output.beyond_simulator(output.measured)
    usable = {
        name: column
        for name, column in output.varying.items()
        if not is_category(column) or len(np.unique(column)) <= MOST_LEVELS
    }
    return sorted(usable, key=lambda name: _unexplained(usable[name], residuals))


def _residuals(output: Compared, name: str, axes: Axes) -> None:
    residuals = output.beyond_simulator(output.measured)
    x = output.inputs[name] if name else np.arange(1.0, len(residuals) + 1)
    if is_category(x):
        levels, x = np.unique(x, return_inverse=True)
        x = x + np.linspace(-0.3, 0.3, len(x))
        name_columns(axes, levels.tolist())
    axes.axhline(0, color=GREY, linewidth=0.7, zorder=2.2)
    _intervals(axes, x, output.beyond_simulator(output.q025), output.beyond_simulator(output.q975))
    _measurements(axes, x, residuals, output.held_out, INK)
    difference = "ln(measured / simulator)" if output.log else "measured − simulator"
    label(axes, name or "measurement", difference)


def _unexplained(column: Column, residuals: Floats) -> float:
    """The variance that is left by a cubic, or by a mean for each level."""
    known = np.isfinite(residuals)
    levels, rank = np.unique(column, return_inverse=True)
    basis = np.eye(len(levels))[rank] if is_category(column) else np.vander(rank / len(levels), 4)
    fit, _, used, _ = np.linalg.lstsq(basis[known], residuals[known])
    left = residuals[known] - basis[known] @ fit
    return float(left @ left) / max(len(left) - int(used), 1)


def _intervals(axes: Axes, x: Floats, low: Floats, high: Floats) -> None:
    width = float(np.interp(len(x), [20, 300], [3.5, 1.2]))
    strokes(axes, (x, low), (x, high), color=PALE_BLUE, linewidth=width, zorder=0.5)


def _measurements(axes: Axes, x: Floats, y: Floats, held_out: Mask, colour: str) -> None:
    for own, shade in ((~held_out, colour), (held_out, ORANGE)):
        dots(axes, x[own], y[own], shade, crowd=len(x))
