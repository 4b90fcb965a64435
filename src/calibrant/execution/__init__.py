"""Everything between a list of runs and a list of outcomes: the store, local cores, clusters."""

from calibrant.execution.runner import Runner, Tally
from calibrant.execution.settings import Execution, Slurm

__all__ = ["Execution", "Runner", "Slurm", "Tally"]
