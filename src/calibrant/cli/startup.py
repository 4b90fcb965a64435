"""A quicker start. It changes the whole process, so only the command line uses it."""

import gc
from importlib import import_module
from types import ModuleType
from typing import Any

from typer.core import TyperCommand

# SciPy reads every attribute of NumPy, which would import these, and pytest if it is installed.
UNUSED_BY_SCIPY = ("testing", "f2py")


class QuickCommand(TyperCommand):
    """Imports the library once the arguments are known to be good, and not for `--help`."""

    def invoke(self, ctx: Any) -> Any:
        # Imports make a great many objects and no garbage. No collection need ever visit them.
        gc.disable()
        numpy = import_module("numpy")
        for name in UNUSED_BY_SCIPY:
            vars(numpy).setdefault(name, _Deferred(f"numpy.{name}"))
        import_module("calibrant.results")
        gc.freeze()
        gc.enable()
        return super().invoke(ctx)


class _Deferred(ModuleType):
    """Stands for a module until something in it is wanted."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)
