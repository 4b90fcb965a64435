"""`fit.npz`: nested dictionaries and lists of arrays, with no pickle in it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.data.conditions import Test
from calibrant.numerics.arrays import end_to_end
from calibrant.runs import Completed, Run, Success


def write_archive(file: Path, tree: Any) -> None:
    arrays: dict[str, Any] = {}

    def outline(node: Any) -> Any:
        if isinstance(node, Mapping):
            return {"fields": {key: outline(value) for key, value in node.items()}}
        if isinstance(node, list | tuple):
            return list(map(outline, node))
        if isinstance(node, np.ndarray | np.generic):
            arrays[name := str(len(arrays))] = node
            return {"array": name}
        return node

    text = json.dumps(outline(tree)).encode()
    np.savez(file, allow_pickle=False, outline=np.frombuffer(text, np.uint8), **arrays)


def read_archive(file: Path) -> Any:
    def fill(node: Any) -> Any:
        match node:
            case {"array": name}:
                return arrays[name]
            case {"fields": fields}:
                return {key: fill(value) for key, value in fields.items()}
            case list():
                return list(map(fill, node))
        return node

    with file.open("rb") as stream, np.load(stream) as arrays:
        return fill(json.loads(arrays["outline"].tobytes()))


def pack_runs(runs: Sequence[Completed]) -> dict[str, Any]:
    """A few long arrays, however many runs there are."""
    tests = list({id(run.test): run.test for run, _ in runs}.values())
    position = {id(test): index for index, test in enumerate(tests)}
    return {
        "labels": [test.label for test in tests],
        "inputs": {name: [test.inputs[name] for test in tests] for name in tests[0].inputs},
        "profile": {name: _ragged([t.profile[name] for t in tests]) for name in tests[0].profile},
        "test": np.array([position[id(run.test)] for run, _ in runs]),
        "parameters": {
            name: np.array([run.parameters[name] for run, _ in runs])
            for name in runs[0][0].parameters
        },
        "along": _ragged([() if done.along is None else done.along for _, done in runs]),
        "values": {
            name: _ragged([done.values[name] for _, done in runs]) for name in runs[0][1].values
        },
    }


def unpack_runs(packed: Mapping[str, Any]) -> list[Completed]:
    def item(columns: Mapping[str, Any], index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in columns.items()}

    profile = {name: _pieces(each) for name, each in packed["profile"].items()}
    values = {name: _pieces(each) for name, each in packed["values"].items()}
    parameters = {name: each.tolist() for name, each in packed["parameters"].items()}
    tests = [
        Test(label, item(packed["inputs"], index), item(profile, index))
        for index, label in enumerate(packed["labels"])
    ]
    return [
        (
            Run(tests[test], item(parameters, i)),
            Success(item(values, i), grid if len(grid) else None),
        )
        for i, (test, grid) in enumerate(zip(packed["test"], _pieces(packed["along"]), strict=True))
    ]


def _ragged(pieces: Sequence[Any]) -> dict[str, Any]:
    return {"joined": np.concatenate(pieces), "lengths": np.array(list(map(len, pieces)))}


def _pieces(ragged: Mapping[str, Any]) -> list[Any]:
    return [ragged["joined"][span] for span in end_to_end(ragged["lengths"].tolist())]
