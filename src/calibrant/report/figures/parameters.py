"""Priors, posteriors and the distributions fitted to them."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from calibrant.analysis.fitted import Marginal
from calibrant.numerics.arrays import Floats, spaced
from calibrant.parameters import Discrete, Parameter
from calibrant.report.axes import dots, hide_heights, in_logs, label, name_rows, name_ticks, strokes
from calibrant.report.material import Material
from calibrant.report.plot import (
    BLUE,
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
from calibrant.report.wording import some_of

BINS = 120
ZOOM = 0.12  # a posterior that spans less of the prior's range than this is shown alone
MOST_GROUPS, MOST_VARYING = 24, 6
DENSITY_HEIGHT = 1.45
_WITH_ERROR = {"embedded": "with its model error, λ + δ", "hierarchical": "in a new group"}


def posterior(material: Material) -> Plot:
    kind = material.summary["model_error"]
    panels = [_marginal(material, each) for each in material.featured]
    legend = [Key("prior", PALE_GREY, "area"), Key("posterior", BLUE, "line")]
    reading = (
        "Grey is what was assumed, and blue what is known after the measurements: if they are "
        "as wide as each other, nothing was learnt."
    )
    if kind in _WITH_ERROR:
        legend.append(Key(_WITH_ERROR[kind], ORANGE, "line"))
        reading += " Where there is an orange curve, blue is only its centre: use the orange."
    legend.append(Key("nominal value", INK, "dashes"))
    note = some_of(len(panels), len(material.parameters), "parameters")
    return Plot("Prior against posterior", reading, panels, legend, note)


def groups(material: Material) -> Plot:
    everyone = material.summary.get("hierarchy", {}).get("groups", {})
    varying = list(next(iter(everyone.values()), ()))
    panels, shown = [], 0
    for name in varying[:MOST_VARYING]:
        ranked = sorted(everyone, key=lambda group: everyone[group][name]["mean"] or 0)
        shown = min(len(ranked), MOST_GROUPS)
        picks = np.linspace(0, len(ranked) - 1, shown).round().astype(int)
        own = {ranked[i]: everyone[ranked[i]][name] for i in picks}
        draw = partial(_groups, own, material.draws[name])
        panels.append(Panel(name, draw, height=rows_height(shown, 0.15) - 0.15))
    return Plot(
        "Each group's own parameters",
        "Each row is one group's 95% interval. The further the rows lie apart, the more the "
        "simulator must be retuned from group to group, and the wider the range for a new one.",
        panels,
        [Key("a group", BLUE, "line"), Key("95% of new groups", PALE_GREY, "area")],
        f"{some_of(shown, len(everyone), 'groups, from least to greatest')} "
        f"{some_of(len(panels), len(varying), 'parameters')}",
    )


def distributions(material: Material) -> Plot:
    panels = [
        Panel(
            name,
            partial(_fitted, marginal),
            marginal.best.distribution.family.name if marginal.best else "no family fits",
            DENSITY_HEIGHT,
        )
        for name, marginal in material.joint.marginals.items()
        if not marginal.discrete
    ]
    return Plot(
        "Distributions for the next code",
        "The histogram holds the draws of samples.csv, and the curve is the standard distribution "
        "that fits them. Sampling such curves one by one would lose the correlations: use the "
        "draws, or the copula that `calibrant export` writes.",
        panels,
        [Key("draws", PALE_BLUE, "area"), Key("fitted distribution", BLUE, "line")],
        some_of(len(material.featured), len(material.parameters), "parameters"),
    )


def _marginal(material: Material, parameter: Parameter) -> Panel:
    name, prior = parameter.name, parameter.prior
    draws = material.chains[name].ravel()
    if isinstance(prior, Discrete):
        return Panel(name, partial(_levels, prior, draws), height=DENSITY_HEIGHT)
    scale = np.log if prior.log else np.asarray
    curves = [scale(draws), *[scale(material.draws[name])] * material.spreads(name)]
    low, high = np.quantile(np.concatenate(curves), [0.001, 0.999])
    whole = np.clip(scale(prior.box), [-np.inf, high], [low, np.inf])
    window, remark = whole, ""
    if 0 < high - low < ZOOM * np.ptp(whole):
        margins = (high - low) * np.array([-0.3, 0.3])
        window = np.clip(margins + np.array([low, high]), *whole)
        ends = np.exp(whole) if prior.log else whole
        remark = f"magnified from the prior's {ends[0]:.3g} to {ends[1]:.3g}"
    draw = partial(_densities, parameter, curves, window, whole)
    return Panel(name, draw, remark, DENSITY_HEIGHT)


def _density(draws: Floats, window: Floats) -> Floats:
    """At the middles of `BINS` bins. The kernel is mirrored at the ends, which may be bounds."""
    unit = (draws - window[0]) / np.ptp(window)
    counts = np.histogram(unit, BINS, (0, 1))[0]
    # From the narrowest quarter of the draws, so that separate modes are not blurred together.
    quarter = np.ptp(np.quantile(unit, np.linspace([0, 0.25], [0.75, 1], 16)), axis=1).min()
    width = max(0.45 * quarter * BINS, 0.6)
    kernel = np.exp(-((np.arange(-BINS, BINS + 1) / width) ** 2) / 2)
    smooth = np.convolve(np.pad(counts, BINS, "symmetric"), kernel / kernel.sum(), "valid")
    density: Floats = smooth * BINS / len(draws) / np.ptp(window)
    return density


def _densities(
    parameter: Parameter, curves: list[Floats], window: Floats, whole: Floats, axes: Axes
) -> None:
    """The draws of each curve, the range shown and the prior's are in logs where the prior is."""
    prior = parameter.prior
    natural = np.exp if prior.log else np.asarray
    edges = np.linspace(window[0], window[1], BINS + 1)
    x = natural((edges[1:] + edges[:-1]) / 2)
    before = np.diff(ndtr(prior.to_normal(natural(edges)))) / np.diff(edges)
    after = [_density(each, window) for each in curves]
    axes.fill_between(x, before, color=PALE_GREY, linewidth=0)
    axes.fill_between(x, after[0], color=BLUE, alpha=0.22, linewidth=0)
    for density, colour in zip(after, (BLUE, ORANGE), strict=False):
        axes.plot(x, density, color=colour)
    if prior.log:
        in_logs(axes, "x", x)
    axes.axvline(parameter.nominal, ymax=0.82, color=INK, linestyle="--", linewidth=0.7)
    axes.set_xlim(*natural(window))
    hide_heights(axes)
    if np.ptp(window) < np.ptp(whole):
        _magnifier((window - whole[0]) / np.ptp(whole), axes)


