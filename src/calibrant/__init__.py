"""Calibrate a simulator against experiments when the simulator is wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from calibrant.errors import CalibrantError, ExtrapolationWarning, InputError, SimulatorError

if TYPE_CHECKING:
    from calibrant.analysis.wilks import Wilks as Wilks
    from calibrant.progress import Progress as Progress
    from calibrant.results import Result as Result
    from calibrant.results import load as load
    from calibrant.results import plots as plots
    from calibrant.results.export import export as export
    from calibrant.results.handover import distributions as distributions
    from calibrant.results.handover import sample as sample
    from calibrant.results.next_experiment import rank_experiments as rank_experiments
    from calibrant.study import Study as Study
    from calibrant.workflow import calibrate as calibrate
    from calibrant.workflow.comparison import compare as compare
    from calibrant.workflow.comparison import load_comparison as load_comparison
    from calibrant.workflow.embedding import rank_embeddings as rank_embeddings
    from calibrant.workflow.screening import screen as screen
    from calibrant.workflow.sensitivity import share_sensitivity as share_sensitivity
    from calibrant.workflow.simulation import simulate as simulate
    from calibrant.workflow.tolerance import tolerance_limits as tolerance_limits

# Imported on first use, so that `calibrant --help` and simulator workers start at once.
_HOMES = {
    "Study": "study",
    "calibrate": "workflow",
    "simulate": "workflow.simulation",
    "Progress": "progress",
    "Result": "results",
    "load": "results",
    "compare": "workflow.comparison",
    "load_comparison": "workflow.comparison",
    "rank_embeddings": "workflow.embedding",
    "screen": "workflow.screening",
    "share_sensitivity": "workflow.sensitivity",
    "sample": "results.handover",
    "distributions": "results.handover",
    "export": "results.export",
    "rank_experiments": "results.next_experiment",
    "tolerance_limits": "workflow.tolerance",
    "Wilks": "analysis.wilks",
}

__all__ = ["CalibrantError", "ExtrapolationWarning", "InputError", "SimulatorError", "plots"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("calibrant.results.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'calibrant' has no attribute {name!r}")
    return getattr(import_module(f"calibrant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
