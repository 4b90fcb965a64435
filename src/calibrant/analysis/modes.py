"""Separate modes among the draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from calibrant.finding import Finding
from calibrant.numerics.arrays import Floats, Indices, Mask
from calibrant.parameters import Continuous, Parameters

LEAST_WEIGHT, LEAST_DRAWS = 0.02, 30  # of a mode
DEPTH = 6  # a valley is this many times less dense than the peak on each side
# And this much less dense than all between the peaks, which the shadow of a ring is not.
HOLLOW = 3.5
NAMED = 4  # modes and parameters in a message


def separate(parameters: Parameters, theta: Floats) -> list[Indices]:
    """The draws of each mode, heaviest first. A discrete parameter's levels are not modes."""
    continuous = [isinstance(each.prior, Continuous) for each in parameters.calibrated]
    unit = parameters.to_unit(theta)[:, continuous]
    pending, modes = [np.arange(len(theta))], []
    while pending:
        draws = pending.pop()
        side = _split(unit[draws], LEAST_WEIGHT * len(theta) / len(draws))
        if side is None:
            modes.append(draws)
        else:
            pending += [draws[side], draws[~side]]
    return sorted(modes, key=len, reverse=True)


def _split(points: Floats, share: float) -> Mask | None:
    """One side of a valley along a parameter or a principal axis."""
    points = points[:, np.ptp(points, axis=0) > 0]
    if not points.size:
        return None
    standard = (points - points.mean(axis=0)) / points.std(axis=0)
    axes = np.linalg.eigh(standard.T @ standard)[1]
    # A walker that stayed put is no peak, so each point counts once.
    distinct = np.unique(standard @ np.cos(np.arange(len(axes))), return_index=True)[1]
    window = max(int(share * len(distinct)), LEAST_DRAWS)
    for line in np.hstack([standard, standard @ axes]).T:
        if (cut := _valley(np.sort(line[distinct]), window)) is not None:
            side: Mask = line <= cut
            return side
    return None


def _valley(rising: Floats, window: int) -> float | None:
    """The density is judged by the width that `window` draws in a row take up."""
    widths = rising[window:] - rising[:-window]
    if len(widths) < 2 * window:
        return None
    peaks = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
    low = int(np.argmax(widths / np.maximum(peaks, 1e-12)))
    left, right = widths[: low + 1].argmin(), low + widths[low:].argmin()
    gaps = np.diff(rising[low : low + window + 1])
    hollow = widths[low] > max(DEPTH * peaks[low], HOLLOW * widths[left : right + 1].mean())
    # Between light modes that lie wholly apart, the mean width is that of the gap itself.
    if widths[low] < 1e-6 or not (hollow or gaps.max() > 3 * DEPTH * peaks[low]):
        return None
    gap = low + gaps.argmax()
    return float(rising[gap : gap + 2].mean())


def describe_modes(names: tuple[str, ...], theta: Floats, modes: list[Indices]) -> list[Any]:
    return [
        {
            "weight": len(draws) / len(theta),
            "parameters": {
                name: {"mean": column.mean(), "sd": column.std()}
                for name, column in zip(names, theta[draws].T, strict=True)
            },
        }
        for draws in modes
    ]


def multimodal(
    names: tuple[str, ...], theta: Floats, modes: list[Indices], converged: bool
) -> Iterator[Finding]:
    if len(modes) < 2:
        return
    means = np.array([theta[draws].mean(axis=0) for draws in modes])
    apart = np.nan_to_num(np.ptp(means, axis=0) / np.mean([theta[x].std(axis=0) for x in modes], 0))
    telling = sorted(j for j in np.argsort(-apart)[:NAMED] if apart[j] >= min(2, apart.max()))
    places = [
        f"{len(draws) / len(theta):.0%} near "
        + ", ".join(f"{names[j]} = {mean[j]:.4g}" for j in telling)
        for draws, mean in zip(modes, means, strict=True)
    ]
    shown = "; ".join(places[:NAMED]) + ("; and others" if len(places) > NAMED else "")
    doubt = "" if converged else " Sampling did not converge, so the weights are rough."
    yield Finding(
        "multimodal",
        ", ".join(names[j] for j in telling),
        f"The posterior has {len(modes)} separate modes: {shown}.{doubt} The mean "
        "may lie between them, where nothing fits, so use the draws in samples.csv. Rule modes "
        "out with the priors, or add a test that tells them apart.",
    )
