"""A discrepancy at new cells: from the anchors, and from the patch that lies nearest."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from calibrant.model_error.block_error import inside
from calibrant.model_error.discrepancy import Places
from calibrant.model_error.sparse.block import SparseBlock
from calibrant.numerics.arrays import Floats, Indices


@dataclass(frozen=True)
class Reach:
    """It is `local @ residuals + basis @ coefficients`, with an independent error beside."""

    local: Floats  # [draws, cells]: the first term
    basis: Floats  # [cells, columns]
    variance: Floats  # [cells]


def reach(sparse: SparseBlock, position: int, places: Places, residuals: Floats) -> Reach:
    """For the block's kernel at this position. `residuals` are [draws, the block's cells]."""
    anchored, span = sparse.anchored[position], sparse.error.cells[position]
    kernel, reference, own = anchored.kernel, anchored.reference, sparse.columns[position + 1]
    basis = np.zeros((len(places.test), sparse.basis.shape[1]))
    basis[:, own] = anchored.basis(places)
    explained = basis[:, own] @ anchored.covariance(reference[None])[0]
    variance = kernel.variance(reference, places) - np.vecdot(explained, basis[:, own])
    local = np.zeros((len(residuals), len(basis)))
    nearest = _nearest_patch(sparse, position, places)
    for index in np.unique(nearest).tolist():
        patch, wanted = sparse.patched.patches[index], np.flatnonzero(nearest == index)
        near = inside(patch.cells, span)
        whole = kernel.among(kernel.places.take(near)).cross(reference, places.take(wanted))
        left = np.zeros((len(patch.cells), len(wanted)))
        rows = np.searchsorted(patch.cells, near + span.start)
        left[rows] = whole - sparse.basis[near + span.start, own] @ explained[wanted].T
        white = patch.whiten(left)
        weights = blas.dtrmm(1.0, patch.whitener, white, lower=1, trans_a=1)
        local[:, wanted] = residuals[:, patch.cells] @ weights
        basis[wanted] -= weights.T @ sparse.basis[patch.cells]
        variance[wanted] -= np.sum(white**2, axis=0)
    return Reach(local, basis, np.maximum(variance, 0))


def _nearest_patch(sparse: SparseBlock, position: int, places: Places) -> Indices:
    from scipy.spatial import KDTree

    kernel, owner = sparse.anchored[position].kernel, sparse.patched.owner
    # The further axis lets it work where there are no others.
    known, wanted = (np.pad(x.coordinates, ((0, 0), (0, 1))) for x in (kernel.places, places))
    nearest: Indices = owner[sparse.error.cells[position]][KDTree(known).query(wanted)[1]]
    return nearest
