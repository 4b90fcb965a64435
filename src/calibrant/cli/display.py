"""The tables that end a run."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from calibrant.report.wording import paragraphs, short, to_precision

SHOWN_CORRELATIONS = 3
LOG_WIDTH = 110  # a log file has no edge to fold at


def show_summary(summary: dict[str, Any], folder: Path) -> None:
    console = plain_console()
    for table in _tables(summary):
        console.print("", table)
    console.print()
    _show_findings(console, summary["findings"])
    runs = summary["simulator_runs"]
    state = "Converged" if summary["converged"] else "NOT converged"
    count = len(summary["findings"])
    console.print(
        f"{state}, with model error {summary['model_error']!r} and {count or 'no'} "
        f"finding{'s' * (count != 1)}."
    )
    console.print(
        f"Runs: {runs['new']:,} new, {runs['reused']:,} reused, {runs['failed']:,} failed."
    )
    console.print(f"Results are in {folder}", soft_wrap=True)


def _tables(summary: dict[str, Any]) -> Iterator[Table]:
    levels = {
        name: figures
        for name, figures in summary["model_error_parameters"].items()
        if name.endswith(("amplitude", ".spread", ".noise"))
    }
    yield _marginals("Parameter", summary["parameters"])
    if levels:
        yield _marginals("Model error and noise", levels)
    if "embedding" in summary:
        embedded = summary["embedding"]["parameters"].items()
        sizes = [(name, short(x["sd"]), _correlations(name, x)) for name, x in embedded]
        width = 3 if any(row[2] for row in sizes) else 2
        header = ("Model error embedded in", "sd", "correlation with")
        yield plain_table(header[:width], (row[:width] for row in sizes))
    if summary["validation"]:
        held_out = len(summary["tests"]["holdout"])
        title = f"{held_out} held-out test{'s' * (held_out > 1)}"
        title = title if held_out else "Each test left out"
        rows = (_scores(name, x) for name, x in summary["validation"].items())
        yield plain_table((title, "RMSE", "at nominal", "CRPS", "in 95% interval"), rows)
    if summary["emulator"]:
        rows = (
            (name, short(x["q2"], ".4f"), short(x["loo_rmse"]), short(x["coverage"], ".0%"))
            for name, x in summary["emulator"].items()
        )
        yield plain_table(("Emulator", "Q2", "leave-one-out RMSE", "in 95% interval"), rows)


def _scores(name: str, scores: dict[str, Any]) -> tuple[str, ...]:
    coverage = f"{scores['coverage']:.0%}"
    if "log_rmse" in scores:  # its CRPS is in the output's own unit
        errors = short(scores["log_rmse"]), short(scores["log_rmse_nominal"])
        return f"ln {name}", *errors, "-", coverage
    return name, *(short(scores[key]) for key in ("rmse", "rmse_nominal", "crps")), coverage


def _correlations(name: str, embedded: dict[str, Any]) -> str:
    others = {k: v for k, v in embedded["correlation"].items() if v and k != name}
    strongest = sorted(others, key=lambda other: -abs(others[other]))[:SHOWN_CORRELATIONS]
    return ", ".join(f"{other} {others[other]:+.2f}" for other in strongest)


def _show_findings(console: Console, findings: Sequence[dict[str, str]]) -> None:
    for code in dict.fromkeys(finding["code"] for finding in findings):
        own = [finding for finding in findings if finding["code"] == code]
        subjects = "; ".join(dict.fromkeys(finding["subject"] for finding in own))
        console.print(Text.assemble((f"{code}: ", "bold yellow"), (subjects, "bold")))
        for paragraph in paragraphs([finding["message"] for finding in own]):
            console.print(Padding(Text(paragraph), (0, 0, 0, 2), expand=False))
        console.print()


def _marginals(title: str, marginals: dict[str, Any]) -> Table:
    rows = (
        (
            name,
            to_precision(x["mean"], x["sd"]),
            # A value that was set once, not sampled, has no spread to show.
            *(to_precision(x[key], x["sd"]) if x["sd"] else "-" for key in ("sd", "q025", "q975")),
            short(x["ess"], ".0f"),
            short(x["rhat"], ".3f"),
        )
        for name, x in marginals.items()
    )
    return plain_table((title, "mean", "sd", "2.5%", "97.5%", "ESS", "R-hat"), rows)


def plain_console() -> Console:
    width = None if sys.stdout.isatty() else LOG_WIDTH
    return Console(highlight=False, markup=False, emoji=False, width=width)


def plain_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table
