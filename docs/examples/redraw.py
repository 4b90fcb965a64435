"""Runs the case studies at full size, prints their numbers and redraws docs/images/NAME.png."""

import argparse
import importlib
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from pprint import pprint

from calibrant import examples

IMAGES = Path(__file__).resolve().parents[1] / "images"
CASES = sorted(each.parent.name for each in Path(examples.__file__).parent.glob("*/case.py"))


@contextmanager
def copied_case(name, folder):
    """The module `case` of a fresh copy of an example, as `calibrant example` would write it."""
    examples.write_example(name, folder)
    own_modules = [each.stem for each in folder.glob("*.py")]
    # Every case has its own `model`, so none may see another's.
    hidden = {each: sys.modules.pop(each) for each in own_modules if each in sys.modules}
    sys.path.insert(0, str(folder))
    try:
        yield importlib.import_module("case")
    finally:
        sys.path.remove(str(folder))
        for each in own_modules:
            sys.modules.pop(each, None)
        sys.modules.update(hidden)


def redraw(name, data_sets):
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        copied_case(name, Path(scratch).resolve() / name) as case,
    ):
        wanted = getattr(case, "DATA", None)
        data = data_sets / wanted if wanted and data_sets else None
        print(f"== {name}: {data or 'synthetic data'}", flush=True)
        figures, figure = case.run(data)
        pprint(figures, width=100, sort_dicts=False)
        if wanted and not data:
            print(f"Kept {name}.png: it shows the real data, which belong in FOLDER/{wanted}.")
        else:
            figure.savefig(IMAGES / f"{name}.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, usage="%(prog)s [FOLDER] [NAME ...]")
    parser.add_argument(
        "words",
        nargs="*",
        metavar="FOLDER, NAME",
        help=f"the folder that holds the real data sets; any of {', '.join(CASES)} (default: all)",
    )
    names, data_sets = parser.parse_args().words, None
    if names and names[0] not in CASES and Path(names[0]).is_dir():
        data_sets = Path(names.pop(0)).resolve()
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"{unknown[0]!r} is neither a folder nor one of {', '.join(CASES)}")
    IMAGES.mkdir(exist_ok=True)
    for name in names or CASES:
        redraw(name, data_sets)


if __name__ == "__main__":
    main()
