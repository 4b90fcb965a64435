"""A Python function named by its file or module, and loaded only when it is to be called."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calibrant.errors import InputError, suggest
from calibrant.simulators.fingerprint import digest, module_fingerprint, own_modules


@dataclass(frozen=True)
class Reference:
    module: str  # a path ending in .py, or a dotted name
    name: str
    folder: Path  # where a path starts from, and where a dotted name is looked for first

    @classmethod
    def parse(cls, text: str, folder: Path) -> Reference:
        module, _, name = text.rpartition(":")
        if not module or not name.isidentifier():
            raise InputError(
                f"{text!r} does not name a function.",
                'Write it as "model.py:name" or "package.module:name".',
            )
        return cls(module, name, folder)

    @classmethod
    def to(cls, function: Callable[..., Any]) -> Reference | None:
        """None unless the function can be found again by name, without running a script."""
        module, name = inspect.getmodule(function), getattr(function, "__name__", "")
        file = getattr(module, "__file__", None)
        if not module or not file or module.__name__ == "__main__":
            return None
        if getattr(module, name, None) is not function:
            return None
        path = Path(file).resolve()
        if module.__package__:
            return cls(module.__name__, name, path.parents[module.__package__.count(".") + 1])
        return cls(path.name, name, path.parent)

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"

    @property
    def file(self) -> Path | None:
        """Found without running any code."""
        if self.module.endswith(".py"):
            candidates = [self.folder / self.module]
        else:
            top, *inner = self.module.split(".")
            stems = [self.folder.joinpath(top, *inner)]
            if top.isidentifier() and (spec := importlib.util.find_spec(top)):
                stems += [Path(each, *inner) for each in spec.submodule_search_locations or ()]
                stems += [Path(spec.origin)] if spec.origin and not inner else []
            endings = ("", ".py", "/__init__.py")
            candidates = [Path(f"{stem}{ending}") for stem in stems for ending in endings]
        return next((each.resolve() for each in candidates if each.is_file()), None)

    def fingerprint(self) -> str | None:
        return digest(self.name, module_fingerprint(file)) if (file := self.file) else None

    def load(self) -> Callable[..., Any]:
        file = self.file
        if file is None and self.module.endswith(".py"):
            raise InputError("There is no such file.", "Check the path.", self.folder / self.module)
        try:
            module = self._import(file)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(file)]
            raise InputError(
                f"Importing it raised {type(error).__name__}: {error}.",
                "Fix the module, so that Python can import it.",
                file or self.module,
                f"line {lines[-1]}" if lines else None,
            ) from None
        function: Callable[..., Any] | None = getattr(module, self.name, None)
        if not callable(function):
            known = [name for name, value in vars(module).items() if inspect.isfunction(value)]
            raise InputError(f"It has no function {self.name!r}.", suggest(self.name, known), file)
        return function

    def _import(self, file: Path | None) -> Any:
        by_path = file is not None and self.module.endswith(".py")
        home = str(file.parent if file and by_path else self.folder)
        # It stays on the path, as for a script, since the function may import when it is called.
        sys.path[:] = [home, *(entry for entry in sys.path if entry != home)]
        importlib.invalidate_caches()
        if file:
            _forget_stale(own_modules(file), Path(home))
        if not by_path:
            return importlib.import_module(self.module)
        name = f"calibrant_simulator_{digest(str(file))[:12]}"
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        assert file is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        # From the source: cached bytecode misses an edit of equal length within the same second.
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        return module


def _forget_stale(files: list[Path], home: Path) -> None:
    """Runs are keyed by what is on disk, so that is what must run: not an earlier import."""
    for file in files:
        if file.is_relative_to(home) and file.suffix == ".py":
            parts = file.relative_to(home).with_suffix("").parts
            sys.modules.pop(".".join(part for part in parts if part != "__init__"), None)
