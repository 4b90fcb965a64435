"""What new users write, and whether the message leads them on."""

from pathlib import Path

import pandas as pd
import pytest
from studies import line_study

from calibrant import InputError, simulate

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
