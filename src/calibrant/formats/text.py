"""Files as bytes and as text."""

from math import inf
from pathlib import Path

from calibrant.errors import InputError
from calibrant.formats.limits import MAX_FILE_BYTES

# In order of preference. Given every encoding, a short "T (°C)" is taken for Japanese.
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252", "latin_1"]


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as stream:
            size = path.stat().st_size
            data = b"" if size > limit else stream.read(size + 1)
            if len(data) > size:  # a pipe states no size
                data += stream.read(limit)
    except FileNotFoundError, NotADirectoryError:
        raise InputError("There is no such file.", "Check the path.", path) from None
    except IsADirectoryError:
        raise InputError("This is a folder.", "Name a file inside it.", path) from None
    except PermissionError:
        raise InputError("Permission to read it is denied.", "Make it readable.", path) from None
    except (OSError, ValueError) as error:
        raise InputError(f"It cannot be read: {error}.", "Check the path.", path) from None
    if max(size, len(data)) > limit:
        raise InputError(
            f"The file is larger than the limit of {limit // 10**6} MB.",
            "Check that it is the right file, and keep only the part that the study needs.",
            path,
        )
    return data


def decode(data: bytes) -> str:
    """Text with Unix line ends and no byte-order mark."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=inf, preemptive_behaviour=False)
    text = str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, limit))
