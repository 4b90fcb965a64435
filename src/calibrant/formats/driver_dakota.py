"""The files that Dakota exchanges with an analysis driver."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Literal

from calibrant.formats.numbers import is_number, is_overflow, parse_number, quoted, split_numbers

type Dialect = Literal["standard", "aprepro", "json"]


def parameters_text(
    variables: Mapping[str, float | str],
    responses: Sequence[str],
    evaluation: int,
    dialect: Dialect = "standard",
) -> str:
    """A parameters file that asks for each response's value, and for no derivative."""
    values = {name: v if isinstance(v, str) else float(v) for name, v in variables.items()}
    reals = {name: at for at, (name, v) in enumerate(values.items(), 1) if not isinstance(v, str)}
    if dialect == "json":
        document = {
            "variables": [{"label": name, "value": value} for name, value in values.items()],
            "responses": [{"label": name, "active_set": 1} for name in responses],
            "derivative_variables": list(reals.values()),
            "analysis_components": [],
            "eval_id": str(evaluation),
            "metadata": [],
        }
        return json.dumps(document, indent=4) + "\n"
    aprepro = dialect == "aprepro"
    entries: list[tuple[str, float | str]] = [
        ("DAKOTA_VARS" if aprepro else "variables", len(values)),
        *values.items(),
        ("DAKOTA_FNS" if aprepro else "functions", len(responses)),
        *((f"ASV_{at}:{name}", 1) for at, name in enumerate(responses, 1)),
        ("DAKOTA_DER_VARS" if aprepro else "derivative_variables", len(reals)),
        *((f"DVV_{at}:{name}", index) for at, (name, index) in enumerate(reals.items(), 1)),
        ("DAKOTA_AN_COMPS" if aprepro else "analysis_components", 0),
        ("DAKOTA_EVAL_ID" if aprepro else "eval_id", evaluation),
        ("DAKOTA_METADATA" if aprepro else "metadata", 0),
    ]
    return "".join(_line(name, value, aprepro) for name, value in entries)


def _line(name: str, value: float | str, aprepro: bool) -> str:
    # One digit more than Dakota writes, so that the driver reads the very same number.
    text = f"{value:.16e}" if isinstance(value, float) else str(value)
    if not aprepro:
        return f"{text:>43} {name}\n"
    text = f'"{text}"' if isinstance(value, str) else text
    return f"{'':20}{{ {name:<15} = {text:>22} }}\n"


def parse_results(text: str, responses: Sequence[str]) -> list[float]:
    """The responses' values, from a plain or JSON results file. Raises ValueError."""
    text = text.strip()
    if text[:4].lower() == "fail":
        raise ValueError(f"the driver reported {quoted(text)}")
    if text.startswith("{"):
        return _from_json(json.loads(text), responses)
    values: list[float] = []
    labels: list[str] = []
    labelled = True
    # Some drivers add gradients and Hessians, in brackets, though none was asked for.
    for word in split_numbers(re.sub(r"\[[^\[\]]*\]", " ", text).replace("[", "").replace("]", "")):
        if labelled or is_number(word) or is_overflow(word):
            values.append(parse_number(word))
            labelled = False
        else:
            labels.append(word)
            labelled = True
    if len(values) != len(responses):
        raise ValueError(f"it holds {len(values)} values, not {len(responses)}")
    # Dakota ignores labels. Where they are exactly our names, they are surer than the order.
    if sorted(labels) == sorted(responses):
        by_label = dict(zip(labels, values, strict=True))
        return [by_label[name] for name in responses]
    return values


def _from_json(document: Mapping[str, object], responses: Sequence[str]) -> list[float]:
    if str(document.get("fail")).lower() == "true":
        raise ValueError("the driver reported a failure")
    functions = document.get("functions")
    if not isinstance(functions, dict):
        raise ValueError('it has no object named "functions"')
    if missing := [name for name in responses if name not in functions]:
        raise ValueError(f"it has no value for {missing[0]!r}")
    return [parse_number(str(functions[name])) for name in responses]
