"""What an emulator can use of a run whose outputs are modelled in logs."""

from collections.abc import Sequence

import numpy as np

from calibrant.data.outputs import Output
from calibrant.runs import Failure, Outcome, Run, Success

REMEDY = (
    "An emulator needs the log at every row of a test, measured or not. Leave such rows out, as "
    "`data.where` can, or drop the transform."
)


def with_logs(run: Run, outcome: Outcome, outputs: Sequence[Output]) -> Outcome:
    """A curve that is zero only beyond its test's points, as at time 0, is cut short of there."""
    if isinstance(outcome, Failure):
        return outcome
    test, logged = run.test, [output.name for output in outputs if output.log]
    bad = np.any([outcome.values[name] <= 0 for name in logged], axis=0)
    if not bad.any():
        return outcome
    if outcome.along is not None and test.along is not None:
        grid, (first, last) = outcome.along, test.along[[0, -1]]
        low = grid[bad & (grid < first)].max(initial=-np.inf)
        high = grid[bad & (grid > last)].min(initial=np.inf)
        kept = grid[(low < grid) & (grid < high)]
        ends = [end for end in (first, last) if not (kept.size and kept[0] <= end <= kept[-1])]
        cut = np.union1d(kept, ends)
        outcome = Success({k: np.interp(cut, grid, v) for k, v in outcome.values.items()}, cut)
    points = test.along if outcome.along is None else outcome.along
    for name in logged:
        if (bad := outcome.values[name] <= 0).any():
            at = "" if points is None else f" at {next(iter(test.profile))} = {points[bad][0]:g}"
            return Failure(f"The output {name!r} is not positive{at}, so it has no log.")
    return outcome
