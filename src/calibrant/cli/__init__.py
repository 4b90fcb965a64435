"""The `calibrant` command."""

import errno
import sys
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules

from calibrant.cli import commands
from calibrant.cli.arguments import app
from calibrant.cli.startup import QuickCommand
from calibrant.errors import CalibrantError, InputError

for _module in iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")


def main() -> None:
    for command in app.registered_commands:
        command.cls = QuickCommand
    try:
        try:
            app()
        finally:
            with suppress(BrokenPipeError):
                sys.stdout.flush()
    except CalibrantError as error:
        _stop(error)
    except MemoryError:
        _stop(InputError("There is not enough memory.", "Use fewer rows or draws, or allow more."))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        with suppress(OSError):
            sys.stdout.close()  # or Python would try to write the rest once more
        _stop(InputError(f"{error.strerror}: the output is incomplete.", "Free some space."))


def _stop(error: CalibrantError) -> None:
    sys.stderr.write(f"Error: {error}\n")
    sys.exit(error.exit_status)
