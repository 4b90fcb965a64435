"""The validated study: everything that can be checked before a run is spent."""

from calibrant.study.source import Source
from calibrant.study.study import Study

__all__ = ["Source", "Study"]
