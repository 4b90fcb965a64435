"""From saved results to their report."""

from calibrant.cli.arguments import Results, app
from calibrant.cli.output import say


@app.command()
def report(folder: Results) -> None:
    """Write report.html from saved results. It needs no simulator."""
    from calibrant.results import load
    from calibrant.results.report import REPORT, write_report

    say(*write_report(load(folder), folder))
    say(f"The report is {folder / REPORT}")
