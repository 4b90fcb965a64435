"""Nodes for a standard normal. Their weights are positive, so that they can carry a likelihood."""

from functools import lru_cache

import numpy as np

from calibrant.numerics.arrays import Floats
from calibrant.numerics.quadrature import tensor_rule


def node_count(size: int, order: int) -> int:
    tensor: int = order**size
    return tensor if tensor <= 3 * size * order**2 else size * order**2 // 2 * 2


@lru_cache(maxsize=8)
def normal_nodes(size: int, order: int, groups: int) -> tuple[Floats, Floats]:
    """Nodes [size, count, 1, 1 or groups] and their weights [count].

    Gauss-Hermite where its tensor is small. Else random, with three moments exact, and drawn anew
    for each group, so that the groups' errors cancel instead of adding up.
    """
    count = node_count(size, order)
    if count == order**size:
        rule = tensor_rule("hermite", size, order - 1)
        return rule.nodes.T[..., None, None], rule.weights
    half = np.random.default_rng(order).standard_normal((groups, size, count // 2))
    half = np.linalg.solve(np.linalg.cholesky(half @ half.mT / half.shape[-1]), half)
    nodes = np.concatenate([half, -half], axis=-1).transpose(1, 2, 0)
    return nodes[:, :, None], np.full(count, 1 / count)
