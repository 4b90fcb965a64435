"""Fast stand-ins for a simulator, which know their own error."""

from calibrant.emulators.emulator import Emulator, restore, train
from calibrant.emulators.gp import GaussianProcess

__all__ = ["Emulator", "GaussianProcess", "restore", "train"]
