"""How an error in the simulator's outputs would change the posterior, under any treatment."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from calibrant.data.campaign import Campaign
from calibrant.data.conditions import Conditions
from calibrant.model_error.sparse import Sparse
from calibrant.model_error.treatment import Treatment
from calibrant.numerics.arrays import Floats, chunks
from calibrant.numerics.gaussian import inverse_roots
from calibrant.predictor import Predictor, Response
from calibrant.samplers.goal import Goal
from calibrant.samplers.policy import sample
from calibrant.samplers.search import WIDEST_ANNEALED, search

ANCHORS = 128
WORK = 3e9  # multiplications to spend on factorising covariances
SCOUTS, RIVALS = 1024, 32  # draws from the priors, and those of them that fit best
DOUBT = 2.0  # a rival has the benefit of this many times the emulator's own sd


@dataclass(frozen=True)
class Influence:
    """At each anchor, an error `e` in the cells adds `pull · e` to the log likelihood."""

    data: Campaign
    theta: Floats  # [anchors, parameters]: where the simulator's outputs are needed
    pull: Floats  # [anchors, cells]


@dataclass(frozen=True)
class Exposure:
    influence: Influence
    standard: Floats  # [anchors, parameters]: the draws behind the anchors, in posterior sds
    widening: Floats  # [parameters]: each sd, over what it would be with a perfect emulator


def rough_draws(treatment: Treatment, rng: Generator) -> Floats:
    """Enough to place runs by: the search's own points, unless a few of them outweigh the rest."""
    target, start = treatment.target(), treatment.hints
    goal = Goal(ANCHORS // 2, len(treatment.problem.parameters), rhat=1.3, max_draws=3000)
    if max(target.shared, *(term.size for term in target.terms)) > WIDEST_ANNEALED:
        return sample(target, goal, rng, start=start).draws
    with np.errstate(all="ignore"):
        region = search(target, ANCHORS, rng, start)
    if len(np.unique(region.points[:, : target.shared], axis=0)) >= goal.ess:
        return region.points
    return sample(target, goal, rng, start=region).draws


def lacks_tails(treatment: Treatment) -> bool:
    """True if `rough_draws` holds the model error at one size, and so may be far too narrow."""
    target = treatment.target()
    return target.shared < target.size


def full_draws(treatment: Treatment, rng: Generator) -> Floats:
    goal = Goal(2 * ANCHORS, len(treatment.problem.parameters), rhat=1.1, max_draws=20_000)
    return sample(treatment.target(), goal, rng, start=treatment.hints).draws


def of_posterior(treatment: Treatment, values: Floats, rng: Generator) -> Exposure:
    """`values` are draws from the posterior."""
    parameters, trusting = treatment.problem.parameters, _trusting(treatment)
    cubes = (len(s[0]) ** 3 for _, s in treatment.moments(values[:1]) if s.ndim == 3)
    count = max(min(ANCHORS, int(WORK / (sum(cubes) + 1))), 16, 3 * len(parameters))
    values = values[rng.permutation(len(values))[:count]]
    centred = parameters.to_unit(treatment.theta(values))
    centred = centred - centred.mean(axis=0)
    standard = centred / np.maximum(centred.std(axis=0), 1e-12)
    parts = chunks(len(values), treatment.target().batch_limit)
    means = np.vstack([np.hstack([m for m, _ in trusting.moments(values[p])]) for p in parts])
    means = np.nan_to_num(means)
    slopes = np.linalg.lstsq(standard, means - means.mean(axis=0))[0]  # [parameters, cells]
    pulls, lost = [], np.zeros((len(parameters), len(parameters)))
    for part in parts:
        pull, fully = _solve(trusting, values[part], slopes)
        pulls.append(pull)
        lost += (fully - _solve(treatment, values[part], slopes)[1]) / len(values)
    correlation = standard.T @ standard / len(values)
    sharper = np.linalg.solve(np.eye(len(lost)) + correlation @ lost, correlation).diagonal()
    ratio = np.divide(correlation.diagonal(), sharper, np.ones(len(lost)), where=sharper > 0)
    handed = treatment.handover(values, rng)
    theta = np.column_stack([handed[name] for name in parameters.names])
    influence = Influence(treatment.fitted.data, theta, np.vstack(pulls))
    return Exposure(influence, standard, np.sqrt(np.maximum(ratio, 1)))


def of_rivals(treatment: Treatment, typical: Floats, rng: Generator) -> Influence:
    """The draws from the priors that could best fit the data, were the emulator wrong there.

    `typical` is one draw from the posterior, which lends its noise and model error.
    """
    problem = treatment.fitted
    count = int(np.clip(2e7 // len(problem.data.values), 2 * RIVALS, SCOUTS))
    theta = problem.parameters.from_normal(rng.standard_normal((count, len(problem.parameters))))
    means, spreads = zip(*_trusting(treatment).moments(typical[None]), strict=True)
    rest = np.hstack([each[0] if each.ndim == 2 else each[0].diagonal() for each in spreads])
    bias = np.hstack(means) - problem.marginals(treatment.theta(typical[None]), "none")[0]
    mean, emulator = problem.marginals(theta)
    residuals = problem.data.values - mean - bias
    pull = residuals / (rest + DOUBT**2 * emulator)
    best = np.argsort(np.vecdot(pull, residuals))[:RIVALS]
    return Influence(problem.data, theta[best], np.nan_to_num(pull[best]))


def _solve(treatment: Treatment, values: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """The precision times each draw's residuals, and the information summed over the draws."""
    if isinstance(treatment, Sparse):
        return _solve_sparse(treatment, values, slopes)
    pulls, information = [], np.zeros((len(slopes), len(slopes)))
    for block, (mean, spread) in zip(
        treatment.fitted.blocks, treatment.moments(values), strict=True
    ):
        residuals, own = block.values - mean, slopes[:, block.cells]
        with np.errstate(all="ignore"):
            if spread.ndim == 2:
                pulls.append(residuals / spread)
                white = own.T / np.sqrt(spread)[..., None]
            else:
                whitener = inverse_roots(spread)
                pulls.append(np.vecmat(np.matvec(whitener, residuals), whitener))
                white = whitener @ own.T
        white = np.where(np.isfinite(white), white, 0)
        information += (white.mT @ white).mean(axis=0) * len(values)
    pull = np.hstack(pulls)
    return np.where(np.isfinite(pull), pull, 0), information


def _solve_sparse(treatment: Sparse, values: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """With the covariance of the first draw, as each takes long."""
    pulls, information = [], np.zeros((len(slopes), len(slopes)))
    means = treatment.problem.means(treatment.theta(values))
    whitenings = [each.whitening for each in treatment.errors_at(values[:1])]
    for block, mean, each in zip(treatment.fitted.blocks, means, whitenings, strict=True):
        pulls.append(each.solve((block.values - mean).T).T)
        white = each.whiten(slopes[:, block.cells].T)
        information += white.T @ white * len(values)
    return np.nan_to_num(np.hstack(pulls)), information


@dataclass(frozen=True)
class _Trusted:
    """A predictor's mean, taken for the simulator itself."""

    inner: Predictor
    exact = True

    @property
    def linked(self) -> bool:
        """So that the treatment keeps its blocks, and the order of its unknowns."""
        return self.inner.linked

    def at(self, conditions: Conditions) -> Response:
        response = self.inner.at(conditions)
        return lambda theta, spread="none": response(theta)


def _trusting(treatment: Treatment) -> Treatment:
    problem = treatment.problem
    predictors = {name: _Trusted(each) for name, each in problem.predictors.items()}
    return replace(treatment, problem=replace(problem, predictors=predictors))
