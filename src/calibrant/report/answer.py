"""The opening of the report: the answer and the findings, in plain words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from calibrant.analysis.validation import coverage
from calibrant.analysis.wording import listed
from calibrant.report.material import Material
from calibrant.report.wording import counted, paragraphs

MOST_MESSAGES = 12  # of one kind of finding
_TREATMENTS = {
    "none": "The simulator was taken to be exact, with no allowance for model error.",
    "koh": "Model error was inferred together with the parameters, as a smooth correction to each "
    "output (Kennedy and O'Hagan's method).",
    "modular": "Model error was learnt from one part of the tests at the nominal values, and the "
    "parameters from the other part (Wu's modular method).",
    "embedded": "Model error was embedded in the parameters: each marked one is a centre λ plus a "
    "random spread δ, which carries the error into every prediction.",
    "hierarchical": "Each group of tests has its own values of the marked parameters, drawn from "
    "one population whose centre and spread were inferred.",
}
_HEADINGS = {
    "unconverged": "Not converged",
    "unidentified": "Not determined by the data",
    "confounded": "Cannot be told apart",
    "at_bound": "Against a bound",
    "multimodal": "More than one answer",
    "anchored": "Tied to the nominal values",
    "model_error_ignored": "Model error is not allowed for",
    "emulator_dominates": "The emulator limits the answer",
    "extrapolation": "Outside the tested inputs",
    "outlier": "Outlying tests",
    "failed_runs": "Failed runs",
}


class Told(NamedTuple):
    """The findings of one kind."""

    code: str
    heading: str
    subjects: str
    paragraphs: list[str]


def verdict(material: Material) -> tuple[str, str]:
    """How grave it is, and a sentence."""
    count = len(material.summary["findings"])
    if not material.summary["converged"]:
        return "bad", "Not converged. Do not rely on these figures: the findings say what to do."
    if count:
        return "caution", f"Converged, with {counted(count, 'finding')} to read before use."
    return "good", "Converged, and none of the checks raised a finding."


def account(material: Material) -> str:
    data, summary = material.study.data, material.summary
    sets = f" from {len(data.datasets)} data sets" * (len(data.datasets) > 1)
    calibrated = counted(len(material.parameters), "parameter")
    held_out = len(summary["tests"]["holdout"])
    return (
        f"{calibrated} {'was' if len(material.parameters) == 1 else 'were'} calibrated on a study "
        f"of {counted(len(data.values), 'measurement')} of {counted(len(data.series), 'output')} "
        f"in {counted(len(data.labels), 'test')}{sets}"
        f"{f', with {held_out:,} held out as a check' * bool(held_out)}. "
        f"{_TREATMENTS.get(summary['model_error'], '')} {' '.join(_validation(material))}"
    )


def findings(material: Material) -> list[Told]:
    found, told = material.summary["findings"], []
    for code in dict.fromkeys(each["code"] for each in found):
        own = [each for each in found if each["code"] == code]
        # A failed run's message can quote a server's address, and an address can hold a key.
        messages = [re.sub(r"\w+://\S+", "(address)", x["message"]) for x in own[:MOST_MESSAGES]]
        texts = list(paragraphs(messages))
        if len(own) > MOST_MESSAGES:
            texts.append(f"summary.json holds {len(own) - MOST_MESSAGES:,} more of this kind.")
        subjects = listed(list(dict.fromkeys(each["subject"] for each in own)))
        told.append(Told(code, _HEADINGS.get(code, code), subjects, texts))
    return told


def _validation(material: Material) -> Iterator[str]:
    if not (scored := material.scored):
        yield "With a single test, the predictions could not be checked on unseen data."
        return
    where = (
        "In the held-out tests"
        if material.summary["tests"]["holdout"]
        else "With each test left out in turn"
    )
    count = counted(len(scored["measured"]), "measurement")
    yield f"{where}, {coverage(scored):.0%} of {count} fell in the predicted 95% interval."
    scores = material.summary["validation"].values()
    pairs = ([x.get(f"log_{k}", x[k]) for k in ("rmse", "rmse_nominal")] for x in scores)
    ratios = [after / before for after, before in pairs if after and before]
    if ratios:
        span = " to ".join(dict.fromkeys(f"{each(ratios):.0%}" for each in (min, max)))
        yield f"The typical error there is {span} of the uncalibrated simulator's."
