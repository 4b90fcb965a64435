"""A result, and the folder that it is saved in."""

from calibrant.results.result import Result, load

__all__ = ["Result", "load"]
