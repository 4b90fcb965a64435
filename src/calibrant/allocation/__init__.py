"""Split tests into those that calibrate and those that teach the model error (Wu et al., 2018)."""

from calibrant.allocation.split import Allocation, allocate
from calibrant.allocation.uniformity import Uniformity, discrepancy

__all__ = ["Allocation", "Uniformity", "allocate", "discrepancy"]
