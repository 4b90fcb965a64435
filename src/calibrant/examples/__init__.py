"""Working studies that ship with the package: each folder here is one."""

import shutil
from pathlib import Path

from calibrant.errors import InputError, suggest


def write_example(name: str, folder: Path) -> None:
    examples = {
        each.parent.name: each.parent for each in Path(__file__).parent.glob("*/study.toml")
    }
    if name not in examples:
        raise InputError(f"There is no example {name!r}.", suggest(name, sorted(examples)))
    files = [each for each in examples[name].iterdir() if each.is_file()]
    for target in (folder / file.name for file in files):
        if target.exists():
            raise InputError("The example would overwrite this.", "Choose a new folder.", target)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise InputError(f"{error.strerror}.", "Choose another folder.", folder) from None
