"""Wu's algorithm 1: the hull's vertices in the order that adds volume fastest."""

import numpy as np

from calibrant.allocation.hull import Hull
from calibrant.allocation.ties import TOLERANCE, first_greatest
from calibrant.allocation.uniformity import BLOCK
from calibrant.numerics.arrays import Floats, Indices, Mask, chunks

# About two seconds' work. The number of facets is exponential in the dimension.
_MOST_WORK = 6e8


def order_by_coverage(hull: Hull) -> tuple[Indices, Floats]:
    """The vertices in greedy order, extremes first, and the share of the volume after each.

    The volume added is convex in the new point, so a vertex is always a best choice. Where the
    facets become too many, the other vertices follow by the volume that they would then add, and
    the shares that need the whole volume are NaN.
    """
    simplex = _first_simplex(hull)
    growing = _GrowingHull(hull.corners, simplex)
    waiting = np.ones(len(hull.vertices), dtype=bool)
    waiting[simplex] = False
    order, volumes = list(simplex), [0.0] * (len(simplex) - 1) + [1.0]
    while waiting.any() and not growing.given_up:
        urgent = waiting & hull.extreme
        best = first_greatest(np.where(urgent if urgent.any() else waiting, growing.gains, -1))
        order.append(best)
        volumes.append(volumes[-1] + growing.gains[best])
        waiting[best] = False
        growing.add(best)
    order += sorted(np.flatnonzero(waiting), key=lambda corner: -np.float32(growing.gains[corner]))
    shares = np.full(len(order), np.nan)
    if not waiting.any():
        shares[:] = np.divide(volumes, volumes[-1])
    # If the extremes alone are flat, there is no volume until the simplex has followed them.
    flat = hull.extreme.sum() + np.sum(~hull.extreme[simplex]) - 1
    shares[: len(simplex) - 1 if hull.extreme[simplex].all() else flat] = 0
    shares[-1] = 1
    return hull.vertices[sorted(order, key=lambda corner: not hull.extreme[corner])], shares


def _first_simplex(hull: Hull) -> Indices:
    """Corners that span the space, each furthest from the span of those before; extremes first."""
    simplex = [int(hull.extreme.argmax())]
    offsets = hull.corners - hull.corners[simplex[0]]
    for _ in range(offsets.shape[1]):
        heights = np.linalg.norm(offsets, axis=1)
        of_extremes = heights * hull.extreme
        best = first_greatest(of_extremes if of_extremes.max() > 100 * TOLERANCE else heights)
        simplex.append(best)
        direction = offsets[best] / heights[best]
        offsets -= np.outer(offsets @ direction, direction)
    return np.array(simplex)


class _GrowingHull:
    """A triangulated surface that grows a corner at a time, and what each corner would add to it.

    A corner adds a cone on every facet that it sees. Volumes are in units of the first simplex.
    """

    def __init__(self, corners: Floats, simplex: Indices) -> None:
        count, rank = corners.shape
        self.gains = np.zeros(count)
        self.given_up = False
        self._corners = corners - corners[simplex].mean(axis=0)
        self._log_unit = np.linalg.slogdet(corners[simplex[1:]] - corners[simplex[0]])[1]
        self._work, self._work_per_facet = 0, rank**2 * (20 + rank) + count
        self._facets = np.empty((0, rank), dtype=np.intp)
        # A facet lies in the plane `normal @ x = 1`; its cone is the one with the origin as apex.
        self._normals, self._cones = np.empty((0, rank)), np.empty(0)
        self._attach(_faces(np.sort(simplex)[None]))

    def add(self, corner: int) -> None:
        # A facet level with the corner stays, so that no new facet is flat.
        seen: Mask = self._normals @ self._corners[corner] > 1 + TOLERANCE
        self._work += len(seen) * self._facets.shape[1] // 4
        if not seen.any():
            return
        ridges = _faces(self._facets[seen])
        ridges = ridges[np.lexsort(ridges.T)]
        differs = np.concatenate([[True], (ridges[1:] != ridges[:-1]).any(axis=1), [True]])
        horizon = ridges[differs[1:] & differs[:-1]]
        lost = self._gains_on(self._normals[seen], self._cones[seen])
        self._facets = self._facets.compress(~seen, axis=0)
        self._normals = self._normals.compress(~seen, axis=0)
        self._cones = self._cones[~seen]
        self._attach(np.sort(np.column_stack([horizon, np.full(len(horizon), corner)]), axis=1))
        if not self.given_up:
            self.gains -= lost

    def _attach(self, facets: Indices) -> None:
        self._work += len(facets) * self._work_per_facet
        self.given_up = self._work > _MOST_WORK
        if self.given_up:
            return
        matrices = self._corners[facets]
        normals = np.linalg.solve(matrices, np.ones(facets.shape[1]))
        cones = np.exp(np.linalg.slogdet(matrices)[1] - self._log_unit)
        self.gains += self._gains_on(normals, cones)
        self._facets = np.concatenate([self._facets, facets])
        self._normals = np.concatenate([self._normals, normals])
        self._cones = np.concatenate([self._cones, cones])

    def _gains_on(self, normals: Floats, cones: Floats) -> Floats:
        gains = np.zeros(len(self._corners))
        for block in chunks(len(cones), max(BLOCK // len(gains), 16)):
            heights = normals[block] @ self._corners.T - 1
            gains += cones[block] @ np.maximum(heights, 0, out=heights)
        return gains


def _faces(simplices: Indices) -> Indices:
    """Each row with each of its corners left out in turn."""
    return np.concatenate([np.delete(simplices, out, axis=1) for out in range(simplices.shape[1])])
