"""What identifies a run: everything that determines its outcome, and nothing else.

Users' stores depend on these hashes, and on the simulators' fingerprints: any change to what goes
into them makes every stored run stale.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from calibrant.data.conditions import Test
from calibrant.runs import Simulator
from calibrant.simulators.fingerprint import digest


class Case(NamedTuple):
    """A simulator at one test."""

    hash: str
    storable: bool


class Key(NamedTuple):
    case: Case
    parameters: str  # JSON, which gives every float back exactly


def case_of(simulator: Simulator, test: Test) -> Case:
    fingerprint = simulator.fingerprint(test)
    profile = [(name, (np.asarray(v, float) + 0.0).tolist()) for name, v in test.profile.items()]
    # Without a fingerprint, nothing says that the label does not matter.
    code = ("label", test.label) if fingerprint is None else fingerprint
    text = digest(code, canonical(test.inputs), profile[:1], sorted(profile[1:]))
    return Case(text[:32], fingerprint is not None)


def canonical(values: Mapping[str, float | str]) -> str:
    """The same text for 1 and 1.0, for -0.0 and 0.0, and for any order of the names."""
    plain = {name: v if isinstance(v, str) else float(v) + 0.0 for name, v in values.items()}
    return json.dumps(plain, sort_keys=True, separators=(",", ":"))
