"""Ends process trees. Run as a script, it does so once its parent is gone, even by `kill -9`.

It imports only what a bare interpreter starts quickly with.
"""

import contextlib
import os
import sys
from collections.abc import Iterable

# Inherited by all that a run starts, so it finds those that left the run's process group.
TAG = "CALIBRANT_RUN"
KILL = 9


def kill_groups(groups: Iterable[int]) -> None:
    for group in groups:
        with contextlib.suppress(OSError):
            getattr(os, "killpg", os.kill)(group, KILL)  # Windows has no groups


def kill_tagged(prefix: str) -> None:
    """Kills every process whose tag starts so. Only Linux shows the tags."""
    mark = f"\0{TAG}={prefix}".encode()
    killed: set[int] = set()
    # Again and again, since a process may fork while the list is read.
    while fresh := {pid for pid in _processes() if mark in _environment(pid)} - killed:
        for pid in fresh:
            with contextlib.suppress(OSError):
                os.kill(pid, KILL)
        killed |= fresh


def _processes() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208
    except OSError:
        return []


def _environment(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/environ", "rb") as stream:  # noqa: PTH123
            return b"\0" + stream.read()
    except OSError:
        return b""


def _watch(prefix: str) -> None:
    """Standard input names each process group as it starts and, negated, as it ends."""
    groups = set()
    for group in map(int, sys.stdin):
        if group > 0:
            groups.add(group)
        else:
            groups.discard(-group)
    kill_groups(groups)
    kill_tagged(prefix)


if __name__ == "__main__":
    _watch(sys.argv[1])
