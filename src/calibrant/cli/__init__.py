"""The `calibrant` command. Each command imports what it needs, so that `--help` is quick."""

import sys

from calibrant.cli.commands import app
from calibrant.errors import CalibrantError


def main() -> None:
    try:
        app()
    except CalibrantError as error:
        sys.stderr.write(f"Error: {error}\n")
        sys.exit(error.exit_status)
