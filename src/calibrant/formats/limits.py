"""How large a file or a table may be."""

from calibrant.errors import InputError

MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_ROWS = 1_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 10_000_000
MOST_RUNS = 100_000  # behind one emulator


def check_size(source: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"The table has more than the limit of {limit:,} {what}.",
                "Keep only the rows and columns that the study needs.",
                source,
            )
