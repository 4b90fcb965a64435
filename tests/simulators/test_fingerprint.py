import shutil

import numpy as np
import pytest

from calibrant.simulators.fingerprint import module_fingerprint, own_modules

FILES = {
    "model.py": "import os, numpy, calibrant.runs, helper\nraise SystemExit\n"
    "def f():\n    from physics.heat import flux\n    import loose.part\n    import_module('late')",
    "helper.py": "import model\nfrom deep import *",
    "deep.py": "this is not Python",
    "late.py": "",
    "loose/part.py": "",
    "physics/__init__.py": "",
    "physics/heat.py": "from . import water\nfrom .tables.steam import h",
    "physics/water.py": "",
    "physics/tables/steam.py": "from ..units import bar",
    "physics/units.py": "",
}


@pytest.fixture
def study(tmp_path):
    for name, text in (FILES | {"unused.py": "", "physics/unused.py": ""}).items():
        (tmp_path / "study" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "study" / name).write_text(text)
    return tmp_path / "study"


def test_exactly_the_users_own_imports_count(study):
    assert np.__file__  # loaded, and still not the user's own
    assert set(own_modules(study / "model.py")) == {study / name for name in FILES}


def test_contents_count_and_places_do_not(study):
    before = module_fingerprint(study / "model.py")
    moved = shutil.move(study, study.with_name("moved"))
    assert module_fingerprint(moved / "model.py") == before
    (moved / "physics/units.py").write_text("bar = 1e5")
    assert module_fingerprint(moved / "model.py") != before


def test_a_module_in_a_package_brings_the_package(study):
    (study / "physics/water.py").write_text("import physics.units")
    names = [file.name for file in own_modules(study / "physics/water.py")]
    assert names == ["water.py", "__init__.py", "units.py"]
