import pytest

from calibrant.errors import InputError
from calibrant.formats.limits import MAX_FILE_BYTES
from calibrant.formats.text import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("rows", [0, 400])
@pytest.mark.parametrize(
    "text", ["x", "é", "T °C\n1\n", "T (°C),µ\n", "Größe;Druck\n", "São Paulo,5 €\n", "~{,+AB-\n"]
)
def test_encodings(tmp_path, text, rows, encoding):
    text += "1.5,2.5\n" * rows
    (tmp_path / "a").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize("text", ["", "Δp,−1\n", "温度\n1\n", "# coding: cp1252\né"])
def test_utf8_is_never_second_guessed(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    assert read_text(tmp_path / "a") == text


def test_unreadable_paths(tmp_path):
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    for name, cause in [("absent", "no such file"), ("", "folder"), ("huge", "limit of 200 MB")]:
        with pytest.raises(InputError, match=cause):
            read_text(tmp_path / name)
