"""Many tests at many parameter vectors, from full runs of only a few of the tests.

Over a posterior, most cells of a large query are weighted sums of a few others. Every cell is run
at a probe of the vectors, which finds those few and the weights. A cell that is like no other
becomes one of the few. Where a run fails or the sums do not hold, there is no blend, and the
caller makes every run.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrant.model_error.problem import WORKING_NUMBERS, Problem
from calibrant.model_error.treatment import Scatter, for_every_draw
from calibrant.numerics.arrays import Floats, Indices, in_chunks
from calibrant.numerics.quadrature import Rule
from calibrant.numerics.skeleton import skeleton
from calibrant.predictor import Spread

LEAST_TESTS = 256
PROBES = 512
VARIANCE_PROBES = (32, 128, 512)  # tried in turn: it is smooth, whatever the simulator
PROBES_PER_TERM = 4  # the fewest: the rest test the sums
MOST_TERMS = 64
WITNESSES = 4  # cells that are run at every vector only to check the sums
# Of a cell's yardstick: the root mean square over the probe, and the worst at a further check.
TOLERANCE, WORST_ERROR = 1e-4, 1e-2
ROUND_OFF = 1e-14  # of a cell's size: one that varies by less is a constant


# From some tests and [vectors, any] to the parameters, [vectors, tests, parameters].
type Theta = Callable[[Problem, Floats], Floats]


class Blend(NamedTuple):
    """`weights @ basis` is [cells, vectors]."""

    weights: Floats
    basis: Floats  # [terms, vectors]

    def at(self, cells: slice | Indices = slice(None)) -> Floats:
        """[vectors, cells]"""
        values: Floats = (self.weights[cells] @ self.basis).T
        return values

    def among(self, vectors: Indices) -> Blend:
        return self._replace(basis=self.basis[:, vectors])

    def scatter(self, points: int) -> Scatter:
        """Where each draw has so many vectors in a row."""
        # Point by point, which lays each cell's draws side by side, as quantiles take them.
        turned = self.among(np.arange(self.basis.shape[1]).reshape(-1, points).T.ravel())
        draws = self.basis.shape[1] // points
        return lambda cells: turned.at(cells).reshape(points, draws, -1).swapaxes(0, 1)

    def averaged(self, weights: Floats) -> Floats:
        """[draws, cells], where each draw has as many vectors in a row as there are `weights`."""
        terms = self.basis.reshape(len(self.basis), -1, len(weights)) @ weights
        averages: Floats = terms.T @ self.weights.T
        return averages

    def variance(self, rule: Rule) -> Floats:
        """[draws, cells], where each draw has the rule's nodes in a row."""
        _, factor = rule.moments(self.basis.T.reshape(-1, len(rule), len(self.basis)))
        first, second = np.triu_indices(len(self.basis))
        covariances = (factor.mT @ factor)[:, first, second] * np.where(first == second, 1, 2)
        # The first term is the constant, which must add no round-off.
        covariances[:, first == 0] = 0
        variance: Floats = covariances @ (self.weights[:, first] * self.weights[:, second]).T
        return variance.clip(0, out=variance)


def worthwhile(query: Problem) -> bool:
    return len(query.data.labels) >= LEAST_TESTS


def means(
    query: Problem, vectors: Floats, spread: Spread = "none", *, theta: Theta | None = None
) -> Blend | None:
    """Of `query.marginals` at these vectors: the parameters, unless `theta` makes those."""

    def run(tests: Problem, own: Floats) -> Floats:
        return _runs(tests, own, theta, spread)[0]

    return _blend(run, query, vectors, PROBES, _tail_width)


def variances(query: Problem, vectors: Floats, *, theta: Theta | None = None) -> Blend | None:
    """The same for an emulator's variance, to a thousandth of itself."""

    def run(tests: Problem, own: Floats) -> Floats:
        return _runs(tests, own, theta, "variance")[1]

    if any(each.input_sd for each in query.data.datasets):
        return None
    tries = (_blend(run, query, vectors, n, lambda x: 10 * x.mean(axis=0)) for n in VARIANCE_PROBES)
    return next(filter(None, tries), None)


