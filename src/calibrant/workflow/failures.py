"""What the user is told of failed runs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.adaptive.reuse import vectors
from calibrant.analysis.findings import failed_runs
from calibrant.finding import Finding
from calibrant.simulators.direct import Calls
from calibrant.workflow.outlook import Outlook
from calibrant.workflow.supply import Supply

DRAWS = 400
NOTICEABLE = 0.02  # of the posterior
STRETCH = 1.5  # draws this much further from the mean show what lies just beyond the posterior


def failure_records(supply: Supply) -> list[dict[str, Any]]:
    """For the summary: each failed run's place and log."""
    return [
        {
            "test": supply.source.dataset.qualified(str(run.test.label)),
            "inputs": dict(run.test.inputs),
            "parameters": dict(run.parameters),
            "reason": failure.reason,
            "log": failure.log,
        }
        for run, failure in supply.failures()
    ]


def failure_findings(supply: Supply, outlook: Outlook) -> Iterator[Finding]:
    counts, subject, known = supply.counts, supply.source.name or "simulator", supply.failures()
    total = counts["new"] + counts["reused"]
    for finding in failed_runs(subject, counts["failed"], total, known, supply.parameters):
        which = "each" if len(known) == counts["failed"] else f"{len(known)} of them"
        listed = f"`failures` in summary.json lists {which}, with its parameters, reason and log."
        yield finding._replace(message=f"{finding.message} {_among(supply)}{listed}")
        near = _emulated_over if supply.emulated else _cut_short
        if warning := near(supply, outlook):
            yield Finding("failed_runs", "posterior", warning)


def _among(supply: Supply) -> str:
    """Adaptive runs crowd together, so failures may do so by chance."""
    if len(supply.rejected) < 2:
        return ""
    pairs = supply.runs, supply.rejected
    worked, failed = (vectors([run for run, _ in each], supply.parameters) for each in pairs)
    count = np.all((failed.min(axis=0) <= worked) & (worked <= failed.max(axis=0)), axis=1).sum()
    return f"Within the range of the failures, {count:,} other runs succeeded. " if count else ""


def _emulated_over(supply: Supply, outlook: Outlook) -> str | None:
    """An emulator answers even where the simulator cannot."""
    runs = outlook.draws(supply, list(supply.source.dataset.conditions.tests), DRAWS)
    if (share := np.mean(outlook.risk(supply).of(runs) > 0.5)) < NOTICEABLE:
        return None
    return (
        f"The posterior reaches into where the runs fail: about {share:.0%} of the runs at its "
        "draws would be likely to. There the emulator only guesses. Make the simulator work "
        "there or, if those values are impossible, cut them from the priors."
    )


def _cut_short(supply: Supply, outlook: Outlook) -> str | None:
    """A failed direct call is a rejected point, so the posterior stops at the failures' edge."""
    assert supply.direct is not None
    parameters, conditions = supply.parameters, supply.source.dataset.conditions
    runs = outlook.draws(supply, list(conditions.tests), DRAWS)
    z = parameters.to_normal(vectors(runs, parameters))
    beyond = parameters.from_normal(z.mean(axis=0) + STRETCH * (z - z.mean(axis=0)))
    outputs = replace(supply.direct, calls=Calls()).at(conditions)(beyond[:, None]).values()
    works = np.all([np.isfinite(each.mean).all(axis=1) for each in outputs], axis=0)
    if works.mean() > 1 - NOTICEABLE:
        return None
    return (
        "The posterior borders on where the runs fail, and was cut off there: the data may favour "
        "values that the simulator cannot run. Make it work there, or check that those values "
        "are impossible."
    )
