"""The files of a results folder. Their layout is a promise: see docs/results.md."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from calibrant.analysis.validation import Scored
from calibrant.errors import InputError, suggest
from calibrant.formats.csv_writer import write_csv
from calibrant.formats.manifest import (
    FORMAT,
    MANIFEST,
    check_draws,
    damage_reported,
    read_manifest,
    with_checksums,
    write_json,
)
from calibrant.numerics.arrays import Floats
from calibrant.results.archive import pack_runs, read_archive, unpack_runs, write_archive
from calibrant.results.fit import Emulation, Fit, Identity
from calibrant.results.folder import finish_replacing, replacing
from calibrant.results.netcdf import read_posterior, write_posterior
from calibrant.simulators.table import runs_as_columns
from calibrant.study import Study
from calibrant.study.measurements import used_columns

if TYPE_CHECKING:
    from calibrant.results.result import Result

type Function = Callable[..., Any]
type Simulators = Function | Mapping[str, Function] | None  # one, or one for each data set
type Contents = tuple[Study, dict[str, Any], Fit, Mapping[str, Floats], Scored, Mapping[str, Any]]

_ALWAYS = (MANIFEST, "summary.json", "samples.csv", "posterior.nc", "fit.npz")


def possible_files(study: Study) -> list[str]:
    return [*_ALWAYS, "validation.csv", *(_runs_file(source.name) for source in study.sources)]


def write_results(result: Result, folder: Path) -> None:
    with drafted(result, folder):
        pass


@contextmanager
def drafted(result: Result, folder: Path) -> Iterator[Path]:
    """Yields where its files stand written. They replace the folder's if the block ends well."""
    study, summary, fit = result.study, result.summary, result.fit
    draws, scored = result.draws, result.scored
    study.check_destination(folder)
    # The tables are for the user, who may edit them. All that loading needs is in the archive.
    tables = {"samples.csv": draws} | ({"validation.csv": scored} if scored else {})
    tables |= {_runs_file(name): runs_as_columns(x.runs) for name, x in fit.emulations.items()}
    archive = {
        "data": {
            source.name: used_columns(source.table, source.section, study.method.tags)
            for source in study.sources
        },
        "covariances": {source.name: source.covariances for source in study.sources},
        "unknowns": fit.names,
        "peak": fit.peak,
        "model_error": fit.state,
        "bounds": fit.bounds,
        "emulators": {
            name: {"kind": each.kind, "runs": pack_runs(each.runs), "state": each.state}
            for name, each in fit.emulations.items()
        },
        "samples": draws,
        "validation": scored,
        "exhibits": result.exhibits,
    }
    names = list(dict.fromkeys([*_ALWAYS, *tables]))
    manifest = {
        "format": FORMAT,
        "calibrant_files": names,
        "study": _stored_settings(study, summary),
        "simulators": {name: asdict(identity) for name, identity in fit.identities.items()},
        "folder": str(folder.resolve()),
    }
    calibration = np.isin(
        list(map(str, study.data.labels)), list(map(str, summary["tests"]["calibration"]))
    )
    with replacing(folder, names) as draft:
        write_json(draft / "summary.json", summary)
        for name, columns in tables.items():
            with (draft / name).open("w", encoding="utf-8", newline="") as stream:
                write_csv(stream, columns)
        write_archive(draft / "fit.npz", archive)
        write_posterior(draft / "posterior.nc", fit, study.data.only(np.flatnonzero(calibration)))
        sampled = fit.chains, fit.log_posterior, fit.log_likelihood
        write_json(draft / MANIFEST, with_checksums(manifest, draft, sampled))
        yield draft


