"""`manifest.json`: the format of a results folder, and whether its files are still as saved."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.errors import InputError
from calibrant.formats.disk import file_checksum
from calibrant.numerics.arrays import Floats

FORMAT = 1
MANIFEST = "manifest.json"
_CHECKED = (MANIFEST, "summary.json", "fit.npz")
_RESTORE = "Restore the folder from a copy, or calibrate again into a new one."


def write_json(file: Path, content: Any) -> None:
    file.write_text(json.dumps(content, indent=2) + "\n", "utf-8")


def with_checksums(
    manifest: dict[str, Any], folder: Path, draws: Iterable[Floats]
) -> dict[str, Any]:
    """`folder` holds the other files already, and `draws` are what is read of its posterior."""
    checksums = {name: _checksum(folder, name, manifest) for name in _CHECKED}
    return manifest | {"checksums": checksums | {"draws": _values_checksum(draws)}}


def read_manifest(folder: Path, needed: Iterable[str] = _CHECKED) -> dict[str, Any]:
    """Of one study's results, in a format that we read, with the `needed` files unchanged."""
    if not (folder / MANIFEST).is_file():
        remedy = "Name the folder that `calibrant run` or `Result.save` wrote."
        raise InputError(f"There are no results here: {MANIFEST} is missing.", remedy, folder)
    with damage_reported(folder / MANIFEST):
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        compared, newer = "candidates" in manifest, manifest["format"] > FORMAT
    if compared:
        remedy = "Name one of the folders within it, or use `calibrant average`."
        raise InputError("This is a comparison of several results.", remedy, folder)
    if newer:
        problem = f"These results have format {manifest['format']}; this release reads {FORMAT}."
        raise InputError(problem, "Upgrade calibrant.", folder)
    for name in needed:
        with damage_reported(folder / name):
            found = _checksum(folder, name, manifest)
        _require_unchanged(manifest, name, found, folder / name)
    return manifest


def check_draws(manifest: dict[str, Any], draws: Iterable[Floats], file: Path) -> None:
    """By their values, since ArviZ and xarray rewrite the file to add a group or a variable."""
    _require_unchanged(manifest, "draws", _values_checksum(draws), file)


@contextmanager
def damage_reported(place: Path) -> Iterator[None]:
    """A damaged file can make its reader raise anything."""
    try:
        yield
    except MemoryError:
        raise
    except PermissionError as error:
        raise InputError(f"{error.strerror}.", "Make it readable.", error.filename) from None
    except Exception as error:
        why = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        why = getattr(error, "strerror", None) or why.rstrip(".")
        raise InputError(f"These results are damaged: {why}.", _RESTORE, place) from error


def _require_unchanged(manifest: dict[str, Any], key: str, found: str, file: Path) -> None:
    with damage_reported(file.with_name(MANIFEST)):
        saved = manifest.get("checksums", {}).get(key, found)  # 0.1.0 saved none
    if saved != found:
        raise InputError(
            "These results are damaged: what was in the file has changed since it was saved.",
            f'{_RESTORE} If you changed it on purpose, remove "checksums" from {MANIFEST}.',
            file,
        )


def _values_checksum(arrays: Iterable[Floats]) -> str:
    digest = sha256()
    for each in arrays:
        digest.update(np.ascontiguousarray(each, "<f8").data)
    return digest.hexdigest()


def _checksum(folder: Path, name: str, manifest: dict[str, Any]) -> str:
    if not name.endswith(".json"):
        return file_checksum(folder / name)
    # Of what it says, since editors and git change indents and line ends.
    if name == MANIFEST:
        content = [manifest["study"], manifest["simulators"]]
    else:
        content = json.loads((folder / name).read_bytes())
    return sha256(json.dumps(content).encode()).hexdigest()
