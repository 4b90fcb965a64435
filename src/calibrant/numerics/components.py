"""Principal components."""

import numpy as np

from calibrant.numerics.arrays import Floats


def principal_components(rows: Floats, most: int) -> tuple[Floats, Floats, Floats]:
    """The mean row, scores [rows, components] and orthonormal modes [components, columns].

    Components that are only round-off are left out. No random numbers are drawn.
    """
    mean = rows.mean(axis=0)
    centred = rows - mean
    width = 2 * most + 10
    if min(rows.shape) <= 2 * width:
        _, sizes, modes = np.linalg.svd(centred, full_matrices=False)
    else:
        # Subspace iteration from a spread of the rows takes time linear in the size of the table.
        span = np.linalg.qr(centred[np.linspace(0, len(rows) - 1, width).astype(int)].T)[0]
        for _ in range(3):
            span = np.linalg.qr(centred.T @ np.linalg.qr(centred @ span)[0])[0]
        _, sizes, turn = np.linalg.svd(centred @ span, full_matrices=False)
        modes = turn @ span.T
    modes = modes[sizes > 1e-13 * np.linalg.norm(rows)][:most]
    # A fixed sign, so that a change of unit or of library cannot turn a mode over.
    modes = modes * np.where(modes @ np.linspace(1, 2, rows.shape[1]) ** 9 < 0, -1, 1)[:, None]
    return mean, centred @ modes.T, modes
