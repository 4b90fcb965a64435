"""What the draws say of the embedding: who carries the model error, and what the bounds cut."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.finding import Finding
from calibrant.model_error.embedded.prediction import NOTABLE_CUT
from calibrant.model_error.embedded.propagation import Propagator
from calibrant.numerics.arrays import Floats, in_chunks, thinned
from calibrant.numerics.quadrature import even_rule

SHARE_DRAWS = 32
CUT_DRAWS, CUT_NODES = 200, 512
NEAR = 0.95  # of the way to a bound
PRESSING = 0.15  # of the draws, if they are that near; a flat posterior has a third as many


def describe(push: Propagator, values: Floats) -> dict[str, Any]:
    expansion, few = push.expansion, thinned(values, 1000)
    products = np.einsum("ts,tr->sr", push.shapes, push.shapes) / len(push.shapes)
    table = expansion.coefficients(few)
    covariance = np.einsum("sr,bsik,brjk->ij", products, table, table, optimize=True) / len(few)
    sd, shares, cut = np.sqrt(np.diag(covariance)), _shares(push, values), _cut(push, values)
    correlation = covariance / np.outer(sd, sd)
    return {
        "nodes": len(push.rule),
        "parameters": {
            name: {
                "sd": sd[j],
                "truncated": cut[j],
                "share": {output: each[j] for output, each in shares.items()},
                "correlation": dict(zip(expansion.names, correlation[j], strict=True)),
            }
            for j, name in enumerate(expansion.names)
        },
    }


def bound_findings(push: Propagator, values: Floats) -> Iterator[Finding]:
    expansion, few = push.expansion, thinned(values, 1000)
    reach = in_chunks(
        lambda part: expansion.reach(part, push.offsets(part)).max(axis=(1, 2)),
        few,
        push.batch_limit,
    )
    pressed, bounds = np.mean(reach > NEAR, axis=0), expansion.parameters.bounds.T
    own = few[:, len(bounds) :][:, : len(expansion.unknowns)]
    capped = np.mean(np.abs(own) > NEAR * expansion.ranges[1], axis=0) > PRESSING
    limited = {
        each.name.split(".xi")[0].removesuffix(".scale")
        for each, is_capped in zip(expansion.unknowns, capped, strict=True)
        if is_capped and (not expansion.scaled or each.name.endswith(".scale"))
    }
    for j, (name, cut) in enumerate(zip(expansion.names, _cut(push, values), strict=True)):
        low, high = bounds[expansion.positions[j]]
        if cut > NOTABLE_CUT or pressed[j] > PRESSING:
            effect = f"cuts off {cut:.1%} of" if cut > NOTABLE_CUT else "holds back"
            yield Finding(
                "at_bound",
                name,
                f"The range of {name}, {low:.4g} to {high:.4g}, {effect} the model error embedded "
                "in it, so draws and predictions may be too narrow. Widen its prior, use "
                'germ = "uniform", or have the simulator take its logarithm.',
            )
        elif name in limited:
            yield Finding(
                "at_bound",
                name,
                f"The model error embedded in {name} is as large as its prior allows, so "
                "predictions may be too narrow. Raise `model_error.coefficient_bound`, or embed "
                "in further parameters.",
            )


def _cut(push: Propagator, values: Floats) -> Floats:
    """For each embedded parameter, the share of λ + δ that lies beyond its bounds."""
    rule = even_rule(push.expansion.settings.family, len(push.expansion.names), CUT_NODES)
    even = replace(push, rule=rule)
    shares = in_chunks(
        lambda part: even.cut(part).mean(axis=(1, 2)), thinned(values, CUT_DRAWS), even.batch_limit
    )
    cut: Floats = shares.mean(axis=0)
    return cut


def _shares(push: Propagator, values: Floats) -> dict[str, Floats]:
    """For every output, over the tests: the variance from each δ alone, as a share of their sum."""
    every = Propagator(push.expansion, push.problem.at_every_cell(), push.rule)
    cells = every.problem.data.cells

    def alone(part: Floats) -> Floats:
        offsets, masks = every.offsets(part), np.eye(len(push.expansion.names))
        return np.stack([every.at(part, offsets * mask).variance for mask in masks], axis=1)

    with np.errstate(all="ignore"):
        variance = in_chunks(alone, thinned(values, SHARE_DRAWS), every.batch_limit)
        totals = {k: np.nansum(variance[..., own], axis=(0, 2)) for k, own in cells.items()}
        return {name: total / total.sum() for name, total in totals.items()}
