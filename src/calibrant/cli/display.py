"""The tables that end a run."""

import sys
from collections.abc import Iterable, Sequence
from math import floor, log10
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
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
        if name.endswith(("amplitude", ".noise"))
    }
    console.print(_marginals("Parameter", summary["parameters"]))
    if levels:
        console.print(_marginals("Model error and noise", levels))
    if summary["validation"]:
        held_out = len(summary["tests"]["holdout"])
        title = f"{held_out} held-out tests" if held_out else "Each test left out"
        rows = (
            (
                name,
                *(_short(x[key]) for key in ("rmse", "rmse_nominal", "crps")),
                f"{x['coverage']:.0%}",
            )
            for name, x in summary["validation"].items()
        )
        console.print(_table((title, "RMSE", "at nominal", "CRPS", "in 95% interval"), rows))
    if summary["emulator"]:
        rows = (
            (name, _short(x["q2"], ".4f"), _short(x["loo_rmse"]), _short(x["coverage"], ".0%"))
            for name, x in summary["emulator"].items()
        )
        console.print(_table(("Emulator", "Q2", "leave-one-out RMSE", "in 95% interval"), rows))
    for finding in summary["findings"]:
        console.print(
            Text.assemble((f"{finding['code']}: ", "bold yellow"), finding["message"], "\n")
        )
    runs, state = (
        summary["simulator_runs"],
        "Converged" if summary["converged"] else "NOT converged",
    )
    console.print(
        f"{state}, with model error {summary['model_error']!r}"
        f"{'' if summary['findings'] else ' and no findings'}. Runs: {runs['new']:,} new, "
        f"{runs['reused']:,} reused, {runs['failed']:,} failed."
    )
    console.print(f"Results are in {folder}", soft_wrap=True)


def _marginals(title: str, marginals: dict[str, Any]) -> Table:
    rows = (
        (
            name,
            *(_to_precision(x[key], x["sd"]) for key in ("mean", "sd", "q025", "q975")),
            _short(x["ess"], ".0f"),
            _short(x["rhat"], ".3f"),
        )
        for name, x in marginals.items()
    )
    return _table((title, "mean", "sd", "2.5%", "97.5%", "ESS", "R-hat"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1))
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
