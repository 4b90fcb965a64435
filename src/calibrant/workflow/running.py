"""Opens the runner that makes and stores a source's runs."""

from os import W_OK, PathLike, access
from pathlib import Path

from calibrant.execution import Execution, Runner
from calibrant.progress import Progress
from calibrant.study import Source, Study

STORE = "calibrant-runs"

type StoreFolder = str | PathLike[str] | None


def store_beside(results: Path) -> Path:
    """Results folders that lie side by side share their runs."""
    return results.resolve().parent / STORE


def runner_for(
    study: Study, source: Source, store: StoreFolder, progress: Progress
) -> Runner | None:
    """None for a table of runs. The store defaults to a folder beside the study."""
    if source.simulator is None:
        return None
    if store is None:
        store = (study.folder if access(study.folder, W_OK) else Path.cwd()) / STORE
    return Runner(source.simulator, Execution(), Path(store), progress)
