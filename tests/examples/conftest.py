import io
import runpy
from pathlib import Path

import pytest

REDRAW = Path(__file__).parents[2] / "docs" / "examples" / "redraw.py"


@pytest.fixture
def case(tmp_path):
    """`case(name, data=None)` runs a small copy of a case, in tmp_path/name, for its numbers."""
    copied_case = runpy.run_path(str(REDRAW))["copied_case"]

    def run(name, data=None):
        with copied_case(name, tmp_path / name) as module:
            figures, figure = module.run(data, small=True)
        figure.savefig(io.BytesIO(), dpi=30)
        return figures

    return run
