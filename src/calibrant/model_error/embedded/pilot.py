"""A first fit, to learn how fine a rule the simulator needs where the posterior lies."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from calibrant.model_error.embedded.treatment import Embedded
from calibrant.model_error.problem import Problem
from calibrant.model_error.treatment import LEAST_NOISE, State
from calibrant.numerics.arrays import Floats
from calibrant.numerics.optimise import LONGEST_CLIMB, climb
from calibrant.samplers.search import highest_peak

PLANE_CHECKS = 64  # draws from the prior, beyond those that a plane needs
ROUND_OFF = 1e-10  # of the outputs' size
WIDEST_SEARCHED = 40  # unknowns; past that, one climb must do
TRIALS = 64
STEPS = 30  # of a short climb


def first_fit(treatment: Embedded, rng: Generator) -> State:
    """`treatment` has the coarsest rule. Whatever its likelihood, the first fit is `marginal`."""
    likelihood, problem = treatment.settings.likelihood, treatment.problem
    pilot = replace(
        treatment, settings=treatment.settings.model_copy(update={"likelihood": "marginal"})
    )
    with np.errstate(all="ignore"):
        if (plane := _plane(problem, rng)) is not None:
            pilot = _with(pilot, plane=plane)
        pilot, draws = _fitted(pilot, rng)
        if plane is not None and not _lies_on(plane, problem, _visited(pilot, draws)):
            pilot, draws = _fitted(replace(pilot, state=treatment.state), rng)
        while "plane" not in pilot.state and likelihood != "kde":
            rung = pilot.rung
            if likelihood == "joint":
                draws = _as_wide_as_the_prior(pilot, rng)
            while pilot.rung < pilot.ladder.top and pilot.inaccuracy(draws) > 1:
                pilot = _with(pilot, rung=np.array([pilot.rung + 1.0]))
            if pilot.rung == rung:
                break
            pilot, draws = _fitted(pilot, rng)
        if likelihood == "abc":
            pilot = _with(pilot, tolerance=_typical_misfit(pilot, draws[:1]))
        return pilot.state


def _with(treatment: Embedded, **state: Floats) -> Embedded:
    return replace(treatment, state={**treatment.state, **state})


def _fitted(pilot: Embedded, rng: Generator) -> tuple[Embedded, Floats]:
    """With its peak as the hint; and the peak, then rough draws around it, as values."""
    target, start = pilot.target(), pilot.hint
    if target.size <= WIDEST_SEARCHED and "hint" not in pilot.state:
        # A plane needs no rule, so a rough peak will do, and the search goes on from it.
        start = highest_peak(target, rng, start, STEPS if "plane" in pilot.state else LONGEST_CLIMB)
    peak = climb(target.posterior_misfit, start[None], STEPS)
    steps = rng.standard_normal((TRIALS, target.size)) / peak.sharpness @ peak.axes[0]
    # The curvature misses what the variances' logs add, so long steps are tried shorter too.
    z = peak.points + steps * np.geomspace(1, 0.01, TRIALS)[:, None]
    fall = peak.heights - target.posterior_misfit(z).log_density
    z = np.vstack([peak.points, z[fall < target.size + 2][: TRIALS // 4]])
    return _with(pilot, hint=peak.points[0]), pilot.values(z)


def _as_wide_as_the_prior(pilot: Embedded, rng: Generator) -> Floats:
    """Values at the peak's λ. One draw of the germ, as `joint` has it, says little of δ."""
    z, count = rng.standard_normal((TRIALS, len(pilot.names))), len(pilot.problem.parameters)
    z[:, :count] = pilot.hint[:count]
    values: Floats = pilot.values(z)
    return values


def _plane(problem: Problem, rng: Generator) -> Floats | None:
    """The outputs at zero and their slopes, if they are linear in the parameters to round-off."""
    if not all(map(problem.certain, problem.blocks)):
        return None
    parameters = problem.parameters
    z = 1.5 * rng.standard_normal((2 * len(parameters) + PLANE_CHECKS, len(parameters)))
    theta = np.vstack([parameters.nominal, parameters.from_normal(z)])
    outputs = problem.marginals(theta, "none")[0]
    if not np.isfinite(outputs).all():
        return None
    centre, width = theta.mean(axis=0), np.maximum(theta.std(axis=0), 1e-300)
    slopes = np.linalg.lstsq((theta - centre) / width, outputs - outputs.mean(axis=0))[0]
    slopes /= width[:, None]
    plane = np.vstack([outputs.mean(axis=0) - centre @ slopes, slopes])
    return plane if _agrees(plane, problem, theta, outputs) else None


def _lies_on(plane: Floats, problem: Problem, theta: Floats) -> bool:
    return _agrees(plane, problem, theta, problem.marginals(theta, "none")[0])


def _agrees(plane: Floats, problem: Problem, theta: Floats, outputs: Floats) -> bool:
    """To round-off, and that far below the measurements' own variation."""
    data = problem.data
    scale = np.concatenate([np.full(len(each), each.scale) for each in data.series.values()])
    allowed = np.minimum(ROUND_OFF * (np.abs(outputs).max(axis=0) + scale), LEAST_NOISE * scale)
    return bool((np.abs(plane[0] + theta @ plane[1:] - outputs) <= allowed).all())


def _visited(pilot: Embedded, values: Floats) -> Floats:
    """The parameters at the draws' centres and nodes."""
    values = values[pilot.push.inside(values)]
    nodes = pilot.expansion.shifted(values, pilot.push.offsets(values)[:, :, :1])
    return np.vstack([pilot.theta(values), nodes.reshape(-1, nodes.shape[-1])])


def _typical_misfit(pilot: Embedded, values: Floats) -> Floats:
    """For each cell, the root mean square residual of its series."""
    data = pilot.problem.data
    squares = (data.values - pilot.push(values).mean[0]) ** 2
    misfits = [
        max(np.sqrt(squares[cells].mean()), LEAST_NOISE * data.series[name].scale)
        for name, cells in data.cells.items()
    ]
    return np.repeat(misfits, list(map(len, data.series.values())))
