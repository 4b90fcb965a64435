"""Findings on the sampler and on the runs."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from calibrant.finding import Finding
from calibrant.numerics.arrays import Floats
from calibrant.parameters import Parameters
from calibrant.runs import Failure, Run
from calibrant.samplers.goal import RHAT_LIMIT, Goal
from calibrant.samplers.policy import Posterior

UNREACHABLE = 8.0  # prior sds: a sampler may probe out here, and a failure costs no probability


def unconverged(posterior: Posterior, names: Sequence[str], goal: Goal) -> Iterator[Finding]:
    if not posterior.mixed:
        ess, rhat = np.nan_to_num(posterior.ess[: goal.counted]), np.nan_to_num(posterior.rhat)
        worst = names[int(rhat.argmax() if rhat.max() >= RHAT_LIMIT else ess.argmin())]
        if rhat.max() >= RHAT_LIMIT:
            fault = f"the chains disagree on {worst} (R-hat {rhat.max():.3f}, over {RHAT_LIMIT})"
        elif ess.min() < goal.ess:
            fault = f"the effective sample size of {worst} is {ess.min():.0f} of {goal.ess} wanted"
        else:
            fault = "the tails of the posterior are not yet explored"
        yield Finding(
            "unconverged",
            worst,
            f"Sampling did not converge within {goal.budget:,} draws: {fault}. Do not rely on "
            "these figures. Raise `sampler.max_draws`, narrow the priors, or fix parameters that "
            "trade off.",
        )
    elif not posterior.confirmed:
        yield Finding(
            "unconverged",
            "search",
            "Only one of many independent restarts found this posterior, so a better fit may lie "
            "elsewhere. Narrow the priors, or give `nominal` values near the answer, and check "
            "that another seed agrees.",
        )


def failed_runs(
    subject: str, count: int, total: int, known: Sequence[tuple[Run, Failure]], given: Parameters
) -> Iterator[Finding]:
    """`known` are some or all of the `count` failures, with their reasons."""
    if not count:
        return
    reason, _ = Counter(failure.reason for _, failure in known).most_common(1)[0]
    run, failure = next(pair for pair in known if pair[1].reason == reason)
    tried = np.array([[each.parameters[name] for name in given.names] for each, _ in known])
    with np.errstate(all="ignore"):
        if not np.all(np.abs(given.to_normal(tried)) < UNREACHABLE, axis=1).any():
            return
    point = ", ".join(f"{name} = {run.parameters[name]:.4g}" for name in given.names)
    yield Finding(
        "failed_runs",
        subject,
        f"{count:,} of {total:,} runs failed and were left out{_where(tried, given)}. For example "
        f"test {run.test.label} at {point}: {reason.rstrip('.')}"
        f"{f' (see {failure.log})' if failure.log else ''}. If that region is plausible, make the "
        "simulator work there; if not, narrow the priors.",
    )


def _where(failures: Floats, parameters: Parameters) -> str:
    """The parameters whose failed values bunch more tightly than chance would have them."""
    with np.errstate(all="ignore"):  # a sampler may try a value too far out to represent
        span, count = np.fmin(np.ptp(parameters.to_unit(failures), axis=0), 1), len(failures)
    chance = count * span ** (count - 1) - (count - 1) * span**count
    ranges = [
        f"{name} between {failures[:, j].min():.4g} and {failures[:, j].max():.4g}"
        for j, name in enumerate(parameters.names)
        if count > 1 and chance[j] < 0.02 / len(parameters)
    ]
    if ranges:
        return f", with {' and '.join(ranges)}"
    return ", scattered over the priors" if count > 5 else ""
