"""One block's factor of the approximate likelihood."""

from functools import partial

import numpy as np

from calibrant.model_error.discrepancy import prepare_covariance
from calibrant.model_error.sparse.block import SparseBlock
from calibrant.model_error.sparse.missed import Missed
from calibrant.model_error.unknown import from_normal
from calibrant.numerics.arrays import Floats
from calibrant.numerics.gaussian import Misfit, add_diagonal, correlated, gaussian
from calibrant.target import Term

# The residuals if the noise is inferred, else their summaries and rest; the emulator's covariance.
type Response = tuple[tuple[Floats, ...], Floats | None]
# The summaries' covariance or its root; the stretch; the residuals and offset that anchors miss.
type Prepared = tuple[Floats, Floats, Floats, Floats]


def term(missed: Missed) -> Term:
    sparse = missed.sparse
    return Term(len(sparse.error.unknowns), partial(_prepare, missed), partial(_misfit, sparse))


def respond(sparse: SparseBlock, residuals: Floats, theta: Floats) -> Response:
    block = sparse.error.block
    # Only several inferred levels scale the cells unevenly, and so cannot wait until afterwards.
    uneven = len(block.series) > 1 and block.noise_unknowns
    parts = (residuals,) if uneven else sparse.patched.split(residuals)
    return parts, sparse.emulator.covariance(theta) if sparse.emulator else None


def _prepare(missed: Missed, z: Floats) -> Prepared:
    sparse = missed.sparse
    values = from_normal(sparse.error.unknowns, z if z.shape[1] else z[:1])
    signal, (lesson, height) = sparse.signal(values), missed.misfit(values)
    covariance = add_diagonal(signal, np.ones(signal.shape[-1]))
    prepared = prepare_covariance(covariance, sparse.emulator is None)
    return prepared, sparse.stretch(values), lesson, np.resize(height, len(values))


def _misfit(sparse: SparseBlock, response: Response, prepared: Prepared) -> Misfit:
    (parts, emulator), (covariance, stretch, lesson, height) = response, prepared
    if len(parts) == 1:
        summaries, rest = sparse.patched.split(parts[0] / sparse.to_cells(stretch))
    else:
        summaries, rest = (each / stretch[:, :1] for each in parts)
    if emulator is None:
        white, offset = correlated(summaries, covariance)
    else:
        white, offset = gaussian(summaries, sparse.with_emulator(covariance, emulator, stretch))
    sizes = list(map(len, sparse.error.block.series))
    offset = offset + sparse.patched.rest_normaliser - np.log(stretch) @ sizes + height
    lesson = np.broadcast_to(lesson, (len(white), lesson.shape[1]))
    return Misfit(np.hstack([white, rest, lesson]), offset)
