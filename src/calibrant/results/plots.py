"""The report's plots as matplotlib figures. None needs the simulator, or uses pyplot."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from calibrant.errors import InputError
from calibrant.report.drawing import as_figure
from calibrant.report.figures import chains, checks, experiments, parameters
from calibrant.report.figures import predictions as measurements
from calibrant.report.material import Material
from calibrant.report.plot import Plot
from calibrant.results.report import material
from calibrant.results.result import Result


def posterior(result: Result) -> Figure:
    """Each parameter's prior against its posterior."""
    return _figure(parameters.posterior, result)


def groups(result: Result) -> Figure:
    """Each group's own parameters."""
    return _figure(parameters.groups, result, 'model error of kind "hierarchical"')


def pairs(result: Result) -> Figure:
    """Draws of the most dependent pairs of parameters."""
    return _figure(chains.pairs, result, "two or more parameters")


def predictions(result: Result) -> Figure:
    """The measurements against the simulator, before and after calibration."""
    return _figure(measurements.predictions, result)


def residuals(result: Result) -> Figure:
    """What the calibrated simulator misses, against the input that explains most of it."""
    return _figure(measurements.residuals, result)


def coverage(result: Result) -> Figure:
    """How often intervals hold the measurements of unseen tests."""
    return _figure(checks.coverage, result, "two or more tests")


def budget(result: Result) -> Figure:
    """The sources of each output's predictive variance."""
    return _figure(checks.budget, result)


def information(result: Result) -> Figure:
    """What each test and output tells, and of which parameter."""
    return _figure(experiments.information, result, "two or more tests or outputs")


def allocation(result: Result) -> Figure:
    """The split of the tests, with its coverage curve."""
    return _figure(experiments.allocation, result, 'model error of kind "modular"')


def emulator(result: Result) -> Figure:
    """Runs against what the emulator predicts without them."""
    return _figure(checks.emulator, result, "an emulator")


def sampler(result: Result) -> Figure:
    """Traces of the chains."""
    return _figure(chains.sampler, result)


def distributions(result: Result) -> Figure:
    """The draws for the next code, with the distributions fitted to them."""
    return _figure(parameters.distributions, result, "a continuous parameter")


def _figure(lay_out: Callable[[Material], Plot], result: Result, needs: str = "") -> Figure:
    with np.errstate(all="ignore"):
        plot = lay_out(material(result))
    if not plot.panels:
        raise InputError(f"This result has no plot of {lay_out.__name__}.", f"It needs {needs}.")
    return as_figure(plot)
