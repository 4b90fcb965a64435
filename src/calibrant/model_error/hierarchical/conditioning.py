"""What the rest of a group says of one cell or one test, from the linearisation at its peak."""

from dataclasses import replace

import numpy as np

from calibrant.model_error.hierarchical import stacks
from calibrant.model_error.hierarchical.integral import Linear
from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import LOG_ROOT_TWO_PI, Conditional


def each_cell(linear: Linear) -> Floats:
    """[batch, cells]: the log density of each given the others."""
    linear = replace(linear, stiffness=None)
    explained = stacks.forward(linear.groups.cells.spread(linear.root), linear.pulls)
    precision = linear.errors.precision_diagonal - stacks.dot(explained, explained)
    pull = linear.errors.solve(linear.at_peak)
    density: Floats = (np.log(precision) - pull**2 / precision)[0] / 2 - LOG_ROOT_TWO_PI
    return density


def each_test(linear: Linear) -> Conditional:
    linear = replace(linear, stiffness=None)
    groups, slopes = linear.groups, linear.slopes

    def others(cells: Floats) -> Floats:
        return groups.cells.sum(cells)[..., groups.of_test] - groups.tests.sum(cells)

    root = stacks.root(stacks.plus_identity(others(linear.pulls[:, None] * slopes)))
    peak = stacks.backward(root, stacks.forward(root, others(linear.pulls * linear.data)))
    errors = linear.data - stacks.dot(slopes, groups.tests.spread(peak))
    open_to = stacks.forward(groups.tests.spread(root), slopes)
    variance = linear.errors.marginal_variance + stacks.dot(open_to, open_to)
    # p(test | rest) = p(test | germ) p(germ | rest) / p(germ | all), here at the peak given all.
    gap = stacks.dot(root, (linear.peak[..., groups.of_test] - peak)[:, None])
    log_density = (
        groups.tests.sum(linear.errors.log_density(linear.at_peak))
        + stacks.log_diagonal(root)
        - stacks.dot(gap, gap) / 2
        - stacks.log_diagonal(linear.root)[..., groups.of_test]
    )
    return Conditional(errors[0], variance[0], log_density[0])