def marginals(query: Problem, theta: Floats) -> tuple[Floats, Floats]:
    """`query.marginals`, in which an emulator's variance would be most of the cost."""
    if query.all_certain:
        mean = query.marginals(theta, "none")[0]
        return mean, for_every_draw(0.0, mean)
    if (blend := variances(query, theta)) is None:
        return query.marginals(theta)
    return query.marginals(theta, "none")[0], np.maximum(blend.averaged(np.ones(1)), 0)


def _runs(
    tests: Problem, vectors: Floats, theta: Theta | None, spread: Spread
) -> tuple[Floats, Floats]:
    if theta is None:
        return tests.marginals(vectors, spread)
    size = WORKING_NUMBERS // 4 // (len(tests.data.labels) * len(tests.parameters))
    return in_chunks(lambda part: tests.marginals(theta(tests, part), spread), vectors, size)


def _blend(
    run: Callable[[Problem, Floats], Floats],
    query: Problem,
    vectors: Floats,
    probes: int,
    yardstick: Callable[[Floats], Floats],
) -> Blend | None:
    owner = query.data.cell_tests
    if not worthwhile(query) or len(vectors) < 4 * probes or not np.isfinite(vectors).all():
        return None
    probe = _probe(vectors, probes)
    probed = run(query, vectors[probe])
    if not np.isfinite(probed).all():
        return None
    centre = probed.mean(axis=0)
    constant = np.ptp(probed, axis=0) <= ROUND_OFF * np.abs(centre)
    scale = np.maximum(yardstick(probed), 1e-9 * np.abs(centre) * constant + 1e-140)
    probed -= centre
    norms = np.sqrt(np.einsum("ij,ij->j", probed, probed))
    allowed = np.maximum(TOLERANCE * scale * np.sqrt(probes), 3e-7 * norms)
    most = min(probes // PROBES_PER_TERM, MOST_TERMS)
    if (found := skeleton(probed, allowed, most)) is None:
        return None
    # Two rows may agree over the probe and yet jump at different vectors.
    witnesses = found.rarest(scale, WITNESSES)
    cells = np.concatenate([found.columns, witnesses])
    few = np.unique(owner[cells])
    places = np.searchsorted(np.flatnonzero(np.isin(owner, few)), cells)
    made = run(query.only(few), vectors)[:, places]
    if not np.isfinite(made).all():
        return None
    chosen, witnessed = np.split(made, [len(found.columns)], axis=1)
    basis = np.vstack([np.ones(len(vectors)), found.basis(chosen - centre[found.columns])])
    blend = Blend(np.column_stack([centre, found.weights.T]), basis)
    if (np.abs(witnessed - blend.at(witnesses)) > WORST_ERROR * scale[witnesses]).any():
        return None
    # The sums are least sure where the few cells are least like anything in the probe.
    strangeness = np.einsum("ij,ij->j", basis, basis)
    strangeness[probe] = 0
    check = np.argsort(-strangeness)[: max(probes // 16, 4)]
    errors = run(query, vectors[check]) - blend.among(check).at()
    return blend if (np.abs(errors) <= WORST_ERROR * scale).all() else None


def _probe(vectors: Floats, size: int) -> Indices:
    """Vectors at random, then the outermost in many directions, where a threshold would show."""
    centred = (vectors - vectors[0]) / np.maximum(np.ptp(vectors, axis=0), 1e-300)
    centred -= centred.mean(axis=0)
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    whitening = axes / np.sqrt(np.maximum(sizes, 1e-8))
    rng = np.random.default_rng(0)
    oblique = rng.standard_normal((size // 8, len(axes))) @ whitening.T
    heights = np.vstack([np.eye(len(axes)), oblique]) @ centred.T
    outermost = np.union1d(heights.argmin(axis=1), heights.argmax(axis=1))
    # Any regular stride could fall in step with the germs, and see only a band of them.
    inner = rng.choice(len(vectors), size, replace=False)
    inner = inner[~np.isin(inner, outermost)]
    return np.concatenate([inner[: max(size - len(outermost), size // 2)], outermost])


def _tail_width(probed: Floats) -> Floats:
    """Of the narrower outer tenth: about an sd, but far less where a quantile needs more digits."""
    ordered = np.sort(probed[:100].T.copy())
    width: Floats = np.minimum(ordered[:, 10] - ordered[:, 0], ordered[:, -1] - ordered[:, -11])
    return width
