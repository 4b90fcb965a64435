"""The `calibrant` command."""

import sys
from importlib import import_module
from pkgutil import iter_modules

from calibrant.cli import commands
from calibrant.cli.arguments import app
from calibrant.errors import CalibrantError

for _module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")


def main() -> None:
    try:
        app()
    except CalibrantError as error:
        sys.stderr.write(f"Error: {error}\n")
        sys.exit(error.exit_status)
