"""The tables that end a run."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from math import floor, log10
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text


def show_summary(summary: dict[str, Any], folder: Path) -> None:
    # A log file has no edge to fold at.
    console = Console(
        highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 110
    )
    levels = {
        name: figures
        for name, figures in summary["model_error_parameters"].items()
        if name.endswith(("amplitude", ".spread", ".noise"))
    }
    tables = [_marginals("Parameter", summary["parameters"])]
    if levels:
        tables.append(_marginals("Model error and noise", levels))
    if "embedding" in summary:
        embedded = summary["embedding"]["parameters"].items()
        sizes = ((name, _short(x["sd"])) for name, x in embedded)
        tables.append(_table(("Model error embedded in", "sd"), sizes))
    if summary["validation"]:
        held_out = len(summary["tests"]["holdout"])
        title = f"{held_out} held-out test{'s' * (held_out > 1)}"
        title = title if held_out else "Each test left out"
        rows = (
            (
                name,
                *(_short(x[key]) for key in ("rmse", "rmse_nominal", "crps")),
                f"{x['coverage']:.0%}",
            )
            for name, x in summary["validation"].items()
        )
        tables.append(_table((title, "RMSE", "at nominal", "CRPS", "in 95% interval"), rows))
    if summary["emulator"]:
        rows = (
            (name, _short(x["q2"], ".4f"), _short(x["loo_rmse"]), _short(x["coverage"], ".0%"))
            for name, x in summary["emulator"].items()
        )
        tables.append(_table(("Emulator", "Q2", "leave-one-out RMSE", "in 95% interval"), rows))
    for table in tables:
        console.print("", table)
    console.print()
    _show_findings(console, summary["findings"])
    runs, state = (
        summary["simulator_runs"],
        "Converged" if summary["converged"] else "NOT converged",
    )
    count = len(summary["findings"])
    console.print(
        f"{state}, with model error {summary['model_error']!r} and {count or 'no'} "
        f"finding{'s' * (count != 1)}."
    )
    console.print(
        f"Runs: {runs['new']:,} new, {runs['reused']:,} reused, {runs['failed']:,} failed."
    )
    console.print(f"Results are in {folder}", soft_wrap=True)


def _show_findings(console: Console, findings: Sequence[dict[str, str]]) -> None:
    for code in dict.fromkeys(finding["code"] for finding in findings):
        own = [finding for finding in findings if finding["code"] == code]
        subjects = "; ".join(dict.fromkeys(finding["subject"] for finding in own))
        console.print(Text.assemble((f"{code}: ", "bold yellow"), (subjects, "bold")))
        for paragraph in _paragraphs([finding["message"] for finding in own]):
            console.print(Padding(Text(paragraph), (0, 0, 0, 2), expand=False))
        console.print()


def _paragraphs(messages: Sequence[str]) -> Iterator[str]:
    """The messages, with the closing sentences that they all share said once."""
    sentences = [re.split(r"(?<=\.) (?=[A-Z])", message) for message in messages]
    shared: list[str] = []
    while len(sentences) > 1 and all(len(x) > 1 and x[-1] == sentences[0][-1] for x in sentences):
        shared.insert(0, sentences[0][-1])
        sentences = [each[:-1] for each in sentences]
    return (" ".join(each) for each in [*sentences, shared] if each)


def _marginals(title: str, marginals: dict[str, Any]) -> Table:
    rows = (
        (
            name,
            _to_precision(x["mean"], x["sd"]),
            # A value that was set once, not sampled, has no spread to show.
            *(_to_precision(x[key], x["sd"]) if x["sd"] else "-" for key in ("sd", "q025", "q975")),
            _short(x["ess"], ".0f"),
            _short(x["rhat"], ".3f"),
        )
        for name, x in marginals.items()
    )
    return _table((title, "mean", "sd", "2.5%", "97.5%", "ESS", "R-hat"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(header):
        table.add_column(title, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _short(value: float | None, style: str = ".3g") -> str:
    return "-" if value is None else format(value, style)


def _to_precision(value: float | None, sd: float | None) -> str:
    """As many digits as reach the second digit of the sd."""
    if not value or not sd:
        return _short(value)
    last = floor(log10(sd)) - 1
    if -6 <= last <= 3:
        return f"{value:.{max(-last, 0)}f}"
    return f"{value:.{min(max(floor(log10(abs(value))) - last, 1), 15)}e}"
