"""Findings on the misfit: outlying tests, and model error that the treatment does not cover."""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc, fdtrc, ndtr, ndtri

from calibrant.analysis.identifiability import normal_scores
from calibrant.analysis.linearisation import Linearisation
from calibrant.analysis.validation import Scored
from calibrant.analysis.wording import listed
from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Column
from calibrant.data.features import Features, is_category
from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, Indices, Mask, thinned

FALSE_ALARMS = 0.005  # of each check, over all of a study's tests and outputs
NAMED_OUTLIERS = 5
LEAST_EXCESS = 1.15  # residuals over the noise; with much data, less is significant but harmless
HARMLESS = 0.5  # residuals this far within the noise do no harm, whatever their pattern
LOW_COVERAGE = 0.85
UNSCORED_DRAWS = 24
DEGREE = 5  # of a trend in one input
MOST_TERMS = 50  # of a trend in several


class Surprises(NamedTuple):
    """How far measurements lie from what the other tests predict, in sds."""

    test: Column
    output: Column
    measured: Floats
    sds: Floats


def scored_surprises(data: Campaign, scored: Scored) -> Surprises:
    """The lesser of two readings, since a mixture of draws has no far tail to read."""
    logs = np.isin(scored["output"], [name for name, x in data.series.items() if x.output.log])
    value, low, high = (
        np.where(logs, np.log(scored[key]), scored[key]) for key in ("measured", "q025", "q975")
    )
    by_interval = (2 * value - low - high) / (high - low) * ndtri(0.975)
    sds = np.minimum(np.abs(by_interval), np.abs(ndtri(scored["probability_below"])))
    # The mixture's tail is lighter than a Gaussian's out here only through round-off.
    sds = np.where(sds > 8, np.abs(by_interval), sds) * np.sign(by_interval)
    return Surprises(scored["test"], scored["output"], scored["measured"], sds)


def fitted_surprises(treatment: Treatment, values: Floats) -> Surprises:
    """For tests that validation did not leave out. They shaped the draws, so it understates."""
    data = treatment.problem.data
    errors, variance, _ = treatment.leave_out(thinned(values, UNSCORED_DRAWS))
    return Surprises(
        np.array(list(map(str, data.labels)))[data.cell_tests],
        np.repeat(list(data.series), list(map(len, data.series.values()))),
        np.concatenate([each.output.natural(each.values) for each in data.series.values()]),
        errors.mean(axis=0) / np.sqrt(variance.mean(axis=0) + errors.var(axis=0)),
    )


def outlying(cells: Surprises) -> dict[str, int]:
    """Each outlying test's worst cell, worst first. Where all fit badly, none stands out."""
    sizes = np.abs(np.nan_to_num(cells.sds))
    for output in np.unique(cells.output):
        own = cells.output == output
        sizes[own] /= max(np.median(sizes[own]) / ndtri(0.75), 1)
    beyond = np.flatnonzero(sizes > -ndtri(FALSE_ALARMS / 2 / len(sizes)))
    worst: dict[str, int] = {}
    for cell in beyond[np.argsort(-sizes[beyond])].tolist():
        worst.setdefault(str(cells.test[cell]), cell)
    return worst


def outliers(cells: Surprises, worst: Mapping[str, int]) -> Iterator[Finding]:
    remedy = (
        "Check such a test's values, inputs and units. If they are right, the simulator or the "
        "noise is wrong there. To see the answer without a test, list it in `validation.holdout`."
    )
    for test, cell in list(worst.items())[:NAMED_OUTLIERS]:
        sds = cells.sds[cell]
        yield Finding(
            "outlier",
            test,
            f"In test {test}, {cells.output[cell]} = {cells.measured[cell]:.4g} lies "
            f"{abs(sds):,.1f} sd {'above' if sds > 0 else 'below'} what the other tests predict. "
            f"{remedy}",
        )
    if others := list(worst)[NAMED_OUTLIERS:]:
        message = f"Also outlying: test{'s' * (len(others) > 1)} {listed(others, 12)}. {remedy}"
        yield Finding("outlier", "tests", message)


def misfits(linear: Linearisation, outlying_tests: list[str]) -> Iterator[Finding]:
    """For a treatment with no model error: residuals beyond the noise, or with a pattern."""
    data, residuals = linear.treatment.fitted.data, linear.residuals
    kept = ~np.isin(list(map(str, data.labels)), outlying_tests)[data.cell_tests]
    if not np.isfinite(residuals).all():
        return
    if not kept.all():  # take back the outliers' pull on the fit
        slopes = linear.white_slopes
        residuals = residuals - slopes @ np.linalg.lstsq(slopes[kept], residuals[kept])[0]
    level = FALSE_ALARMS / len(data.series)
    for name, series in data.series.items():
        cells, faults = data.cells[name], []
        own = residuals[cells][kept[cells]]
        if not len(own):
            continue
        excess = np.sqrt(np.mean(own**2))
        stated = not series.infers_noise
        if stated and excess > LEAST_EXCESS and chdtrc(len(own), own @ own) < level:
            faults.append(f"are {excess:,.1f} times as large as its noise")
        columns = {key: each[kept[cells]] for key, each in data.columns_of(name).items()}
        tests = data.cell_tests[cells][kept[cells]]
        pattern = None if excess < HARMLESS else _pattern(own, columns, tests, level)
        if pattern:
            faults.append(pattern)
        if faults:
            remedy = _remedy(has_inputs=bool(columns), patterned=bool(pattern))
            message = f"The residuals of {name} {' and '.join(faults)}. {remedy}"
            yield Finding("model_error_ignored", name, message)


