"""What a file holds, as a checksum, and whether a folder can be written."""

import tempfile
from hashlib import file_digest
from pathlib import Path


def file_checksum(file: Path) -> str:
    """Saved results and run stores hold these, so the hash must not change."""
    with file.open("rb") as stream:
        return file_digest(stream, "sha256").hexdigest()


def write_fault(folder: Path) -> str | None:
    """Why no file can be written there, if none can. Leaves nothing behind.

    It tries, since permissions tell nothing of a full disk or a quota.
    """
    try:
        existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        with tempfile.TemporaryFile(dir=existing) as stream:
            stream.write(bytes(8192))  # more than a file system keeps beside a file's name
    except OSError as error:
        return error.strerror or str(error)
    return None
