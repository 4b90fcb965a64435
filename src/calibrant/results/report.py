"""`report.html`, which joins results that are already safe in their folder."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from calibrant.results.folder import add_file, check_replaceable

if TYPE_CHECKING:
    from calibrant.report.material import Material
    from calibrant.results.result import Result

REPORT = "report.html"


class ReportWarning(UserWarning):
    """The report, or a part of it, could not be made. The results are unharmed."""


def material(result: Result) -> Material:
    from calibrant.report.material import Material

    fit = result.fit
    return Material(
        result.study,
        result.summary,
        dict(zip(fit.names, np.moveaxis(fit.chains, -1, 0), strict=True)),
        fit.log_posterior,
        result.draws,
        result.scored,
        result.exhibits,
    )


def write_report(result: Result, folder: Path) -> list[str]:
    """`folder` holds this result. Returns a sentence for each figure that failed."""
    from calibrant.report.page import page

    check_replaceable(folder, [REPORT])
    text, faults = page(material(result))
    add_file(folder, REPORT, text)
    return faults


def try_report(result: Result, folder: Path) -> None:
    """Any fault is a warning, since the results are saved and the caller should carry on."""
    try:
        faults = write_report(result, folder)
    except Exception as error:
        faults = [f"The results are saved, but without a report. {type(error).__name__}: {error}"]
    for fault in faults:
        warnings.warn(fault, ReportWarning, stacklevel=3)
