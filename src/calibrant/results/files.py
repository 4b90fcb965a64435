"""The files of a results folder. Their layout is a promise: see docs/results.md."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from calibrant.analysis.validation import Scored
from calibrant.errors import InputError
from calibrant.formats.csv_writer import write_csv
from calibrant.formats.table import read_table
from calibrant.numerics.arrays import Floats
from calibrant.results.fit import FORMAT, Emulation, Fit, Identity
from calibrant.results.folder import MANIFEST, finish_replacing, replacing
from calibrant.results.netcdf import read_posterior, write_posterior
from calibrant.runs import Success
from calibrant.simulators.table import columns_needed, read_runs, runs_as_columns
from calibrant.study import Source, Study
from calibrant.study.measurements import used_columns

type Contents = tuple[Study, dict[str, Any], Fit, Mapping[str, Floats], Scored]

_ALWAYS = (MANIFEST, "summary.json", "samples.csv", "posterior.nc", "fit.npz")


def possible_files(study: Study) -> list[str]:
    own = [_own(stem, source.name) for source in study.sources for stem in ("fit-data", "runs")]
    return [*_ALWAYS, "validation.csv", *own]


def write_results(
    folder: Path,
    study: Study,
    summary: dict[str, Any],
    fit: Fit,
    draws: Mapping[str, Floats],
    scored: Scored,
) -> None:
    tables: dict[str, Mapping[str, Any]] = {"samples.csv": draws, "validation.csv": scored}
    arrays = {"bounds": fit.bounds, "peak": fit.peak}
    arrays |= {f"model_error/{k}": v for k, v in fit.state.items()}
    for source in study.sources:
        used = used_columns(source.table, source.section, study.method.tags)
        tables[_own("fit-data", source.name)] = used
        if emulation := fit.emulations.get(source.name):
            tables[_own("runs", source.name)] = runs_as_columns(emulation.runs)
            arrays |= {f"emulator {source.name}/{k}": v for k, v in emulation.state.items()}
    tables = {name: columns for name, columns in tables.items() if columns}
    names = list(dict.fromkeys([*_ALWAYS, *tables]))
    manifest = {
        "format": FORMAT,
        "calibrant_files": names,
        "study": _stored_settings(study, summary),
        "unknowns": fit.names,
        "emulators": {name: emulation.kind for name, emulation in fit.emulations.items()},
        "simulators": {name: asdict(identity) for name, identity in fit.identities.items()},
        "folder": str(folder.resolve()),
    }
    calibration = np.isin(
        list(map(str, study.data.labels)), list(map(str, summary["tests"]["calibration"]))
    )
    with replacing(folder, names) as draft:
        for name, content in ((MANIFEST, manifest), ("summary.json", summary)):
            (draft / name).write_text(json.dumps(content, indent=2) + "\n", "utf-8")
        for name, columns in tables.items():
            with (draft / name).open("w", encoding="utf-8", newline="") as stream:
                write_csv(stream, columns)
        np.savez(draft / "fit.npz", allow_pickle=False, **arrays)
        write_posterior(draft / "posterior.nc", fit, study.data.only(np.flatnonzero(calibration)))


def read_results(folder: Path, functions: Mapping[str, Callable[..., Any]]) -> Contents:
    """`functions` take the place of the stored simulators, by source."""
    finish_replacing(folder)
    if not (folder / MANIFEST).is_file():
        remedy = "Name the folder that `calibrant run` or `Result.save` wrote."
        raise InputError(f"There are no results here: {MANIFEST} is missing.", remedy, folder)
    remedy = "Restore the folder from a copy, or calibrate again."
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] <= FORMAT:
            return _read(folder, manifest, functions)
    except (InputError, OSError, ValueError, LookupError, TypeError, BadZipFile, EOFError) as error:
        raise InputError(f"These results are damaged ({error}).", remedy, folder) from error
    problem = f"These results have format {manifest['format']}, and this release reads {FORMAT}."
    raise InputError(problem, "Upgrade calibrant.", folder)


def _own(stem: str, source: str) -> str:
    return f"{stem}.{source}.csv" if source else f"{stem}.csv"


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


def _read(folder: Path, manifest: Any, functions: Mapping[str, Callable[..., Any]]) -> Contents:
    settings = manifest["study"]
    for name, stored in settings.get("datasets", {"": settings}).items():
        stored["data"]["file"] = (folder / _own("fit-data", name)).absolute()
        if name in functions and "function" in stored["simulator"]:
            stored["simulator"]["function"] = functions[name]
    identities = {
        name: _relocated(Identity(**stored), Path(manifest["folder"]), folder.resolve())
        for name, stored in manifest["simulators"].items()
    }
    homes = (Path(identity.folder) for identity in identities.values())
    study = Study(next(homes, folder) / "study.toml", **settings)
    with np.load(folder / "fit.npz") as archive:
        arrays = dict(archive)

    def under(prefix: str) -> dict[str, Floats]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    emulations = {
        source.name: Emulation(
            kind, _runs(folder, study, source), under(f"emulator {source.name}/")
        )
        for source in study.sources
        if (kind := manifest["emulators"].get(source.name))
    }
    names = tuple(manifest["unknowns"])
    chains = read_posterior(folder / "posterior.nc", names)
    state = under("model_error/")
    fit = Fit(names, *chains, arrays["peak"], state, arrays["bounds"], emulations, identities)
    samples, scored = read_table(folder / "samples.csv"), {}
    if "validation.csv" in manifest["calibrant_files"]:
        table = read_table(folder / "validation.csv")
        scored = {name: np.array(table.texts(name)) for name in table.names[:2]}
        scored |= {name: table.numbers(name, finite=False) for name in table.names[2:]}
    summary = json.loads((folder / "summary.json").read_bytes())
    return study, summary, fit, {name: samples.numbers(name) for name in samples.names}, scored


def _runs(folder: Path, study: Study, source: Source) -> list[Any]:
    parameters = study.parameters.only(source.parameter_names)
    wanted = columns_needed(source.dataset, parameters)
    table = read_table(folder / _own("runs", source.name), wanted)
    runs = read_runs(table, source.dataset, parameters)
    if not all(isinstance(outcome, Success) for _, outcome in runs):
        raise table.error(None, None, "A run is incomplete.", "")
    return runs


def _relocated(identity: Identity, saved_in: Path, now_in: Path) -> Identity:
    """The simulator may have moved together with its results, or stayed behind."""
    moved = Path(os.path.normpath(now_in / os.path.relpath(identity.folder, saved_in)))
    module = (identity.function or ":").rpartition(":")[0]
    marker = module if module.endswith(".py") else module.partition(".")[0]
    found = (moved / marker).exists() or (moved / f"{marker}.py").exists()
    together = found and (marker or not Path(identity.folder).exists())
    return replace(identity, folder=str(moved)) if together else identity
