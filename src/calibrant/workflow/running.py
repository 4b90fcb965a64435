"""Opens the runner that makes and stores a source's runs."""

from os import W_OK, PathLike, access
from pathlib import Path

from calibrant.data.conditions import Conditions
from calibrant.execution import Runner
from calibrant.progress import Progress
from calibrant.simulators.function import FunctionSimulator
from calibrant.study import Source, Study

STORE = "calibrant-runs"

type StoreFolder = str | PathLike[str] | None


def store_beside(results: Path) -> Path:
    """Results folders that lie side by side share their runs, if their parent allows it."""
    beside, within = results.resolve().parent / STORE, results.resolve() / STORE
    # Not for a full disk: that passes, and the runs would then be looked for in another place.
    allowed = beside.exists() or not results.exists() or access(beside.parent, W_OK)
    return beside if allowed and not within.exists() else within


def store_of(study: Study, given: StoreFolder) -> Path:
    """By default it lies beside the study."""
    if given is not None:
        return Path(given)
    return (study.folder if access(study.folder, W_OK) else Path.cwd()) / STORE


def check_simulator(study: Study, source: Source, conditions: Conditions) -> None:
    """That it takes these inputs and its parameters. Spends no run."""
    if isinstance(source.simulator, FunctionSimulator):
        source.simulator.check([*conditions.columns, *source.parameter_names])
    elif check := getattr(source.simulator, "check", None):
        check(conditions.tests, study.parameters.only(source.parameter_names).names)


def runner_for(study: Study, source: Source, store: Path, progress: Progress) -> Runner | None:
    """None for a table of runs."""
    if source.simulator is None:
        return None
    return Runner(source.simulator, study.settings.execution, store, progress)
