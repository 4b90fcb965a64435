"""Hashes of what a simulator is made of. They follow contents, never where the files lie."""

import ast
import hashlib
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES
from pathlib import Path

from calibrant.formats.disk import file_checksum

_SUFFIXES = (*EXTENSION_SUFFIXES, *SOURCE_SUFFIXES)


def digest(*parts: object) -> str:
    """A hash of plain values: text, numbers, and lists, tuples or dataclasses of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def module_fingerprint(module_file: Path) -> str:
    """A hash of this module and, transitively, of the user's own modules that it imports."""
    first, *others = own_modules(module_file)
    return digest(file_checksum(first), sorted((f.name, file_checksum(f)) for f in others))


def own_modules(module_file: Path) -> list[Path]:
    """The file itself, then the user's own modules that it imports. Runs none of them."""
    start = module_file.resolve()
    packages = []
    for folder in start.parents:
        if not (folder / "__init__.py").is_file():
            break
        packages.append(folder)
    top = packages[-1].parent if packages else start.parent
    search = [top, start.parent, *(Path(entry).resolve() for entry in sys.path)]
    roots = [root for root in dict.fromkeys(search) if root == top or not _installed(root)]
    found = list(dict.fromkeys([start, *(package / "__init__.py" for package in packages)]))
    for file in found:  # grows as it is read
        for level, name in _imports(file):
            if level:
                places = list(file.parents[level - 1 : level])
            else:
                places = _places(name.partition(".")[0], roots, own={p.name for p in packages})
            found += [module for module in _modules(name, places) if module not in found]
    return found


def _places(package: str, roots: list[Path], own: set[str]) -> list[Path]:
    """The folders in which the user's own top-level module of this name could lie."""
    if package in own:
        return roots
    if package == "calibrant":
        return []
    # An editable install is found by a hook rather than along sys.path.
    if loaded := getattr(sys.modules.get(package), "__file__", None):
        file = Path(loaded).resolve()
        roots = [*roots, file.parents[1] if file.stem == "__init__" else file.parent]
    return [root for root in roots if not _installed(root)]


def _modules(name: str, places: Sequence[Path]) -> Iterator[Path]:
    """The files that importing a dotted name would run."""
    for part in filter(None, name.split(".")):
        stems = (stem for place in places for stem in (place / part / "__init__", place / part))
        files = (Path(f"{stem}{suffix}") for stem in stems for suffix in _SUFFIXES)
        file = next((file for file in files if file.is_file()), None)
        if file is None:  # a namespace package, or a name within a module
            places = [place / part for place in places if (place / part).is_dir()]
        else:
            yield file
            places = [file.parent] if file.name.startswith("__init__.") else []


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """(Leading dots, dotted name) of every import, wherever in the file it stands."""
    if file.suffix not in SOURCE_SUFFIXES:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:
        return  # its content still counts, and running it reports the mistake
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from ((level, f"{module or ''}.{alias.name}") for alias in names)
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ):
                yield len(name) - len(name.lstrip(".")), name


def _installed(folder: Path) -> bool:
    return any(folder.is_relative_to(library) for library in _libraries())


@cache
def _libraries() -> list[Path]:
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    folders = [*standard, *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]
