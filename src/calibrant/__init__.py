"""Calibrate a simulator against experiments when the simulator is wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.errors import CalibrantError, InputError, SimulatorError

if TYPE_CHECKING:
    from calibrant.results import Result, load
    from calibrant.study import Study
    from calibrant.workflow import calibrate

__all__ = ["CalibrantError", "InputError", "Result", "SimulatorError", "Study", "calibrate", "load"]

# Imported on first use, so that `calibrant --help` and simulator workers start at once.
_HOMES = {"Result": "results", "load": "results", "Study": "study", "calibrate": "workflow"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
    return getattr(import_module(f"calibrant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
