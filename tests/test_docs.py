"""The manual's links lead somewhere, and its code works.

| Block       | Check                                                                         |
| ----------- | ----------------------------------------------------------------------------- |
| toml        | Valid as a study, once the tables that it lacks are added                     |
| python      | Run                                                                           |
| sh, console | Each `calibrant` line is run. Any other must name a real target or script.    |
| console     | The output has the words that are shown. Numbers vary, so they are left out.  |

A page runs from top to bottom in one folder. A block that follows "`NAME.EXT`:" is saved there.
The case studies are too slow for that: their commands are parsed here, and run in tests/examples.
"""

import csv
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import calibrant
from calibrant.cli import app
from calibrant.study.messages import validate

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
CASE_STUDIES = sorted(ROOT.glob("docs/examples/*.md"))
COMMANDS = get_command(app).commands
FENCE = re.compile(r"(?:`([\w.]+\.\w+)`:\n\n)?^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
RUNNABLE = {"python", "sh", "console"}


class Block(NamedTuple):
    file: str
    language: str
    text: str

    def steps(self):
        """Each shell line, with the output that is shown after it."""
        if self.language == "console":
            return [each.split("\n", 1) for each in re.split(r"(?m)^\$ ", self.text)[1:]]
        return [(line, "") for line in self.text.splitlines() if line and self.language == "sh"]


def blocks(page):
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def prose(page):
    return FENCE.sub("", page.read_text())


def pages_with(languages, pages):
    return [page for page in pages if any(each.language in languages for each in blocks(page))]


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def split_line(line):
    """The first command's words, and any pipe or redirection after it."""
    command, rest = re.fullmatch(r"([^|>#]*)([^#]*).*", line).groups()
    return shlex.split(command), rest


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


@for_each(PAGES + CASE_STUDIES)
def test_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file, at) for file, at in links(page) if at and at not in anchors(file)] == []


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(README)} == set()


def test_every_command_is_in_the_reference():
    reference = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"| `{name} " not in reference] == []


@for_each(PAGES + CASE_STUDIES)
def test_no_block_escapes_the_checks(page):
    assert "```" not in prose(page)
    known = {"toml", "csv", "text"} | (RUNNABLE if page in PAGES else {"sh"})
    assert {each.language for each in blocks(page)} <= known


@for_each(PAGES + CASE_STUDIES)
def test_commands_in_sentences_exist(page):
    for name, rest in re.findall(r"`calibrant\s+([a-z]+)([^`]*)`", prose(page)):
        options = {flag for each in COMMANDS[name].params for flag in each.opts}
        options |= {flag for each in COMMANDS[name].params for flag in each.secondary_opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest)) <= options, name
    for script in re.findall(r"`(?:python )?(benchmarks/\w+\.py)", prose(page)):
        assert (ROOT / script).is_file()


@for_each(pages_with({"sh", "console"}, PAGES + CASE_STUDIES))
def test_shell_lines_are_well_formed(page):
    for line, _ in (step for each in blocks(page) for step in each.steps()):
        match split_line(line)[0]:
            case ["calibrant", name, *arguments]:
                COMMANDS[name].make_context(name, arguments)
            case ["make", target, *_]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", script, *_]:
                assert any(
                    (at / script).is_file() for at in (ROOT, ROOT / "src/calibrant/examples")
                )
            case words:
                assert words == ["pip", "install", "."]  # which .ci/install-check covers


WHOLE_STUDY = next(each.text for each in blocks(README) if each.language == "toml")


@for_each(pages_with({"toml"}, PAGES + CASE_STUDIES))
def test_toml_fits_the_study_schema(page):
    whole = tomllib.loads(WHOLE_STUDY)
    for tables in (tomllib.loads(each.text) for each in blocks(page) if each.language == "toml"):
        others = {"parameters": whole["parameters"]} if "datasets" in tables else whole
        validate(others | tables)


