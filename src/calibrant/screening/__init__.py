"""Which parameters matter: local slopes, Morris's elementary effects and Sobol indices."""

from calibrant.screening.estimates import Estimate
from calibrant.screening.slopes import local
from calibrant.screening.trajectories import Morris, morris
from calibrant.screening.variance import SobolIndices, sobol

__all__ = ["Estimate", "Morris", "SobolIndices", "local", "morris", "sobol"]
