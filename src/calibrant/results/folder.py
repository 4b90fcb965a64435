"""Replaces our files in a folder all at once, and touches no other file.

New files are written to a hidden folder within. Renaming that is the moment of replacement:
before it the old files stand untouched, and after it whoever opens the folder finishes the move.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from calibrant.errors import InputError
from calibrant.formats.disk import write_fault
from calibrant.formats.manifest import MANIFEST, write_json

_DRAFT, _FINISHED = ".calibrant-draft-", ".calibrant-finished"


def written_files(folder: Path) -> list[str]:
    """What earlier results in this folder consist of."""
    try:
        names = json.loads((folder / MANIFEST).read_bytes())["calibrant_files"]
        return [name for name in names if name == Path(name).name]
    except OSError, ValueError, LookupError, TypeError:
        return []


def check_replaceable(folder: Path, names: Collection[str]) -> None:
    """Raises now what writing these files would raise later."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not existing.is_dir():
        raise InputError("This is a file, not a folder.", "Choose another place.", existing)
    if fault := write_fault(folder):
        raise _unwritable(fault, folder)
    finish_replacing(folder)
    ours = written_files(folder)
    for name in names:
        if name not in ours and os.path.lexists(folder / name):
            problem = "The results would overwrite this file, which calibrant did not write."
            raise InputError(problem, "Move it, or choose another folder.", folder / name)


@contextmanager
def replacing(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Yields where to write `names`, which include a manifest that lists them."""
    check_replaceable(folder, names)
    draft = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=folder))
        yield draft
        _flush(draft, names)
        draft.rename(folder / _FINISHED)
    except OSError as error:
        raise _unwritable(error.strerror or str(error), folder) from None
    finally:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)
    finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    finished = folder / _FINISHED
    if not finished.is_dir():
        return
    # The manifest moves last, so while it waits, the old one still says which files are ours.
    try:
        if names := written_files(finished):
            for name in set(written_files(folder)) - set(names):
                (folder / name).unlink(missing_ok=True)
            for name in sorted(names, key=MANIFEST.__eq__):
                with suppress(FileNotFoundError):
                    (finished / name).replace(folder / name)
    except OSError as error:
        raise InputError(
            f"New results wait in {_FINISHED}, and cannot be moved into place: {error.strerror}.",
            "Make the folder writable, or open a copy of it.",
            folder,
        ) from None
    with suppress(OSError):
        finished.rmdir()


def add_file(folder: Path, name: str, text: str) -> None:
    """Adds a file to finished results, as one of those that the next results replace."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        manifest["calibrant_files"] = list(dict.fromkeys([*manifest["calibrant_files"], name]))
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder) as temporary:
            write_json((draft := Path(temporary)) / MANIFEST, manifest)
            (draft / name).write_text(text, "utf-8")
            _flush(draft, [MANIFEST, name])
            # The manifest moves first: a file that it did not list would be taken for the user's.
            for each in (MANIFEST, name):
                (draft / each).replace(folder / each)
    except OSError as error:
        remedy = "Free some space, or copy the results elsewhere. They are as they were."
        raise InputError(f"{name} cannot be written: {error.strerror}.", remedy, folder) from None


def _flush(draft: Path, names: Collection[str]) -> None:
    for name in names:
        with (draft / name).open("rb+") as stream:
            os.fsync(stream.fileno())


def _unwritable(why: str, folder: Path) -> InputError:
    return InputError(
        f"The results cannot be written: {why}.",
        "Free some space, or choose a folder that can be written. "
        "Earlier results and stored runs are as they were.",
        folder,
    )
