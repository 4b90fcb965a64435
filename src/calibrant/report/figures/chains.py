"""The draws themselves: in pairs, and in the order that they were made."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from calibrant.analysis.fitted import correlation_of
from calibrant.numerics.arrays import Floats, spaced
from calibrant.parameters import Discrete, Parameter
from calibrant.parameters.copula import rank_scores
from calibrant.report.axes import dots, in_logs, label
from calibrant.report.material import Material
from calibrant.report.plot import BLUE, GREEN, ORANGE, PURPLE, Panel, Plot
from calibrant.report.wording import some_of

MOST_PAIRS, PAIR_DRAWS = 6, 500
MOST_TRACES, TRACE_DRAWS = 5, 120
CHAIN_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)


def pairs(material: Material) -> Plot:
    everyone = material.parameters.calibrated
    draws = np.column_stack([material.chains[each.name].ravel() for each in everyone])
    draws = draws[spaced(len(draws), 4 * PAIR_DRAWS)]
    ranks = ndtr(np.column_stack([rank_scores(column) for column in draws.T]))
    straight = correlation_of(ranks)
    # A curved ridge can have no correlation at all, but shows against distance from the middle.
    folded = np.hstack([ranks, np.abs(ranks - ranks.mean(axis=0))])
    strength = np.abs(correlation_of(folded)).reshape(2, len(everyone), 2, -1).max(axis=(0, 2))
    first, second = np.triu_indices(len(everyone), 1)
    order = np.argsort(-strength[first, second], kind="stable")[:MOST_PAIRS]
    panels = [
        Panel(
            f"{everyone[j].name} against {everyone[i].name}",
            partial(_pair, everyone[i], everyone[j], draws[:, [i, j]]),
            f"rank correlation {straight[i, j]:+.2f}".replace("-", "−"),
        )
        for i, j in zip(first[order], second[order], strict=True)
    ]
    return Plot(
        "Parameters in pairs",
        "Each dot is one draw from the posterior. A round cloud means that the two are known "
        "separately, a thin ridge that only a combination of them is, and separate clouds that "
        "there are rival answers.",
        panels,
        note=some_of(len(panels), len(first), "pairs, the most dependent first"),
    )


def sampler(material: Material) -> Plot:
    figures = material.summary["parameters"]
    worst = sorted(figures, key=lambda name: -(figures[name]["rhat"] or 1))[:MOST_TRACES]
    traces = [(name, material.chains[name]) for name in figures if name in worst]
    panels = [
        Panel(name, partial(_trace, chains), height=1.5)
        for name, chains in [*traces, ("log posterior density", material.log_posterior)]
    ]
    chains = len(material.log_posterior)
    return Plot(
        "Sampler checks",
        "Each colour is one chain of draws. They should overlap in one level band: a drift, or a "
        "chain that keeps apart, means that sampling stopped too soon.",
        panels,
        note=f"{some_of(len(worst), len(figures), 'parameters, those with the worst R-hat')} "
        f"{some_of(min(chains, len(CHAIN_COLOURS)), chains, 'chains')}",
    )


def _pair(first: Parameter, second: Parameter, draws: Floats, axes: Axes) -> None:
    x, y = draws[spaced(len(draws), PAIR_DRAWS)].T.copy()
    for which, each, values in (("x", first, x), ("y", second, y)):
        if isinstance(each.prior, Discrete):
            jitter = np.random.default_rng(ord(which)).uniform(-0.15, 0.15, len(values))
            values += jitter * np.diff(each.prior.values).min()
        if each.prior.log:
            in_logs(axes, which, values)
    dots(axes, x, y, BLUE)
    label(axes, first.name, second.name)


def _trace(chains: Floats, axes: Axes) -> None:
    steps = np.arange(chains.shape[1])[spaced(chains.shape[1], TRACE_DRAWS)]
    for chain, colour in zip(chains, CHAIN_COLOURS, strict=False):
        axes.plot(steps, chain[steps], color=colour, linewidth=0.5, alpha=0.85)
    label(axes, "draw")
