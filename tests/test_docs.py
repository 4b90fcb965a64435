"""The manual's links lead somewhere, and its whole programs run."""

import re
from pathlib import Path

import pytest

from calibrant.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_is_in_the_reference():
    reference = (ROOT / "docs/commands.md").read_text()
    names = [each.name or each.callback.__name__ for each in app.registered_commands]
    assert [name for name in names if f"| `{name} " not in reference] == []


def test_the_python_page_recovers_its_truth():
    names = {}
    exec(blocks("docs/python.md", "python")[0], names)
    rate = names["again"].summary["parameters"]["rate"]
    assert rate["q025"] < 0.8 < rate["q975"]


@pytest.mark.parametrize("page", ["allocation", "emulators", "screening"])
def test_programs_on_plain_arrays_run(page):
    (program,) = blocks(f"docs/{page}.md", "python")
    assert "import" in program
    exec(program, {})
