"""From saved results to their report."""

import sys

from calibrant.cli.arguments import Results, app


@app.command()
def report(folder: Results) -> None:
    """Write report.html from saved results. It needs no simulator."""
    from calibrant.results import load
    from calibrant.results.report import REPORT, write_report

    sys.stderr.writelines(f"{fault}\n" for fault in write_report(load(folder), folder))
    sys.stderr.write(f"The report is {folder / REPORT}\n")
