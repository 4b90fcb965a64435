"""Parameter draws and fitted distributions for the next code."""

from numbers import Integral
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from calibrant.analysis.fitted import Joint, fit_parameters, thinning
from calibrant.analysis.resampling import latin_draws, random_rows
from calibrant.analysis.wilks import MOST_DRAWS, Wilks
from calibrant.errors import InputError, suggest
from calibrant.numerics.arrays import Floats, Indices
from calibrant.results.result import Result

Design = Literal["random", "lhs"]


def distributions(result: Result) -> Joint:
    """Marginals and a Gaussian copula, fitted to what `samples.csv` holds."""
    return fit_parameters(result.study.parameters, result.draws)


def sample(
    result: Result, count: int | Wilks, *, design: Design = "random", seed: int | None = None
) -> dict[str, Floats]:
    """So many draws, or as many as these tolerance limits need. `seed` defaults to the study's."""
    if design not in get_args(Design):
        raise InputError(f"{design!r} is not a design.", suggest(design, get_args(Design)))
    draws, rng = handed_over(result), generator(result, seed)
    if isinstance(count, Wilks):
        if design != "random":
            problem = "Wilks' confidence holds for independent draws, not for a Latin hypercube."
            raise InputError(problem, "Sample at random.")
        chosen = draws[wilks_rows(result, count, rng)]
    elif not isinstance(count, Integral):
        raise InputError(f"The number of draws is {count!r}.", "Give an integer.")
    elif not 1 <= count <= MOST_DRAWS:
        raise InputError(f"Cannot make {count:,} draws.", f"Ask for 1 to {MOST_DRAWS:,}.")
    elif design == "lhs":
        chosen = latin_draws(draws, count, rng)
    else:
        chosen = draws[random_rows(draws, count, rng)]
    return dict(zip(result.study.parameters.names, chosen.T, strict=True))


def handed_over(result: Result) -> Floats:
    """[draws, parameters], with the spread of those that are embedded or hierarchical."""
    return np.column_stack([result.draws[name] for name in result.study.parameters.names])


def generator(result: Result, seed: int | None) -> Generator:
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"The seed is {seed!r}.", "Give a whole number from 0 up.")
    study = result.study
    return np.random.default_rng([study.settings.seed if seed is None else seed, *b"next code"])


def wilks_rows(result: Result, wilks: Wilks, rng: Generator) -> Indices:
    draws = handed_over(result)
    if wilks.size > (independent := len(draws[:: thinning(draws)])):
        raise InputError(
            f"These limits need {wilks.size:,} independent draws; there are {independent:,}.",
            f"Calibrate again with `sampler.ess` = {2 * wilks.size} or more.",
        )
    return random_rows(draws, wilks.size, rng)
