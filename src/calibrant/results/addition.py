"""Adds a file to finished results, as one of those that the next results replace."""

import json
import os
import tempfile
from pathlib import Path

from calibrant.errors import InputError
from calibrant.formats.manifest import MANIFEST


def add_file(folder: Path, name: str, text: str) -> None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        manifest["calibrant_files"] = list(dict.fromkeys([*manifest["calibrant_files"], name]))
        # The manifest moves first: a file that it did not list would be taken for the user's.
        contents = {MANIFEST: json.dumps(manifest, indent=2) + "\n", name: text}
        with tempfile.TemporaryDirectory(prefix=".calibrant-draft-", dir=folder) as draft:
            for each, content in contents.items():
                with Path(draft, each).open("w", encoding="utf-8") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
            for each in contents:
                Path(draft, each).replace(folder / each)
    except OSError as error:
        remedy = "Free some space, or copy the results elsewhere. They are as they were."
        raise InputError(f"{name} cannot be written: {error.strerror}.", remedy, folder) from None
