"""Findings on each parameter: do the data settle it, and within its prior?"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from calibrant.analysis.information import invert
from calibrant.analysis.linearisation import Linearisation
from calibrant.analysis.wording import listed
from calibrant.finding import Finding
from calibrant.numerics.arrays import Floats, Mask
from calibrant.parameters import Continuous, Parameter

# As shares of the prior's sd.
UNINFORMED, LOOSE = 0.7, 0.5
LEAST_GAIN = 0.25  # nats from prior to posterior: more is information, however wide the result
# The factor by which a trade-off widens a parameter: enough if it is left loose, and in any case.
TRADING, LOCKED = 3.0, 15.0
FAR_TAIL = 3.0  # prior sds


def normal_scores(columns: Floats) -> Floats:
    """Standard normals of the same ranks, along the first axis."""
    ranks = np.argsort(np.argsort(columns, axis=0, kind="stable"), axis=0)
    scores: Floats = ndtri((ranks + 0.5) / len(columns))
    return scores


@dataclass(frozen=True)
class Marginal:
    """One parameter's posterior beside its prior."""

    parameter: Parameter  # with its prior cut to the emulator's range
    draws: Floats

    def scaled(self, values: Floats) -> Floats:
        return np.log(values) if self.parameter.prior.log else values

    @cached_property
    def prior_draws(self) -> Floats:
        draws: Floats = self.parameter.prior.from_normal(ndtri((np.arange(2000) + 0.5) / 2000))
        return draws

    @cached_property
    def sd_ratio(self) -> float:
        """The posterior's sd as a share of the prior's, in logs where the prior is."""
        return float(self.scaled(self.draws).std() / self.scaled(self.prior_draws).std())

    @property
    def uninformed(self) -> bool:
        edges = np.unique(self.prior_draws[199:-1:200])
        after, before = (
            np.bincount(np.searchsorted(edges, each), minlength=len(edges) + 1) / len(each)
            for each in (self.draws, self.prior_draws)
        )
        gain = after[after > 0] @ np.log(after[after > 0] / before[after > 0])
        return bool(self.sd_ratio > UNINFORMED and gain < LEAST_GAIN)

    def presses_on(self, bound: float, artificial: bool) -> bool:
        """It peaks at the bound, and not because the prior does. Any cut of ours is too much."""
        edge = self.scaled(np.array(bound))
        if not np.isfinite(edge):
            return False
        gaps = np.abs(self.scaled(self.draws) - edge)
        middle = np.median(gaps)
        near = np.mean(gaps <= middle / 4)
        drawn_there = np.mean(np.abs(self.scaled(self.prior_draws) - edge) <= middle) < 0.2
        # For half a Gaussian, `near` is 0.13 and the mean gap is 1.32 sds.
        peaks = near > 0.1 and gaps.mean() <= 1.36 * gaps.std()
        return bool(drawn_there and (peaks or near > 0.5 or (artificial and near > 0.05)))


def unidentified(marginal: Marginal) -> Iterator[Finding]:
    if marginal.uninformed:
        name = marginal.parameter.name
        yield Finding(
            "unidentified",
            name,
            f"The data barely inform {name}: its posterior is {marginal.sd_ratio:.0%} as wide as "
            "its prior. Such a result is mostly the prior, so do not quote it as measured. Justify "
            "the prior, or add tests or outputs that respond to the parameter.",
        )


def at_bound(marginal: Marginal, stated: Parameter) -> Iterator[Finding]:
    """`stated` has the prior as the study gives it."""
    name, prior = stated.name, marginal.parameter.prior
    if not isinstance(prior, Continuous):
        return
    ends = (("lower", prior.low, stated.prior.low), ("upper", prior.high, stated.prior.high))
    pressed = [end for end in ends if marginal.presses_on(end[1], end[1] != end[2])]
    for side, bound, own in pressed:
        yield Finding(
            "at_bound",
            name,
            f"{name} presses on the {side} bound of its prior, {bound:.4g}. The best fit may lie "
            "beyond, and other parameters may be making up for it. Widen the prior or, if the "
            "bound is physical, look for what the simulator lacks."
            if bound == own
            else f"{name} presses on the {side} end of the emulator's range, {bound:.4g}, far out "
            "in its prior. The posterior is cut off there. Widen or move the prior, which widens "
            "that range too.",
        )
    middle = np.median(marginal.draws)
    sds = abs(float(prior.to_normal(np.array(middle))))
    if not pressed and prior.normal and sds > FAR_TAIL:
        yield Finding(
            "at_bound",
            name,
            f"The data pull {name} to {middle:.4g}, {sds:.1f} sd into the tail of its prior. The "
            "prior and the data disagree, and the result is a compromise. Check the prior and its "
            "unit, and widen it if it was a guess.",
        )


