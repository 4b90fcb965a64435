"""A comparison's folder: `comparison.json`, and a folder of results for each candidate."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.formats.disk import file_checksum
from calibrant.formats.manifest import MANIFEST, write_json
from calibrant.results import Result
from calibrant.results.files import drafted, possible_files
from calibrant.results.folder import check_replaceable, finish_replacing, replacing, written_files
from calibrant.results.report import try_report
from calibrant.study import Study
from calibrant.workflow.comparison.summary import FORMAT

SUMMARY = "comparison.json"
_FILES = (MANIFEST, SUMMARY)
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


def check_folder(folder: Path, studies: Mapping[str, Study]) -> None:
    """Raises now what saving would raise later."""
    check_replaceable(folder, _FILES)
    if set(written_files(folder)) - set(_FILES):
        problem = "This folder holds other results, which a comparison would replace."
        raise InputError(problem, "Choose another folder.", folder)
    for name, study in studies.items():
        check_replaceable(folder / name, possible_files(study))


def write_comparison(
    folder: Path, summary: dict[str, Any], results: Mapping[str, Result], report: bool
) -> None:
    check_folder(folder, {name: result.study for name, result in results.items()})
    stale = [name for name in _intact(folder) if name not in results]
    # All is written before any folder is replaced, so a full disk leaves the earlier comparison.
    with replacing(folder, _FILES) as draft, ExitStack() as stack:
        # Folders are replaced one by one. The digests tell if an interruption left a mixture.
        digests = {
            name: _digest(stack.enter_context(drafted(result, folder / name)))
            for name, result in results.items()
        }
        manifest = {"format": FORMAT, "calibrant_files": _FILES, "candidates": digests}
        write_json(draft / MANIFEST, manifest)
        write_json(draft / SUMMARY, summary)
    for name in stale:
        _remove_results(folder / name)
    for name, result in results.items() if report else ():
        try_report(result, folder / name)


def read_comparison(folder: Path) -> dict[str, Any]:
    """Its summary, once each candidate's folder is known to be the one that was compared."""
    finish_replacing(folder)
    if SUMMARY not in written_files(folder):
        remedy = "Name the folder that `calibrant compare` wrote."
        raise InputError("There is no comparison here.", remedy, folder)
    remedy = "Restore the folder from a copy, or compare again."
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
        if summary["format"] > FORMAT:
            problem = f"It has format {summary['format']}, and this release reads {FORMAT}."
            raise InputError(problem, "Upgrade calibrant.", folder / SUMMARY)
        changed = set(summary["candidates"]) - set(_intact(folder))
    except _UNREADABLE as error:
        raise InputError(f"This comparison is damaged ({error}).", remedy, folder) from error
    if changed:
        problem = "These results are missing, or are not those that were compared."
        raise InputError(problem, remedy, folder / min(changed))
    return summary


def _intact(folder: Path) -> list[str]:
    """The candidates of the comparison in this folder that are still as it saved them."""
    try:
        digests = json.loads((folder / MANIFEST).read_bytes())["candidates"]
        inside = {each.name for each in folder.iterdir()}
        return [x for x, digest in digests.items() if x in inside and _digest(folder / x) == digest]
    except _UNREADABLE:
        return []


def _digest(results: Path) -> str:
    try:
        return file_checksum(results / "fit.npz")
    except OSError:
        return ""


def _remove_results(folder: Path) -> None:
    """Whatever else the user keeps there stays, and the folder with it."""
    with suppress(OSError):
        for name in sorted(written_files(folder), key=MANIFEST.__eq__):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