MODEL = """
def void_fraction(pressure, flow, drag):
    return drag / (pressure + flow)

def coarse(pressure, flow, drag):
    return drag / (pressure + 2)
"""
# The README's study, made quick.
STUDY = WHOLE_STUDY + 'calling = "numpy"\n[sampler]\ness = 200\n'
NONE = '[model_error]\nkind = "none"\n'
STUDY_FOR = {
    "adaptive": re.sub(r"function = .*\ncalling = .*", 'runs = "runs.csv"', STUDY) + NONE,
    "findings": STUDY.replace("5] }", "5], nominal = 2 }") + '[model_error]\nkind = "modular"\n',
}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The folder and the variables that the pages take a reader to have. Its data are synthetic."""
    folder, rng = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    pressure, flow = rng.uniform(1, 3, (2, 12))
    void = 2 / (pressure + flow) + rng.normal(0, 0.02, 12)
    table = pd.DataFrame({"pressure": pressure, "flow": flow, "void": void})
    table.to_csv(folder / "measurements.csv", index=False)
    inputs = table[["pressure", "flow"]].head(2)
    inputs.to_csv(folder / "new.csv", index=False)
    (folder / "model.py").write_text(MODEL)
    (folder / "fine.toml").write_text(STUDY + NONE)
    (folder / "coarse.toml").write_text(STUDY.replace("void_fraction", "coarse") + NONE)
    study = calibrant.Study.from_file(folder / "fine.toml")
    result = calibrant.calibrate(study)
    result.save(folder / "results", report=False)
    return folder, {"study": study, "result": result, "inputs": inputs}


def words_of(text):
    masked = re.sub(r"-?\d[\d,]*(\.\d+)?(e[-+]\d+)?|─+", "#", text)
    return " ".join(masked.split())


def run_line(line, shown):
    """In this process, since starting Python would take most of the time."""
    (program, *arguments), rest = split_line(line)
    if program != "calibrant":
        return
    done = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "120"})
    assert done.exit_code == 0, f"{line}\n{done.output}"
    if rest:
        subprocess.run(f"cat {rest}", shell=True, input=done.stdout, text=True, check=True)
    for passage in re.split(r"(?m)^\.\.\.$", shown):
        assert words_of(passage) in words_of(done.output), f"{line}\n{done.output}"
    if arguments[0] == "design":
        fill_in_runs()


def fill_in_runs():
    """What the reader does between two waves."""
    runs = pd.read_csv("runs.csv")
    runs["void"] = runs["drag"] / (runs["pressure"] + runs["flow"])
    runs.to_csv("runs.csv", index=False)


def follow(page, names):
    """Does what the page says in the working folder, and returns its variables."""
    for block in blocks(page):
        if block.file:
            Path(block.file).write_text(block.text)
        if block.language == "python":
            exec(compile(block.text, page, "exec"), names)
        for line, shown in block.steps():
            run_line(line, shown)
    return names


SELF_CONTAINED = [TUTORIAL, ROOT / "docs/python.md"]  # each has a test of its own, below


@for_each([page for page in pages_with(RUNNABLE, PAGES) if page not in SELF_CONTAINED])
def test_the_page_runs(page, reader):
    folder, names = reader
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    if "calibrant init" not in "".join(each.text for each in blocks(page)):
        Path("study.toml").write_text(STUDY_FOR.get(page.stem, STUDY))
    follow(page, dict(names))


def test_the_python_page_recovers_its_truth():
    rate = follow(ROOT / "docs/python.md", {})["again"].summary["parameters"]["rate"]
    assert rate["q025"] < 0.8 < rate["q975"]


def test_the_tutorial_comes_out_as_it_says():
    model = follow(TUTORIAL, {})["pressure_drop"]

    def truth(bead, speed):
        wall = 1 + bead / 45
        return model(bead, speed, 150 * wall**2, 1.75 * wall)

    data = pd.read_csv("bed.csv", sep=";", decimal=",", skiprows=[0, 1, 3])
    noise = np.exp(np.random.default_rng(0).normal(0, 0.01, len(data)))
    assert np.allclose(data["Drop"], truth(data["Bead"], data["Speed"]) * noise, rtol=5e-4)

    text, result = TUTORIAL.read_text(), calibrant.load("results")
    ignoring = calibrant.load("comparison/none").summary["parameters"]
    for name, true in {"viscous": 150, "inertial": 1.75}.items():
        found = result.summary["parameters"][name]
        mean, sd = map(float, re.search(rf"(?m)^{name} +([\d.]+) +([\d.]+)", text).groups())
        assert (mean, sd) == pytest.approx((found["mean"], found["sd"]), abs=0.25 * sd)
        assert found["q025"] < true < found["q975"]
        assert abs(ignoring[name]["mean"] - true) > 10 * ignoring[name]["sd"]

    shown = csv.DictReader(re.findall(r"(?m)^(?:bead,speed,output|.*,Drop,).*", text))
    for row, found in zip(shown, result.predict("new.csv").itertuples(), strict=True):
        assert float(row["mean"]) == pytest.approx(found.mean, abs=0.25 * found.sd)
        assert found.q025 < truth(found.bead, found.speed) < found.q975
        assert f"{truth(found.bead, found.speed):.3f}" in text
