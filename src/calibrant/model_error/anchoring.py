"""The self-test of Wu's method: how far does its answer follow the nominal values?"""

from numpy.random import Generator

from calibrant.finding import Finding
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample

FOLLOWING = 0.25  # of the nominal value's move: beyond it, the answer is not the data's


def anchored(values: Floats, moved: Treatment, shift: Floats, rng: Generator) -> Finding:
    """`moved` is the method again, from nominal values that differ by `shift`."""
    names = moved.names
    goal = Goal(400, len(names), rhat=1.05)
    again = moved.values(sample(moved.fastest_target, goal, rng).draws)
    changes = zip(names, again.mean(axis=0) - values.mean(axis=0), shift, strict=True)
    follows = {name: change / step for name, change, step in changes if step}
    listed = ", ".join(f"{name} by {share:.0%}" for name, share in follows.items())
    tied = [name for name, share in follows.items() if abs(share) > FOLLOWING]
    advice = (
        "The discrepancy learnt all misfit at the nominal values, so the answer reflects them "
        'more than the data. Use kind = "koh" unless you must reproduce this method.'
        if tied
        else "Here the data, not the nominal values, decide the answer."
    )
    message = f"When the nominal values were moved, the posterior means followed: {listed}."
    return Finding("anchored", ", ".join(tied or names), f"{message} {advice}")
