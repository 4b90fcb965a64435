from pathlib import Path

from calibrant.formats import dakota, table, uqtk


def test_the_documented_readers_take_a_path_as_text():
    files = {"xdata.dat": "1\n2", "y.1.dat": "3\n4", "sd.dat": "5\n6", "both.dat": "x y\n1 3\n2 4"}
    for name, text in (files | {"mindexp.dat": "0", "pccf_all.dat": "7"}).items():
        Path(name).write_text(text + "\n")
    for read in (
        table.read_table("both.dat"),
        dakota.read_scalar_data("both.dat", ["x"], ["y"], exp_id=False),
        dakota.read_field_data(".", [], ["y"], "x").table,
        uqtk.read_data("xdata.dat", "y.1.dat", ["x"], "y", "sd.dat"),
    ):
        assert read.numbers("y").tolist() == [3, 4]
    assert uqtk.read_expansion("mindexp.dat", "pccf_all.dat").coefficients.tolist() == [[7]]
    assert uqtk.read_surrogate(".", "pc").coefficients.tolist() == [[7]]
