"""Conditions outside those that were tested."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from calibrant.analysis.wording import listed
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Column
from calibrant.data.features import Features, is_category
from calibrant.finding import Finding
from calibrant.numerics.arrays import Indices, Mask

# Of an input's tested range. Some held-out test is often just outside it, by chance.
PREDICTION_MARGIN, HOLDOUT_MARGIN = 0.05, 0.15


class Outside(NamedTuple):
    rows: Mask
    reasons: dict[str, str]  # by input


def outside(tested: Mapping[str, Column], asked: Mapping[str, Column], margin: float) -> Outside:
    """Both have a value for each row."""
    rows, reasons = np.zeros(len(next(iter(asked.values()), ())), dtype=bool), {}
    for name, known in tested.items():
        beyond, reason = _beyond(known, asked[name], margin)
        if beyond.any():
            rows, reasons[name] = rows | beyond, f"{name} {reason}"
    numbers = Features(Features.spanning(tested).ranges, {})
    if len(numbers.names) > 1:
        # Inputs that moved together in the tests leave a thin cloud, and its sides are untested.
        cloud = numbers.encode(tested, 0)
        axes = np.linalg.eigh(np.cov(cloud, rowvar=False))[1]
        cloud, points = cloud @ axes, numbers.encode(asked, 0) @ axes
        excess = np.maximum(cloud.min(axis=0) - points, points - cloud.max(axis=0))
        off = (excess > np.maximum(np.ptp(cloud, axis=0), 2 * margin)) & ~rows[:, None]
        if off.any():
            weights = np.abs(axes[:, off.any(axis=0)]).max(axis=1)
            names = [name for name, x in zip(numbers.names, weights, strict=True) if x > 0.2]
            rows = rows | off.any(axis=1)
            reasons[", ".join(names)] = f"{listed(names)} were never tested in that combination"
    return Outside(rows, reasons)


def _beyond(known: Column, asked: Column, margin: float) -> tuple[Mask, str]:
    if is_category(known):
        new = ~np.isin(asked, known)
        return new, f"was never {', '.join(map(repr, np.unique(asked[new]).tolist()))}"
    low, high = known.min(), known.max()
    slack = margin * (high - low) or 1e-3 * abs(low)
    # Tests that span decades reach no further down than their own ratios suggest.
    decades = low > 0 and np.median(known) < low + 0.1 * (high - low)
    floor = low * (low / high) ** margin if decades else low - slack
    excess = np.maximum(floor - asked, asked - high - slack)
    span = f"from {low:.4g} to {high:.4g}" if low < high else f"only at {low:.4g}"
    return excess > 0, f"reaches {asked[excess.argmax()]:.4g} but was tested {span}"


def held_out_beyond(data: Campaign, holdout: Indices, training: Campaign) -> Iterator[Finding]:
    tested = {each.name: each.conditions.columns for each in training.datasets}
    for dataset in data.only(holdout).datasets:
        conditions = dataset.conditions
        rows, reasons = outside(tested[dataset.name], conditions.columns, HOLDOUT_MARGIN)
        if reasons:
            tests = np.unique(conditions.test[rows])
            labels = [dataset.qualified(str(conditions.labels[test])) for test in tests]
            which = "Held-out test {} lies" if len(labels) == 1 else "Held-out tests {} lie"
            yield Finding(
                "extrapolation",
                ", ".join(reasons),
                f"{which.format(listed(labels))} outside the other tests: "
                f"{'; '.join(reasons.values())}. The validation scores then judge extrapolation, "
                "which is harder. If that is not the aim, hold out tests that others surround.",
            )


def predicted_beyond(beyond: Outside, places: list[str]) -> Finding:
    """`places` name the rows that are outside."""
    return Finding(
        "extrapolation",
        ", ".join(beyond.reasons),
        f"{len(places):,} of {len(beyond.rows):,} rows {'lies' if len(places) == 1 else 'lie'} "
        f"outside the tested inputs ({listed(places, 4)}): {'; '.join(beyond.reasons.values())}. "
        "No measurement checks the simulator or its error there, so the intervals may be too "
        "narrow. Add tests nearby before you rely on them.",
    )
