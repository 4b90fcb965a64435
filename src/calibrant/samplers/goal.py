"""What is asked of a sampler."""

from collections.abc import Callable
from dataclasses import dataclass, field

from calibrant.numerics.arrays import Floats

RHAT_LIMIT = 1.01
BUDGET_PER_EFFECTIVE_DRAW = 500


@dataclass(frozen=True)
class Goal:
    ess: int
    counted: int  # the effective sample size is asked of this many leading values
    values: Callable[[Floats], Floats] = field(default=lambda z: z)  # what is diagnosed
    rhat: float = RHAT_LIMIT  # asked of every value
    max_draws: int | None = None

    @property
    def tail(self) -> float:
        """The mass of the least tail that so many effective draws can resolve."""
        return 2.5 / min(self.ess, 1000)

    @property
    def budget(self) -> int:
        return self.max_draws or BUDGET_PER_EFFECTIVE_DRAW * max(self.ess, 400)
