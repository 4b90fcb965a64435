"""The tables that end a comparison."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from calibrant.cli.display import plain_console, plain_table
from calibrant.report.wording import short, to_precision

COLUMN_WIDTH = 18  # of a mean with its sd


def show_comparison(summary: dict[str, Any], folder: Path) -> None:
    console = plain_console()
    scored, rows = summary["scored"], summary["candidates"]
    if scored["tests"]:
        how = "held out" if scored["held_out"] else "left out in turn"
        console.print(f"Log score, higher is better. Tests {how}: {scored['tests']}.")
    console.print(_scores(summary), "")
    if summary["compared"] == "simulators":
        keys = ("stacking_weight", "evidence_weight")
        weights = ((name, *(short(row[key], ".1%") for key in keys)) for name, row in rows.items())
        console.print(plain_table(("Weights", "stacking", "evidence"), weights), "")
    for names in batched(rows, max(console.width // COLUMN_WIDTH - 1, 1), strict=False):
        console.print(_parameters(summary["parameters"], names), "")
    for title, message in _messages(summary):
        console.print(Text.assemble((f"{title}: ", "bold yellow"), message, "\n"))
    console.print(Text(f"{summary['reason']}\n", "bold"))
    runs = ", ".join(f"{count:,} {name}" for name, count in summary["simulator_runs"].items())
    console.print(f"Runs: {runs}. Results are in {folder}", soft_wrap=True)


def _scores(summary: dict[str, Any]) -> Table:
    rows = (
        (
            name,
            row["verdict"],
            _with_error(row["score"], row["score_se"]),
            _with_error(row["behind"] or None, row["behind_se"]),
            short(row["coverage"], ".0%"),
            _with_error(row["log_evidence"], row["log_evidence_error"]),
        )
        for name, row in summary["candidates"].items()
    )
    title = "Treatment" if summary["compared"] == "treatments" else "Simulator"
    return plain_table((title, "", "score", "behind", "in 95%", "log evidence"), rows)


def _parameters(parameters: dict[str, Any], names: tuple[str, ...]) -> Table:
    def cell(figures: dict[str, float] | None) -> str:
        if figures is None:
            return "-"
        return " ± ".join(to_precision(figures[key], figures["sd"]) for key in ("mean", "sd"))

    rows = ((name, *(cell(own.get(each)) for each in names)) for name, own in parameters.items())
    return plain_table(("Mean ± sd", *names), rows)


def _messages(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, reason in summary["left_out"].items():
        yield f"{name} is left out", reason
    for name, reason in summary["failed"].items():
        yield f"{name} failed", reason
    for name, row in summary["candidates"].items():
        if row["model_error"].get("correlated") is False:
            yield name, "Fitted with `correlated = false`."
        if row["findings"]:
            yield f"Findings of {name}", ", ".join(row["findings"])
    for note in summary["notes"]:
        yield "Note", note


def _with_error(value: float | None, error: float | None) -> str:
    if value is None:
        return "-"
    style = ".2e" if abs(value) >= 1e6 else ".2f" if error and error < 0.1 else ".1f"
    return f"{value:{style}}" if error is None else f"{value:{style}} ± {error:{style}}"