def read_results(folder: Path, simulators: Simulators) -> Contents:
    """`simulators` take the place of the stored functions."""
    finish_replacing(folder)
    manifest = read_manifest(folder)
    with damage_reported(folder):
        archive = read_archive(folder / "fit.npz")
        sources, names = list(archive["data"]), tuple(archive["unknowns"])
    functions = _by_source(simulators, sources)
    with damage_reported(folder / "posterior.nc"):
        sampled = read_posterior(folder / "posterior.nc", names)
    check_draws(manifest, sampled, folder / "posterior.nc")
    with damage_reported(folder):
        identities = {
            name: _relocated(Identity(**stored), Path(manifest["folder"]), folder.resolve())
            for name, stored in manifest["simulators"].items()
        }
        homes = (Path(identity.folder) for identity in identities.values())
        study = _restored_study(manifest["study"], archive, functions, next(homes, folder))
        emulations = {
            name: Emulation(each["kind"], unpack_runs(each["runs"]), each["state"])
            for name, each in archive["emulators"].items()
        }
        fitted = archive["peak"], archive["model_error"], archive["bounds"]
        fit = Fit(names, *sampled, *fitted, emulations, identities)
        summary = json.loads((folder / "summary.json").read_bytes())
        _check_agreement(study, summary, fit, archive["samples"])
        return study, summary, fit, archive["samples"], archive["validation"], archive["exhibits"]


def _by_source(simulators: Simulators, sources: list[str]) -> Mapping[str, Function]:
    if simulators is None:
        return {}
    if not isinstance(simulators, Mapping):
        if len(sources) > 1:
            remedy = f"Name each function's, as in simulator={{{sources[0]!r}: function}}."
            raise InputError("These results have several data sets.", remedy, place="simulator")
        return {sources[0]: simulators}
    for name in simulators:
        if name not in sources:
            remedy = suggest(str(name), filter(None, sources)) or "Pass the function alone."
            raise InputError(f"There is no data set {name!r}.", remedy, place="simulator")
    return simulators


def _runs_file(source: str) -> str:
    return f"runs.{source}.csv" if source else "runs.csv"


def _stored_settings(study: Study, summary: dict[str, Any]) -> dict[str, Any]:
    """The study, with every choice that was left to a default or to chance written out."""
    settings = study.settings.model_dump(exclude_unset=True, exclude_none=True)
    settings["model_error"] = study.method.model_dump(exclude_none=True)
    settings["validation"] = {"holdout": summary["tests"]["holdout"]}
    for source in study.sources:
        stored = settings["datasets"][source.name] if source.name else settings
        data = source.section.data
        stored["data"] = data.model_dump(include=set(data.MEANING), exclude_none=True)
    # Through text, so that an infinite bound is spelt in a way that strict JSON allows.
    plain: dict[str, Any] = json.loads(json.dumps(settings, default=str), parse_constant=str)
    return plain


def _restored_study(
    settings: dict[str, Any], archive: Any, functions: Mapping[str, Function], home: Path
) -> Study:
    for name, stored in settings.get("datasets", {"": settings}).items():
        stored["data"]["table"] = archive["data"][name]
        _restore_covariances(stored, archive.get("covariances", {}).get(name, []))
        if name in functions and "function" in stored["simulator"]:
            stored["simulator"]["function"] = functions[name]
    return Study(home / "study.toml", **settings)


def _check_agreement(
    study: Study, summary: dict[str, Any], fit: Fit, draws: Mapping[str, Floats]
) -> None:
    """What can be checked of results that were saved without checksums."""
    names = list(study.parameters.names)
    if not (
        isinstance(summary["converged"], bool)
        and names == list(summary["parameters"]) == list(fit.names[: len(names)])
        and fit.chains.shape[:2] == fit.log_posterior.shape == fit.log_likelihood.shape[:2]
        and all(len(draws[name]) == len(fit.values) for name in names)
        and {*fit.emulations, *fit.identities} == {source.name for source in study.sources}
    ):
        raise ValueError("the files do not belong together")


def _restore_covariances(stored: dict[str, Any], covariances: list[Any]) -> None:
    stored["data"]["covariances"] = covariances
    for outputs, _, matrix in covariances:
        for noise in (stored["outputs"][output]["noise"] for output in outputs):
            if "column" not in noise:
                noise["covariance"] = matrix


def _relocated(identity: Identity, saved_in: Path, now_in: Path) -> Identity:
    """The simulator may have moved together with its results, or stayed behind."""
    moved = Path(os.path.normpath(now_in / os.path.relpath(identity.folder, saved_in)))
    module = (identity.function or ":").rpartition(":")[0]
    marker = module if module.endswith(".py") else module.partition(".")[0]
    found = (moved / marker).exists() or (moved / f"{marker}.py").exists()
    together = found and (marker or not Path(identity.folder).exists())
    return replace(identity, folder=str(moved)) if together else identity