def _magnifier(part: Floats, axes: Axes) -> None:
    """A bar for the prior's whole range, on which the part that is shown is marked."""
    axes.set_ylim(top=1.2 * axes.get_ylim()[1])
    place: dict[str, Any] = {"transform": axes.transAxes, "solid_capstyle": "butt"}
    axes.plot([0, 1], [0.96, 0.96], color=PALE_GREY, linewidth=5, **place)
    marked = part.mean() + max(np.ptp(part), 0.012) * np.array([-0.5, 0.5])
    axes.plot(marked, [0.96, 0.96], color=BLUE, linewidth=5, **place)
    axes.plot([0, *part, 1], [0.8, 0.93, 0.93, 0.8], color=GREY, linewidth=0.4, **place)


def _levels(prior: Discrete, draws: Floats, axes: Axes) -> None:
    places = np.arange(len(prior.values))
    width = min(110 / len(places), 24)
    strokes(axes, (places, 0), (places, prior.probabilities), color=PALE_GREY, linewidth=width)
    shares = [np.mean(draws == value) for value in prior.values]
    strokes(axes, (places, 0), (places, shares), color=BLUE, linewidth=width / 2)
    named = range(len(places))[spaced(len(places), 5)]
    name_ticks(axes.xaxis, named, [f"{prior.values[i]:.4g}" for i in named], 10)
    axes.set_xlim(-0.5, len(places) - 0.5)
    axes.set_ylim(bottom=0)
    label(axes, y="probability")


def _groups(own: dict[str, Any], new: Floats, axes: Axes) -> None:
    rows = np.arange(len(own))
    mean, low, high = (
        np.array([each[key] for each in own.values()], dtype=float)
        for key in ("mean", "q025", "q975")
    )
    axes.axvspan(*np.quantile(new, [0.025, 0.975]), color=PALE_GREY, linewidth=0)
    strokes(axes, (low, rows), (high, rows), color=BLUE)
    dots(axes, mean, rows, BLUE)
    name_rows(axes, list(own))


def _fitted(marginal: Marginal, axes: Axes) -> None:
    low, high = np.quantile(marginal.draws, [0.001, 0.999])
    edges = np.linspace(low, high, 31)
    shares = np.histogram(marginal.draws, edges)[0] / len(marginal.draws)
    steps = np.repeat(shares / np.diff(edges), 2)
    axes.fill_between(np.repeat(edges, 2)[1:-1], steps, color=PALE_BLUE, linewidth=0)
    if marginal.best:
        edges = np.linspace(low, high, BINS)
        density = np.diff(marginal.best.distribution.cdf(edges)) / np.diff(edges)
        axes.plot((edges[1:] + edges[:-1]) / 2, density, color=BLUE)
    hide_heights(axes)
