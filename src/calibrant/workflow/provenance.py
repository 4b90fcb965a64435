"""What a calibration was made from: versions, and digests of its data and simulators."""

import json
import platform
import sys
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import numpy as np

from calibrant.errors import InputError
from calibrant.formats.disk import file_checksum
from calibrant.formats.table import Table
from calibrant.report.study_text import study_text
from calibrant.simulators.table import runs_as_columns
from calibrant.study import Source
from calibrant.study.measurements import columns_named, used_columns
from calibrant.workflow.setup import Setup
from calibrant.workflow.supply import Supply


def provenance(setup: Setup) -> dict[str, Any]:
    libraries = ["calibrant", "numpy", "scipy", *filter(sys.modules.get, ("jax", "blackjax"))]
    return {
        "study": study_text(setup.study),
        "versions": {name: version(name) for name in libraries}
        | {"Python": platform.python_version(), "system": f"{sys.platform} {platform.machine()}"},
        "sources": {
            supply.source.name: _data(supply.source, list(setup.study.method.tags))
            | {"simulator": _simulator(supply)}
            for supply in setup.supplies
        },
    }


def _data(source: Source, tags: list[str]) -> dict[str, Any]:
    """The file's own digest is given only if the file still holds the values that were used."""

    def digest(table: Table) -> str:
        return _digest(used_columns(table, source.section, tags))

    data, used = source.section.data, digest(source.table)
    record = {"file": data.file and data.file.name, "values": used, "bytes": None}
    if data.file is None:
        return record
    observed = [name for name, each in source.section.outputs.items() if each.observed]
    try:
        whole = file_checksum(source.folder / data.file)
        now = data.read(source.folder, list(columns_named(source.section, tags)), observed, "")
        return record | {"bytes": whole if digest(now) == used else None}
    except OSError, InputError:
        return record


def _simulator(supply: Supply) -> str | None:
    if (simulator := supply.source.simulator) is None:
        return _digest(runs_as_columns(supply.runs))
    return simulator.fingerprint(supply.source.dataset.conditions.tests[0])


def _digest(columns: dict[str, Any]) -> str:
    plain = {name: np.asarray(column).tolist() for name, column in columns.items()}
    return sha256(json.dumps(plain).encode()).hexdigest()
