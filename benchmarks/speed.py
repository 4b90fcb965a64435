"""Whole-process time and memory beside hand-written peers, with the posteriors compared.

Run it on a quiet machine. With FOLDER it times the studies there, as far as they exist. Without,
it makes fresh synthetic data of the workloads' shapes.
"""

import argparse
import compileall
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORKLOADS = ROOT / "workloads"
# The study, then the peer's models of it: as written by hand, and as rich as our default.
STUDIES = {
    "exact": ("bundle/exact.toml", "exact"),
    "table": ("bundle/table.toml", "table", "table_same"),
    "koh": ("bundle/koh.toml", "koh", "koh_same"),
    "quadratic": ("quadratic/study.toml", "quadratic"),
    "exponential": ("exponential/study.toml", "exponential"),
    "boiling": ("boiling/study.toml", "boiling", "boiling_same"),
    "scalar-19": ("bundle/scalar-19.toml", "emcee"),
    "scalar-190": ("bundle/scalar-190.toml", "emcee"),
    "wide-300": ("wide/wide-300.toml", "wide"),
    "wide-3000": ("wide/wide-3000.toml", "wide"),
}
ESS_SLACK = 0.15
# A peer that leaks must fail before the machine does.
MOST_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 3 // 4
HEADER = "Study | First, s | Repeat, s | MB | Peer | s | MB | ESS | Ratio | Means apart | sds apart"


def timed(words, patience=None, settings=None):
    """Seconds, peak megabytes, and standard output; None for that if it did not finish."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *words],
            stdout=output,
            stderr=subprocess.DEVNULL,
            env=os.environ | (settings or {}),
        )
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        alarm = threading.Timer(patience or threading.TIMEOUT_MAX, process.kill)
        alarm.start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        alarm.cancel()
        output.seek(0)
        return seconds, usage.ru_maxrss / 1024, None if process.returncode else output.read()


def ours(study, results):
    """Seconds at first and on a repeat, megabytes, and the parameters if it converged."""
    command = ["-m", "calibrant", "run", study, "--out", results, "--no-report"]
    (first, memory, output), (repeat, _, _) = timed(command), timed(command)
    summary = output and json.loads((results / "summary.json").read_text())
    return (
        first,
        repeat,
        memory,
        summary["parameters"] if summary and summary["converged"] else None,
    )


def peer_run(model, study, patience):
    """As `timed`. Chains whose ESS misses the study's either way are run anew, with hindsight."""
    if model == "emcee":  # it stops by itself
        return timed([WORKLOADS / "peer_emcee.py", study], patience)
    words = [WORKLOADS / "peer.py", model, study]
    # Without this, glibc lets the peer's memory on boiling grow by 10 GB a minute.
    settings = {"MALLOC_ARENA_MAX": "1"} if model.startswith("boiling") else None
    _, _, output = pilot = timed(words, patience, settings)
    if output is None:
        return pilot
    peer, wanted = json.loads(output), tomllib.loads(study.read_text()).get("sampler", {})
    factor = wanted.get("ess", 1000) / peer["ess"]
    if abs(factor - 1) <= ESS_SLACK:
        return pilot
    return timed([*words, "--draws", str(round(factor * peer["draws"]))], patience, settings)


def beside(model, study, first, parameters, patience):
    """The peer's cells. Gaps are the worst parameter's: in our sds, and as a share of them."""
    seconds, memory, output = peer_run(model, study, patience)
    if output is None:
        ending = "over" if seconds >= patience else "failed at"
        return f"{ending} {seconds:.0f} | {memory:,.0f} | | {ending} {seconds / first:.1f} | |"
    peer = json.loads(output)
    pairs = [(own, peer["parameters"][name]) for name, own in parameters.items()]
    means = max(abs(own["mean"] - other["mean"]) / own["sd"] for own, other in pairs)
    sds = max(abs(other["sd"] / own["sd"] - 1) for own, other in pairs)
    figures = f"{seconds:.1f} | {memory:,.0f} | {peer['ess']:,} | {seconds / first:.1f}"
    return f"{figures} | {means:.2f} | {sds:.0%}"


def rows(name, folder, scratch, given):
    file, *models = STUDIES[name]
    first, repeat, memory, parameters = ours(folder / file, scratch / name / "results")
    start = f"`{name}` | {first:.1f} | {repeat:.1f} | {memory:.0f}"
    if parameters is None or given.alone:
        yield f"| {start} | {'' if parameters else 'ours failed or did not converge'} |"
        return
    for model in models:
        cells = beside(model, folder / file, first, parameters, given.patience)
        yield f"| {start} | `{model}` | {cells} |"
        start = "| | |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seed", type=int, default=0, help="of the fresh data")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--patience", type=float, default=900, help="seconds allowed to a peer")
    given = parser.parse_args()
    compileall.compile_dir(ROOT / "src", quiet=1)  # as an installation would
    print(f"| {HEADER} |\n" + "| --- " * len(HEADER.split("|")) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.folder or Path(scratch, "fresh")
        if given.folder is None:
            # In a process of its own, since a child's peak memory starts from its parent's.
            script = Path(__file__).with_name("fresh.py")
            subprocess.run([sys.executable, script, folder, str(given.seed)], check=True)
        for name in given.studies:
            if (folder / STUDIES[name][0]).exists():
                for row in rows(name, folder, Path(scratch), given):
                    print(row, flush=True)


if __name__ == "__main__":
    main()
