"""What new users write, and whether the message leads them on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import line_study

from calibrant import InputError, Study, simulate

FRAME = pd.DataFrame({"x": [1, 2], "y": [3, 4], "date": pd.date_range("2020-01-01", periods=2)})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME, '"table": frame'),
        ({"table": FRAME, "along": "date"}, "days since the start"),
        ({"table": FRAME, "inputs": ["x"], "along": "x"}, "data.inputs: 'x' varies along a test"),
        ({"table": FRAME.assign(x=[1, "?"]), "along": "x"}, "or remove the row"),
    ],
)
def test_data(data, message):
    with pytest.raises(InputError, match=message):
        line_study(data=data)


def test_a_heading_in_a_template():
    Path("deck.j2").write_text("{{ a }} {{ b }} {{ C-rate }}")
    study = line_study(
        data={"table": {"T (C)": [1], "C-rate": [1], "y": [1]}, "inputs": ["T (C)", "C-rate"]},
        simulator={"command": ["cat", "deck"], "templates": {"deck": "deck.j2"}},
    )
    with pytest.raises(InputError, match=r'Write \{\{ values\["C-rate"\] \}\}'):
        simulate(study)


@pytest.mark.parametrize("given", ["study.toml", {"seed": 1}])
def test_a_file_or_a_dict_in_place_of_keywords(given):
    with pytest.raises(InputError, match=r"Study\.from_file"):
        Study(given)


def test_a_lone_input_holds_for_every_row():
    study = line_study(
        data={"table": FRAME.assign(fluid=["oil", "water"]), "inputs": ["x", "fluid"]},
        simulator=lambda x, fluid, a, b: x + len(fluid),
        emulator="none",
    )
    assert simulate(study, inputs={"fluid": "water", "x": [1, 2]})["y"].tolist() == [6, 7]
    assert simulate(study, inputs={"fluid": ["oil", "water"], "x": 0.5})["y"].tolist() == [3.5, 5.5]
    assert simulate(study, inputs={"fluid": "oil", "x": np.array(1.0)})["y"].tolist() == [4]
    with pytest.raises(InputError, match="same length"):
        simulate(study, inputs={"fluid": ["oil"], "x": [1, 2]})


def test_a_lone_measurement_is_not_repeated():
    with pytest.raises(InputError, match="one value per row"):
        line_study({"x": [1, 2], "y": 3})
