"""A treatment's errors at one point, with their correlations however many cells there are."""

from typing import NamedTuple

import numpy as np

from calibrant.model_error.block_error import BlockError
from calibrant.model_error.none import NoiseAndInputError
from calibrant.model_error.sparse import Sparse, reference
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats
from calibrant.numerics.patched import Patched
from calibrant.numerics.whitening import Whitening


class Errors(NamedTuple):
    """Of one block's measurements."""

    mean: Floats
    variance: Floats
    whitening: Whitening


def errors_at(treatment: Treatment, point: Floats) -> list[Errors]:
    """Per block of `fitted`. `point` is [1, unknowns]."""
    large = max(map(len, treatment.fitted.blocks)) > reference.MOST_EXACT_CELLS
    if large and isinstance(treatment, NoiseAndInputError):
        return [_test_by_test(treatment, each, point) for each in treatment.errors]
    means, spreads = ([x[0] for x in each] for each in zip(*treatment.moments(point), strict=True))
    variances = [each if each.ndim == 1 else each.diagonal() for each in spreads]
    if isinstance(treatment, Sparse):
        return list(map(Errors, means, variances, treatment.whitenings(point), strict=True))
    return list(map(Errors, means, variances, map(Whitening.of_spread, spreads), strict=True))


def _test_by_test(treatment: Treatment, error: BlockError, point: Floats) -> Errors:
    block, levels = error.block, treatment.columns(point, error.unknowns)
    fit = reference.FirstFit(treatment.problem, block, treatment.theta(point))
    patched = Patched.of(
        reference.patches(block),
        lambda cells: fit.covariance(cells) + error.among(cells).covariance(levels)[0],
        np.zeros((len(block), 1)),
    )
    mean = block.values - fit.residuals
    return Errors(mean, patched.variance, Whitening.of_patches(patched.patches))
