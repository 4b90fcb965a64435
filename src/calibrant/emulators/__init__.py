"""Fast stand-ins for a simulator, which know their own error."""

from calibrant.emulators.chaos import PolynomialChaos
from calibrant.emulators.emulator import Emulator, Kind, restore, train
from calibrant.emulators.gp import GaussianProcess

__all__ = ["Emulator", "GaussianProcess", "Kind", "PolynomialChaos", "restore", "train"]
