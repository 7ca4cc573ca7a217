import unicodedata
from pathlib import Path

import pytest

from benchkit.data.pairing import pair_folders, read_names
from benchkit.errors import BenchkitError

KNOWN = ["a0532-dscf (1)", "IMG.2", "café", "x, y", "other"]
LISTED = KNOWN[:-1]


def pairs(inputs, targets):
    for folder, names in (("in", inputs), ("out", targets)):
        Path(folder).mkdir()
        for name in names:
            Path(folder, name).touch()
    return [(pair.input.name, pair.target.name) for pair in pair_folders(Path("in"), Path("out"))]


def test_pairs_are_matched_by_name_alone():
    decomposed = unicodedata.normalize("NFD", "é.tif")
    clutter = [".DS_Store", "._a.jpg", "Thumbs.db", "notes.txt"]
    found = pairs(["a.JPG", "B.png", "é.jpg", *clutter], ["b.jpg", "A.png", decomposed])
    assert found == [("a.JPG", "A.png"), ("B.png", "b.jpg"), ("é.jpg", decomposed)]


@pytest.mark.parametrize(
    ("inputs", "targets", "message"),
    [
        (["a.jpg", "b.jpg"], ["a.jpg"], r"in.b\.jpg has no partner in out"),
        (["a.jpg"], ["a.jpg", "b.jpg"], r"out.b\.jpg has no partner in in"),
        (["photo1.jpg"], ["photo1-edit.jpg"], r"photo1-edit\.jpg, name them alike"),
        (["a.jpg", "a.png"], ["a.jpg"], "same name"),
        (["Thumbs.db"], ["a.jpg"], "holds no images"),
    ],
)
def test_unclear_pairs_are_refused(inputs, targets, message):
    with pytest.raises(BenchkitError, match=message):
        pairs(inputs, targets)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LISTED),
        "\ufeff" + "\r\n\r\n".join(LISTED) + "\r\n",
        "# test, by hand\r" + "\r".join(f"  {name.upper()}.JPG\t" for name in LISTED),
        "\n".join(rf"C:\photos\{name}.tif" for name in LISTED),
        "\n".join(f"input/{name}.dng" for name in LISTED * 2),
        "\n".join(f'"{name}",,' for name in LISTED) + "\n,,",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text):
    Path("list.txt").write_bytes(text.encode())
    assert read_names(Path("list.txt"), KNOWN) == set(LISTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"other\nothre\n", "line 2: no pair is named 'othre'; did you mean 'other'"),
        (b"Test images\nother\n", "line 1: no pair is named 'Test images'; remove the line"),
        (b"\n\n", "lists no names"),
        ("other".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_an_unclear_list_is_refused(content, message):
    Path("list.txt").write_bytes(content)
    with pytest.raises(BenchkitError, match=message):
        read_names(Path("list.txt"), KNOWN)
