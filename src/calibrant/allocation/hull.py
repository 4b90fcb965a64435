"""The vertices of the tests' convex hull, found without its facets, which are too many to list."""

from dataclasses import dataclass

import numpy as np

from calibrant.allocation.ties import TOLERANCE, first_greatest
from calibrant.allocation.uniformity import BLOCK
from calibrant.numerics.arrays import Floats, Indices, Mask, chunks

# A direction in which the tests spread less than this, beside the widest, is round-off.
_FLAT = 1e-6


@dataclass(frozen=True)
class Hull:
    # Rising. Of tests that repeat a vertex, only the first is here.
    vertices: Indices
    # The vertices, in coordinates that span the tests and have unit covariance over them.
    corners: Floats
    # Which vertices, as few as a greedy choice finds, hold each input's least and greatest value.
    extreme: Mask

    @classmethod
    def around(cls, points: Floats) -> Hull:
        """The hull of [tests, axes] in the unit box."""
        distinct = np.sort(np.unique(points.round(12), axis=0, return_index=True)[1])
        centred = points[distinct] - points[distinct].mean(axis=0)
        _, spreads, directions = np.linalg.svd(centred, full_matrices=False)
        spanned = spreads > _FLAT * spreads[0]
        whitened = centred @ (directions[spanned].T * len(distinct) ** 0.5 / spreads[spanned])
        is_vertex = _find_vertices(whitened)
        vertices = distinct[is_vertex]
        return cls(vertices, whitened[is_vertex], _cover_bounds(points[vertices]))


def _find_vertices(points: Floats) -> Mask:
    """Clarkson's method: a point outside the hull of the known vertices shows where another is."""
    is_vertex = _plain_vertices(points)
    lifted = np.column_stack([points, np.ones(len(points))])
    squares = np.sum(points**2, axis=1)
    is_vertex[first_greatest(squares)] = True
    known = np.ascontiguousarray(lifted[is_vertex].T)
    for index in np.flatnonzero(~is_vertex):
        while not is_vertex[index] and (outward := _outward(known, lifted[index])) is not None:
            reach = np.where(is_vertex, -np.inf, lifted @ outward)
            # Of points level on one face, the furthest from the centre is a vertex.
            found = first_greatest(np.where(reach >= reach.max() - TOLERANCE, squares, -1))
            is_vertex[found] = True
            known = np.column_stack([known, lifted[found]])
    return is_vertex


def _plain_vertices(points: Floats) -> Mask:
    """Points that reach furthest, alone, in some point's direction. In many dimensions, most do."""
    is_vertex = np.zeros(len(points), dtype=bool)
    for block in chunks(len(points), max(BLOCK // len(points), 64)):
        reach = points[block] @ points.T
        rows, furthest = np.arange(len(reach)), reach.argmax(axis=1)
        best = reach[rows, furthest]
        reach[rows, furthest] = -np.inf
        is_vertex[furthest[best > reach.max(axis=1) + _FLAT]] = True
    return is_vertex


def _outward(known: Floats, point: Floats) -> Floats | None:
    """A direction in which the point passes all the known ones, or None if it is a mix of them.

    This is a linear programme of feasibility, and non-negative least squares solves it fastest.
    """
    from scipy.optimize import nnls  # slow to import, and of no use where all are vertices

    outward, reach, batch = point, point @ known, 8 * len(point)
    working = np.zeros(known.shape[1], dtype=bool)
    while not working.all():
        # Few of the known points matter, so bring in only those that reach furthest.
        reach[working] = -np.inf
        working[np.argpartition(-reach, min(batch, len(reach) - 1))[:batch]] = True
        columns = known.compress(working, axis=1)
        residual = point - columns @ nnls(columns, point, maxiter=100 * sum(columns.shape))[0]
        distance = np.linalg.norm(residual)
        if distance <= _FLAT:
            return None
        outward = residual / distance
        reach = outward @ known
        if reach.max() < distance - _FLAT:
            break
    return outward


def _cover_bounds(points: Floats) -> Mask:
    holds = np.hstack(
        [points <= points.min(axis=0) + TOLERANCE, points >= points.max(axis=0) - TOLERANCE]
    )
    chosen = np.zeros(len(points), dtype=bool)
    while holds.size:
        best = holds.sum(axis=1).argmax()
        chosen[best] = True
        holds = holds[:, ~holds[best]]
    return chosen
