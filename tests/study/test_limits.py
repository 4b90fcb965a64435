"""Past each stated limit, a study is refused before its simulator runs."""

from pathlib import Path

import numpy as np
import pytest
from studies import LINE_STUDY, line_study, write_line_study

from calibrant import InputError, Study, calibrate
from calibrant.formats import limits, matrix
from calibrant.model_error.embedded.propagation import MOST_NODES
from calibrant.study import messages, priors, sections
from calibrant.study.limits import MOST_MEASUREMENTS, MOST_PAIRS

NORMAL = {"normal": [0, 1]}


def never_run(**_):
    pytest.fail("The simulator ran.")


def parameters(count, prior=NORMAL):
    return {"a": NORMAL} | {f"p{i}": prior for i in range(count - 1)}


def rows(count, names="xy"):
    return dict.fromkeys(names, np.linspace(0, 2, count))


def nested(depth):
    return {"level": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"parameters": parameters(201)}, "parameters: 201 .* between 1 and 200"),
        ({"parameters": parameters(5001, {"value": 1})}, "parameters: .*limit is 5,000"),
        ({"parameters": {"a": {"uniform": [0, 1e101]}}}, r"a.uniform: .*limit of 1e\+100"),
        ({"table": {"x": [1, 2], "y": [1, 1e308]}}, r"row 2, column 'y': .*limit of 1e\+100"),
        ({"table": rows(200_001)}, "data: .*limit is 200,000"),
        ({"table": rows(1000), "sampler": {"ess": 500_001}}, "sampler.ess: .*limit is 500,000"),
        ({"sampler": {"ess": 1_000_001}}, "sampler.ess: .*1000000"),
        ({"emulator": {"runs": 100_001}}, "emulator.runs: .*100000"),
        ({"emulator": nested(21)}, "emulator.level.level: .*limit of 20"),
        (
            {
                "simulator": {"runs": rows(100_001, "xay")},
                "parameters": {"a": {"uniform": [0, 2]}},
            },
            "simulator.runs: .*limit is 100,000",
        ),
        (
            {"parameters": parameters(30), "model_error": {"kind": "embedded", "order": 5}},
            "model_error.order: .*nodes, and the limit is 3,000",
        ),
        (
            {"parameters": parameters(60), "model_error": {"kind": "embedded", "correlated": True}},
            "coefficients; the limit is 1,000",
        ),
        ({"model_error": {"kind": "embedded", "order": 6}}, "model_error.order: .*5"),
        ({"parameters": parameters(13), "model_error": "hierarchical"}, "at most 80"),
        ({"screening": {"runs": 100_000_001}}, "screening.runs: .*100000000"),
    ],
)
def test_a_study_past_a_limit_is_refused(tables, message):
    with pytest.raises(InputError, match=message):
        calibrate(line_study(**({"simulator": never_run} | tables)))


def test_the_most_parameters_are_taken():
    listed = parameters(5000, {"value": 1}) | parameters(200)
    assert len(line_study(parameters=listed).parameters) == 200


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("#" * 1_000_000, "limit of 1 MB"),
        ("x = " + "[" * 21 + "]" * 21, "limit of 20"),
        ("x = " + "[" * 100_000 + "]" * 100_000, "limit of 20"),
        ("x = " + "{x=" * 100_000 + "1" + "}" * 100_000, "limit of 20"),
        ("x" + ".x" * 900 + " = 1", "limit of 20"),
        ("x = " + "9" * 100_000, "too long"),
    ],
    ids=["size", "lists", "deep lists", "deep tables", "long key", "long number"],
)
def test_a_study_file_past_a_limit_is_refused(tmp_path, ending, message):
    with pytest.raises(InputError, match=f"study.toml.*{message}"):
        Study.from_file(write_line_study(tmp_path, LINE_STUDY + ending))


def test_tables_that_contain_themselves_are_refused():
    loop = {}
    loop["default"] = loop
    with pytest.raises(InputError, match="limit of 20"):
        line_study(outputs={"y": {"noise": loop}})


@pytest.mark.parametrize(
    ("text", "message"),
    [("1," * 3001, "limit is 3,000"), ("1" * 1_000_001, "limit of 1,000,000 characters")],
    ids=["side", "line"],
)
def test_a_covariance_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "noise.csv").write_text(text)
    with pytest.raises(InputError, match=f"noise.csv.*{message}"):
        line_study(outputs={"y": {"noise": {"covariance": "noise.csv"}}})


@pytest.mark.parametrize(
    ("what", "limit"),
    [
        ("Calibrated parameters", priors.MOST_PARAMETERS),
        ("Parameters, with the fixed ones", priors.MOST_LISTED),
        ("Measurements", MOST_MEASUREMENTS),
        ("`sampler.ess`", sections.MOST_ESS),
        ("`sampler.ess` × measurements", MOST_PAIRS),
        ("Runs behind an emulator", limits.MOST_RUNS),
        ("Quadrature nodes", MOST_NODES),
        ("Nesting in a study", messages.DEEPEST_NESTING),
        ("Rows", limits.MAX_ROWS),
        ("Columns", limits.MAX_COLUMNS),
        ("Cells", limits.MAX_CELLS),
        ("Side of a covariance matrix", matrix.LARGEST_SIDE),
    ],
)
def test_the_manual_states_it(what, limit):
    assert f"| {what} | {limit:,} |" in (Path(__file__).parents[2] / "docs/limits.md").read_text()
