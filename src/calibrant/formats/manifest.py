"""`manifest.json`: the format of a results folder, and whether its files are still as saved."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from calibrant.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"
LOADED = (MANIFEST, "summary.json", "posterior.nc", "fit.npz")
_RESTORE = "Restore the folder from a copy, or calibrate again into a new one."


def with_checksums(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`folder` holds the other files already."""
    return manifest | {"checksums": {name: _checksum(folder, name, manifest) for name in LOADED}}


def read_manifest(folder: Path, needed: Iterable[str] = LOADED) -> dict[str, Any]:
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
            if "checksums" in manifest and manifest["checksums"][name] != found:  # 0.1.0 had none
                raise ValueError("the file has changed since it was saved")
    return manifest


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


def _checksum(folder: Path, name: str, manifest: dict[str, Any]) -> str:
    if not name.endswith(".json"):
        with (folder / name).open("rb") as stream:
            return file_digest(stream, "sha256").hexdigest()
    # Of what it says, since editors and git change indents and line ends.
    if name == MANIFEST:
        content = [manifest["study"], manifest["simulators"]]
    else:
        content = json.loads((folder / name).read_bytes())
    return sha256(json.dumps(content).encode()).hexdigest()
