"""The page, and the short form of it that a notebook shows."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from calibrant.report import answer, tables
from calibrant.report.material import Material
from calibrant.report.plot import Plot
from calibrant.report.tables import Table


class Page(NamedTuple):
    text: str
    faults: list[str]  # a sentence for each figure that could not be drawn


class Section(NamedTuple):
    anchor: str
    plot: Plot
    images: list[Markup]  # one for each panel
    table: Table | None


def page(material: Material) -> Page:
    """A figure that fails leaves a note in its place."""
    from calibrant.report.drawing import styled
    from calibrant.report.figures import chains, checks, experiments, parameters, predictions

    contents = (
        (parameters.posterior, tables.model_error),
        (parameters.groups, None),
        (chains.pairs, None),
        (predictions.predictions, None),
        (predictions.residuals, None),
        (checks.coverage, tables.validation),
        (checks.budget, tables.budget),
        (experiments.information, tables.priors),
        (experiments.allocation, None),
        (checks.emulator, tables.emulator),
        (chains.sampler, tables.sampler),
        (parameters.distributions, tables.distributions),
    )
    sections, faults = [], []
    with styled():
        for plot, table in contents:
            try:
                sections.append(_section(material, plot, table))
            except Exception as error:  # the other figures are still worth having
                faults.append((plot.__name__, f"{type(error).__name__}: {error}"))
    text = (
        _templates()
        .get_template("page.html")
        .render(
            _opening(material),
            sections=[each for each in sections if each.images or (each.table and each.table.rows)],
            missing=[name for name, _ in faults],
            facts=list(tables.facts(material)),
            study=material.exhibits.get("provenance", {}).get("study"),
        )
    )
    return Page(text, [f"The report lacks its figure of {name}: {why}" for name, why in faults])


def brief(material: Material) -> str:
    """The answer and the findings alone, as a fragment that needs no matplotlib."""
    return _templates().get_template("brief.html").render(_opening(material))


def _opening(material: Material) -> dict[str, object]:
    return {
        "verdict": answer.verdict(material),
        "account": answer.account(material),
        "parameters": tables.parameters(material),
        "findings": answer.findings(material),
    }


def _section(
    material: Material,
    lay_out: Callable[[Material], Plot],
    table: Callable[[Material], Table] | None,
) -> Section:
    from calibrant.report.drawing import as_svg

    plot = lay_out(material)
    images = [Markup(as_svg(panel)) for panel in plot.panels]
    return Section(lay_out.__name__, plot, images, table(material) if table else None)


def _with_code(text: str) -> Markup:
    """Escaped, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _unbroken(text: str) -> Markup:
    """Escaped, with no line break at the hyphen of an exponent."""
    return Markup(re.sub(r"-?[\d.]+e-\d+", r'<span class="whole">\g<0></span>', str(escape(text))))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("calibrant.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"with_code": _with_code, "unbroken": _unbroken}
    return environment
