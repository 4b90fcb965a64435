"""A few columns of a matrix, of which all the others are sums."""

from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Floats, Indices


class Skeleton(NamedTuple):
    """The matrix is `Q @ weights`, where Q is an orthonormal basis of the chosen columns."""

    columns: Indices
    weights: Floats  # [columns, all the columns]

    def basis(self, chosen: Floats) -> Floats:
        """Q's transpose, carried on to further rows from the chosen columns' values in them."""
        triangle = np.triu(self.weights[:, self.columns])
        basis: Floats = np.linalg.inv(triangle).T @ chosen.T
        return basis

    def rarest(self, units: Floats, count: int) -> Indices:
        """The columns, not chosen, that have the fewest like them: those of most leverage."""
        axes = np.linalg.qr((self.weights / units).T).Q
        leverage = np.vecdot(axes, axes)
        leverage[self.columns] = -1
        return np.argsort(-leverage, kind="stable")[:count]


def skeleton(matrix: Floats, allowed: Floats, most: int) -> Skeleton | None:
    """By Gram and Schmidt, the worst column first; None if `most` columns are not enough.

    `allowed` is each column's error as a norm. It must be over 1e-7 of the column's own.
    """
    basis, weights = np.empty((most, len(matrix))), np.empty((most, matrix.shape[1]))
    left, limits = np.einsum("ij,ij->j", matrix, matrix), allowed**2
    columns: list[int] = []
    while (left > limits).any():
        if (rank := len(columns)) == most:
            return None
        columns.append(worst := int(np.argmax(left / limits)))
        fresh = matrix[:, worst] - weights[:rank, worst] @ basis[:rank]
        fresh -= basis[:rank] @ fresh @ basis[:rank]  # again, for round-off
        basis[rank] = fresh / np.linalg.norm(fresh)
        weights[rank] = basis[rank] @ matrix
        left -= weights[rank] ** 2
    return Skeleton(np.array(columns, np.intp), weights[: len(columns)])
