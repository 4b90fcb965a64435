import os
from pathlib import Path

import pytest

# The tests already run side by side; threads within each would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    """A study made in Python keeps its runs in the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data are not beside the checkout")
    return folder