def trade_offs(marginals: list[Marginal], theta: Floats, linear: Linearisation) -> list[Finding]:
    """`theta` are draws from one mode. Ranks straighten a bent ridge, and slopes see a ring."""
    size, prior = len(marginals), linear.prior_precision
    if size < 2 or len(theta) < 10 * size:
        return []
    # Ties are broken at random, or the order of the draws would correlate them.
    jitter = 1e-9 * np.ptp(theta, axis=0) * linear.rng.random(theta.shape)
    scores = np.where(np.ptp(theta, axis=0) > 0, theta + jitter, linear.rng.random(theta.shape))
    correlation = np.asarray(np.corrcoef(normal_scores(scores), rowvar=False))
    ranked = np.linalg.inv(correlation + 1e-9 * np.eye(size))
    loose = np.array([each.sd_ratio > LOOSE for each in marginals])
    sampled = np.sqrt(np.diag(ranked) / np.diag(prior))
    local = np.sqrt(invert(linear.precision, prior)[0] * np.diag(linear.precision) / np.diag(prior))
    factors = np.where(loose, np.maximum(sampled, local), sampled)
    trading = factors > np.where(loose, TRADING, LOCKED)
    links = np.zeros((size, size), dtype=bool)
    for j in np.flatnonzero(trading):
        precision = ranked if sampled[j] > TRADING else linear.precision
        ties = np.abs(precision[j]) / np.sqrt(np.diag(precision)) * (np.arange(size) != j)
        links[j] = ties >= 0.7 * ties.max()
    findings = []
    for members in _groups(links):
        names = [marginals[j].parameter.name for j in members]
        pair = correlation[members[0], members[1]]
        tie = f" (rank correlation {pair:.3f})" if len(names) == 2 and abs(pair) > 0.8 else ""
        worst = members[factors[members].argmax()]
        findings.append(
            Finding(
                "confounded",
                ", ".join(names),
                f"{listed(names)} trade off{tie}: the data settle a combination of them, and "
                f"{marginals[worst].parameter.name} is {factors[worst]:,.0f} times as uncertain as "
                f"it would be with the other{'s' * (len(names) > 2)} known. Use the joint draws in "
                "samples.csv, never the intervals one by one. To separate them, fix one, or add "
                "tests in which they act differently.",
            )
        )
    return findings


def _groups(links: Mask) -> list[list[int]]:
    """The sets of two or more that these links join."""
    reach = np.linalg.matrix_power(links | links.T | np.eye(len(links), dtype=bool), len(links))
    rows = np.unique(reach, axis=0)[::-1]
    return [np.flatnonzero(row).tolist() for row in rows if row.sum() > 1]


def mimicked(marginals: list[Marginal], linear: Linearisation) -> Iterator[Finding]:
    """Parameters that the model error leaves loose, and that the noise alone would not."""
    both = np.stack([linear.precision, linear.precision_without_error])
    variances = invert(both, linear.prior_precision)[0]
    factors = np.sqrt(variances[0] / variances[1])
    hidden = {
        each.parameter.name: factor
        for each, factor in zip(marginals, factors, strict=True)
        if each.sd_ratio > LOOSE and factor > TRADING
    }
    if hidden:
        sizes = listed([f"{factor:,.0f}" for factor in hidden.values()])
        it = "them" if len(hidden) > 1 else "it"
        yield Finding(
            "confounded",
            ", ".join([*hidden, "model error"]),
            f"The model error can mimic the effect of {listed(list(hidden))}, which leaves {it} "
            f"about {sizes} times as uncertain as noise alone would. More precise measurements "
            "will not help. Add tests at other conditions or of other outputs, improve the "
            "simulator, or bring prior knowledge.",
        )
