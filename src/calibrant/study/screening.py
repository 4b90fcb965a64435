"""The `[screening]` table."""

from typing import Annotated, Any, Literal

from pydantic import Field

from calibrant.settings import Count, Positive, Section

MOST_RUNS = 100_000_000


class ScreeningSection(Section):
    method: Literal["local", "morris", "sobol"] | None = None
    runs: Annotated[Count, Field(le=MOST_RUNS)] | None = None
    # The most that the fixed parameters together may move the data, in sds of its noise.
    threshold: Positive = 0.5
    keep: tuple[str, ...] = ()

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"method": given} if isinstance(given, str) else given
