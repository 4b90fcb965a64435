"""Algebra on very many tiny matrices. Their axes lead, so that NumPy's loops run over the rest."""

import numpy as np

from calibrant.numerics.arrays import Floats


def root(matrix: Floats) -> Floats:
    """The lower Cholesky factors of [n, n, ...], from the lower triangles."""
    lower = np.zeros_like(matrix)
    for j in range(len(matrix)):
        column = matrix[j:, j] - np.sum(lower[j:, :j] * lower[j, :j], axis=1)
        lower[j:, j] = column / np.sqrt(column[0])
    return lower


def forward(lower: Floats, vector: Floats) -> Floats:
    """Solves `lower @ x = vector` for [n, ...] vectors."""
    x = np.empty(np.broadcast_shapes(lower.shape[1:], vector.shape))
    for j in range(len(x)):
        x[j] = (vector[j] - dot(lower[j, :j], x[:j])) / lower[j, j]
    return x


def backward(lower: Floats, vector: Floats) -> Floats:
    """Solves `lower.T @ x = vector`."""
    return forward(lower.swapaxes(0, 1)[::-1, ::-1], vector[::-1])[::-1]


def dot(first: Floats, second: Floats) -> Floats:
    total: Floats = np.einsum("i...,i...->...", first, second)
    return total


def log_diagonal(lower: Floats) -> Floats:
    total: Floats = np.log(np.einsum("ii...->i...", lower).prod(axis=0))
    return total


def plus_identity(matrix: Floats) -> Floats:
    return matrix + np.eye(len(matrix)).reshape(*matrix.shape[:2], *[1] * (matrix.ndim - 2))
