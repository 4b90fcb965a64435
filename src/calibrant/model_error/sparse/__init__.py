"""The Gaussian likelihood of many cells: a few anchors for the long range, patches for the short.

This is the partially independent conditional approximation (Snelson and Ghahramani, 2007), with
the interpolation and the patches fixed at one reference fit. See docs/koh.md.
"""

from calibrant.model_error.sparse.fitting import references
from calibrant.model_error.sparse.reference import needs_approximation
from calibrant.model_error.sparse.treatment import Sparse

__all__ = ["Sparse", "needs_approximation", "references"]