def _remedy(has_inputs: bool, patterned: bool) -> str:
    if not has_inputs:
        return 'The intervals are then too narrow. Check the noise, or set noise = "infer".'
    noise = "" if patterned else ' If the noise is understated instead, set noise = "infer".'
    return (
        'The simulator is wrong in a way that kind = "none" ignores, so the intervals are too '
        f'narrow and may miss the truth. Under [model_error], set kind = "koh".{noise}'
    )


def _pattern(
    residuals: Floats, columns: Mapping[str, Column], tests: Indices, level: float
) -> str | None:
    """The plainest pattern that chance does not explain. Ranks keep wild values from making one."""
    scores = normal_scores(residuals)
    chances = list(_chances(scores, columns, tests)) if len(scores) > 5 else []
    chance, pattern = min(chances, default=(1.0, None))
    return pattern if chance * len(chances) < level else None


def _chances(
    scores: Floats, columns: Mapping[str, Column], tests: Indices
) -> Iterator[tuple[float, str]]:
    count, features = len(scores), Features.spanning(columns)
    for name in features.names:
        levels, position = np.unique(columns[name], return_inverse=True)
        if is_category(levels):
            yield _by_group(scores, position), f"differ with {name}"
            continue
        degree = min(DEGREE, len(levels) - 1, count // 4)
        waves = np.cos(np.outer((position + 0.5) / len(levels), np.pi * np.arange(degree + 1)))
        yield _by_trend(scores, waves), f"follow a pattern in {name}"
        if len(levels) == count:
            ordered = scores[np.argsort(position)]
            alike = ordered[1:] @ ordered[:-1] / (scores @ scores)
            yield ndtr(-alike * np.sqrt(count)), f"follow a pattern in {name}"
    axes = [np.ones(count), *features.encode(columns, count).T]
    if len(axes) > 2 and len(axes) * (len(axes) + 1) / 2 <= min(count / 2, MOST_TERMS):
        terms = [first * second for first, second in combinations_with_replacement(axes, 2)]
        yield _by_trend(scores, np.column_stack(terms)), "follow a pattern in the inputs"
    yield _by_group(scores, np.unique(tests, return_inverse=True)[1]), "are alike within each test"


def _by_trend(scores: Floats, terms: Floats) -> float:
    coefficients, _, rank, _ = np.linalg.lstsq(terms, scores)
    return _f_test(scores, terms @ coefficients, int(rank))


def _by_group(scores: Floats, group: Indices) -> float:
    means = np.bincount(group, scores) / np.bincount(group)
    return _f_test(scores, means[group], len(means))


def _f_test(scores: Floats, fit: Floats, terms: int) -> float:
    if not 1 < terms < len(scores) - 1:
        return 1.0
    ratio = fit.var() / (terms - 1) / ((scores - fit).var() / (len(scores) - terms))
    return float(fdtrc(terms - 1, len(scores) - terms, ratio))


def undercovered(scored: Scored, kind: str) -> Iterator[Finding]:
    """A test's rows may all miss together, so each test counts as one trial."""
    missed: Mask = (scored["measured"] < scored["q025"]) | (scored["measured"] > scored["q975"])
    outputs = list(dict.fromkeys(scored["output"].tolist()))
    for output in outputs:
        own = scored["output"] == output
        test = np.unique(scored["test"][own], return_inverse=True)[1]
        shares = np.bincount(test, missed[own]) / np.bincount(test)
        misses, coverage = shares.sum(), 1 - missed[own].mean()
        chance = betainc(misses, len(shares) - misses + 1, 0.05) if misses else 1.0
        if coverage < LOW_COVERAGE and chance < FALSE_ALARMS / len(outputs):
            other = 'kind = "koh"' if kind != "koh" else 'kind = "hierarchical"'
            yield Finding(
                "model_error_ignored",
                output,
                f"Only {coverage:.0%} of the validation measurements of {output} lie in their 95% "
                f'intervals. The model error is more than kind = "{kind}" covers here, so '
                f"predictions are too confident. Check the noise, try {other}, or rank the kinds "
                "with `calibrant compare`.",
            )
